//! The answer: a table for people or JSON for programs, and the exit code.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::model::{
    Assessment, Bytes, Finding, Growth, Layer, LayerKind, Reason, Step, Verdict, columns,
};
use serde_json::{Value, json};

pub const EXIT_CODES: &str = "Exit codes: 0 done or nothing to do, 1 error or unknown, 2 usage, \
                              3 check found room to grow, 4 blocked.";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Error = 1,
    RoomToGrow = 3,
    Blocked = 4,
}

impl Exit {
    pub fn of(verdict: Verdict, with_room: Self) -> Self {
        match verdict {
            Verdict::AtMax => Self::Done,
            Verdict::Grow => with_room,
            Verdict::Blocked => Self::Blocked,
            Verdict::Unknown => Self::Error,
        }
    }
}

/// Prints what `check` or a dry run found.
pub fn assessment(format: Format, found: &Assessment, with_room: Exit) -> ExitCode {
    let text = || {
        let rows = found.layers.iter().enumerate().map(|(index, layer)| {
            let gain = gain(layer, found.layers.iter().skip(index).skip(1), &found.steps);
            (
                layer,
                layer.bytes,
                layer.bytes.map(|size| size.saturating_add(gain)),
            )
        });
        describe(found, layer_table(["NOW", "AFTER GROW"], rows))
    };
    finish(
        format,
        Exit::of(found.verdict, with_room),
        json!(found),
        text,
    )
}

/// Prints what `grow` did. The JSON is the assessment afterwards, with the steps that were taken.
pub fn growth(format: Format, growth: &Growth) -> ExitCode {
    let Growth {
        before,
        steps,
        failure,
        after,
        ..
    } = growth;
    let mut answer = json!(after);
    if let Some(fields) = answer.as_object_mut() {
        fields.insert("before".into(), json!(before.layers));
        fields.insert("grown".into(), json!(steps));
        fields.insert("failure".into(), json!(failure));
        if let Some(Finding {
            reason, message, ..
        }) = failure
        {
            fields.insert("reason".into(), json!(reason));
            fields.insert("message".into(), json!(message));
        }
    }
    let text = || {
        let rows = before.layers.iter().map(|layer| {
            let mut now = after.layers.iter();
            let now = now.find(|now| (now.kind, &now.name) == (layer.kind, &layer.name));
            (
                now.unwrap_or(layer),
                layer.bytes,
                now.and_then(|now| now.bytes),
            )
        });
        let table = layer_table(["BEFORE", "AFTER"], rows);
        match failure {
            Some(failure) => format!("{table}\n\n{}", line("failed", failure)),
            None if after.verdict == Verdict::Unknown && !steps.is_empty() => {
                format!("{table}\n\n{}", describe(after, String::new()))
            }
            None => describe(after, table),
        }
    };
    let exit = match failure {
        Some(failure) if failure.reason == Reason::ResizeBusy => Exit::Blocked,
        Some(_) => Exit::Error,
        None => Exit::of(after.verdict, Exit::Error),
    };
    finish(format, exit, answer, text)
}

/// Prints why the volume was not even measured.
pub fn refusal(format: Format, refusal: &Finding) -> ExitCode {
    let verdict = match refusal.reason {
        Reason::DeviceInUse | Reason::FilesystemNotClean => Verdict::Blocked,
        _ => Verdict::Unknown,
    };
    let Finding {
        reason, message, ..
    } = refusal;
    let answer = json!({"verdict": verdict, "reason": reason, "message": message, "layers": []});
    finish(format, Exit::of(verdict, Exit::Error), answer, || {
        line(verdict, refusal)
    })
}

fn finish(format: Format, exit: Exit, answer: Value, text: impl FnOnce() -> String) -> ExitCode {
    match format {
        Format::Json => print(io::stdout(), &format!("{answer:#}"), exit),
        Format::Text if exit == Exit::Error => print(io::stderr(), &text(), exit),
        Format::Text => print(io::stdout(), &text(), exit),
    }
}

pub fn print(mut stream: impl Write, answer: &str, exit: Exit) -> ExitCode {
    match writeln!(stream, "{answer}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            tracing::error!(%error, "could not write the answer");
            ExitCode::from(Exit::Error as u8)
        }
        _ => ExitCode::from(exit as u8),
    }
}

/// What the steps add to a layer, given the rows that follow it.
fn gain<'a>(layer: &Layer, following: impl Iterator<Item = &'a Layer>, steps: &[Step]) -> Bytes {
    let step_of = |of: &Layer| (steps.iter()).find(|it| it.kind == of.kind && it.name == of.name);
    let own: Vec<_> = match layer.kind {
        // A group grows with its own physical volumes.
        LayerKind::VolumeGroup => following
            .take_while(|lower| lower.depth > layer.depth)
            .filter(|lower| lower.depth.abs_diff(layer.depth) == 1)
            .filter_map(step_of)
            .collect(),
        // Btrfs has a step for each member.
        kind if kind.is_filesystem() => steps.iter().filter(|it| it.kind == kind).collect(),
        _ => Vec::from_iter(step_of(layer)),
    };
    own.iter().fold(Bytes::ZERO, |sum, step| {
        sum.saturating_add(step.to.saturating_sub(step.from))
    })
}

pub fn size(bytes: Option<Bytes>) -> String {
    bytes.map_or_else(|| "?".into(), |bytes| bytes.to_string())
}

fn layer_table<'a>(
    [first, second]: [&str; 2],
    rows: impl Iterator<Item = (&'a Layer, Option<Bytes>, Option<Bytes>)>,
) -> String {
    let rows = rows.map(|(layer, from, to)| {
        let note = match layer.base {
            true => "base".into(),
            false if from == to || layer.bytes == to => layer.spare_room(),
            false => String::new(),
        };
        let kind = format!("{}{}", "  ".repeat(layer.depth.into()), layer.kind);
        [kind, layer.name.clone(), size(from), size(to), note]
    });
    table(["LAYER", "NAME", first, second, ""], rows)
}

/// Its third and fourth columns are sizes.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut rows = Vec::from_iter(
        [header.map(String::from)]
            .into_iter()
            .chain(rows)
            .map(Vec::from),
    );
    for column in [2, 3] {
        let width = rows
            .iter()
            .filter_map(|row| Some(row.get(column)?.len()))
            .max()
            .unwrap_or_default();
        for cell in rows.iter_mut().filter_map(|row| row.get_mut(column)) {
            *cell = format!("{cell:>width$}");
        }
    }
    columns(rows).join("\n")
}

fn describe(found: &Assessment, table: String) -> String {
    let held_back = (found.held_back.as_ref()).filter(|it| found.message.contains(&it.message));
    let verdict = match found.reason.or(held_back.map(|it| it.reason)) {
        Some(reason) => line(found.verdict, &Finding::new(reason, &found.message)),
        None => format!("{}: {}", found.verdict, found.message),
    };
    if found.verdict == Verdict::Unknown {
        return verdict;
    }
    let mut lines = vec![table, String::new(), verdict];
    let is_news = |finding: &&Finding| {
        let mut in_headline = found.obstacle.iter().chain(held_back);
        !in_headline.any(|it| it.reason == finding.reason)
    };
    lines.extend(
        found
            .blockers
            .iter()
            .filter(is_news)
            .map(|it| line("blocker", it)),
    );
    lines.extend(
        found
            .warnings
            .iter()
            .filter(is_news)
            .map(|it| line("warning", it)),
    );
    lines.extend(found.ceiling.map(|ceiling| format!("ceiling: {ceiling}")));
    if found
        .layers
        .first()
        .is_some_and(|top| !top.kind.is_filesystem())
        && !found
            .held_back
            .iter()
            .any(|it| it.reason == Reason::MountedAbove)
    {
        let note = "note: Nothing on this device is mounted here, so its contents were not looked \
                    at. For a filesystem on it, mount it or pass --offline.";
        lines.push(note.to_owned());
    }
    lines.join("\n")
}

fn line(label: impl std::fmt::Display, finding: &Finding) -> String {
    format!("{label} ({}): {}", finding.reason, finding.message)
}
