//! `kubectl volgrow status`

use std::collections::BTreeMap;

use super::feed::Feed;
use super::record::Items;
use super::screen::{self, Format, Output, age, paint, size, style_of};
use super::selection::{Scope, Selection};
use super::standing::{Stale, Standing};
use super::survey::{Subject, Survey};
use super::{Cluster, Error, Exit, Screen};
use crate::claim::pod::ClaimKey;
use crate::model::Bytes;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Only the claims that are short, unknown or blocked, or have a blocker
    #[arg(long)]
    problems: bool,
    /// Then print each claim again when it changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn run(
    arguments: Arguments,
    cluster: &Cluster,
    screen: &mut Screen,
) -> Result<Exit, Error> {
    let scope = &arguments.selection.resolve(cluster).await?;
    let claims = scope.claims(cluster).await?;
    let mut view = View {
        scope,
        format: arguments.output.format,
        only_problems: arguments.problems,
        shown: BTreeMap::new(),
    };
    let feed = arguments
        .watch
        .then(|| Feed::new(cluster, scope, claims.clone()));
    let survey = Survey::of(cluster, claims).await?;
    survey.remark_on_hidden();
    let Some(mut feed) = feed else {
        return view.list(&survey.subjects, screen).map(|()| Exit::Done);
    };
    view.update(&survey.subjects, screen)?;
    while !screen.is_closed() {
        view.update(&feed.next().await?, screen)?;
    }
    Ok(Exit::Done)
}

struct View<'a> {
    scope: &'a Scope,
    format: Format,
    only_problems: bool,
    /// What each claim's last line said, apart from its age.
    shown: BTreeMap<ClaimKey, Vec<String>>,
}

impl View<'_> {
    fn list(&self, subjects: &[Subject], screen: &mut Screen) -> Result<(), Error> {
        let judged = subjects.iter().map(|subject| (subject, subject.standing()));
        let judged: Vec<_> = judged
            .filter(|(_, standing)| self.wants(standing))
            .collect();
        if !self.format.is_for_people() {
            let items = judged.iter().map(|(subject, _)| subject.record()).collect();
            return screen.data(self.format, &Items { items });
        }
        if judged.is_empty() {
            let which = if self.only_problems {
                "claim has a problem"
            } else {
                "claim matches"
            };
            screen::remark("note", &format!("no {which} in {}", self.scope.place()));
            return Ok(());
        }
        let rows = judged
            .iter()
            .map(|(subject, standing)| self.row(subject, standing));
        screen.print(&screen::columns([self.header()].into_iter().chain(rows))?.join("\n"))?;
        let causes = [
            (Stale::Unmeasured, "no agent measures this volume now"),
            (
                Stale::ControllerResizing,
                "the report is not updated while the controller resizes the volume",
            ),
        ];
        let causes: Vec<_> = causes
            .into_iter()
            .filter(|(cause, _)| judged.iter().any(|(_, it)| it.stale == Some(*cause)))
            .map(|(_, text)| text)
            .collect();
        if !causes.is_empty() {
            screen::remark("*", &format!("stale; {}", causes.join(", or ")));
        }
        Ok(())
    }

    /// Prints the claims that have news. A problem is also shown when it ends.
    fn update(&mut self, subjects: &[Subject], screen: &mut Screen) -> Result<(), Error> {
        let is_first = self.shown.is_empty();
        let mut rows = vec![self.header()];
        for subject in subjects {
            let (key, standing) = (subject.listed.key(), subject.standing());
            let timeless = self.row(
                subject,
                &Standing {
                    since: None,
                    ..standing.clone()
                },
            );
            let earlier = self.shown.get(&key);
            if earlier == Some(&timeless) || (earlier.is_none() && !self.wants(&standing)) {
                continue;
            }
            self.shown.insert(key, timeless);
            if self.format.is_for_people() {
                rows.push(self.row(subject, &standing));
            } else {
                screen.data(self.format, &subject.record())?;
            }
        }
        // The earlier rows only set the columns' widths.
        let news = rows.len();
        let lines = screen::columns(
            rows.into_iter()
                .chain(self.shown.values().filter(|_| news > 1).cloned()),
        )?;
        let lines = lines
            .iter()
            .take(news)
            .skip(usize::from(!is_first || news == 1));
        lines.into_iter().try_for_each(|line| screen.print(line))
    }

    fn wants(&self, standing: &Standing) -> bool {
        !self.only_problems || standing.is_problem()
    }

    fn header(&self) -> Vec<String> {
        let usual = [
            "CLAIM", "NODE", "REQUEST", "PV", "DEVICE", "FS", "STATE", "AGE", "REASON",
        ];
        self.choose(
            "NAMESPACE".into(),
            usual.map(String::from),
            ["CLASS", "CEILING", "MESSAGE"].map(String::from),
        )
    }

    fn row(&self, subject: &Subject, standing: &Standing) -> Vec<String> {
        let claim = &subject.listed.claim;
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let measured = |bytes: Option<Bytes>| {
            size(bytes)
                + if standing.stale.is_some() && bytes.is_some() {
                    "*"
                } else {
                    ""
                }
        };
        let usual = [
            claim.name.clone(),
            or_dash(subject.node.clone()),
            claim.request.to_string(),
            size(subject.volume_size()),
            measured(subject.device_size()),
            measured(subject.filesystem_size()),
            paint(style_of(standing.state), standing.state_name()),
            or_dash(standing.since.map(age)),
            or_dash(standing.code().map(String::from)),
        ];
        let wide = [
            or_dash(subject.listed.class.as_deref().map(crate::model::printable)),
            size(
                subject
                    .published()
                    .and_then(|published| published.report.ceiling),
            ),
            standing.note.message.clone(),
        ];
        self.choose(claim.namespace.clone(), usual, wide)
    }

    fn choose(&self, namespace: String, usual: [String; 9], wide: [String; 3]) -> Vec<String> {
        let namespace = self.scope.namespace.is_none().then_some(namespace);
        let wide = wide.into_iter().filter(|_| self.format == Format::Wide);
        namespace.into_iter().chain(usual).chain(wide).collect()
    }
}
