//! The timed rows that have a baseline, as pairs of bars.

use std::fmt::Write;

use crate::row::{MILLISECONDS, Row, Target, figure};

const PAIR_HEIGHT: usize = 72;
const LONGEST_BAR: f64 = 430.0;

pub fn draw(rows: &[Row]) -> String {
    let races = rows
        .iter()
        .filter(|Row(_, ours, _)| ours.unit == MILLISECONDS)
        .filter_map(|Row(measure, ours, target)| match target {
            Target::Less(_, name, theirs)
            | Target::Within(_, name, theirs)
            | Target::AtMostBeside(_, name, theirs) => {
                Some((measure, [("volgrow", ours), (*name, theirs)]))
            }
            Target::AtMost(_) | Target::None => None,
        });
    let (mut body, mut top) = (String::new(), 24);
    for (measure, pair) in races {
        let longest = pair[0].1.median().max(pair[1].1.median());
        writeln!(
            body,
            r#"<text x="12" y="{top}" font-weight="bold">{measure}</text>"#
        )
        .unwrap();
        for ((name, runs), (y, colour)) in pair
            .iter()
            .zip([(top + 8, "#1a7f37"), (top + 28, "#8c959f")])
        {
            let width = (LONGEST_BAR * runs.median() / longest).max(1.0);
            let (label_x, label_y, value) = (width + 18.0, y + 12, figure(runs.median()));
            writeln!(
                body,
                r#"<rect x="12" y="{y}" width="{width:.0}" height="15" fill="{colour}"/><text x="{label_x:.0}" y="{label_y}">{name}: {value}{}</text>"#,
                runs.unit
            )
            .unwrap();
        }
        top += PAIR_HEIGHT;
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{body}</svg>
"#,
        top - 16
    )
}
