//! `kubectl volgrow status`

use std::collections::BTreeMap;

use super::cluster::Cluster;
use super::error::Error;
use super::exit::Exit;
use super::output::{self, Format, Output, Printer, age, paint, size, style_of};
use super::pvc_status::{PvcStatus, Stale};
use super::pvc_watcher::PvcWatcher;
use super::record::Items;
use super::selection::{Scope, Selection};
use super::snapshot::{PvcInfo, Snapshot};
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
    printer: &mut Printer,
) -> Result<Exit, Error> {
    let scope = &arguments.selection.resolve(cluster).await?;
    let claims = scope.claims(cluster).await?;
    let mut table = Table {
        scope,
        format: arguments.output.format,
        only_problems: arguments.problems,
        shown: BTreeMap::new(),
    };
    let watcher = arguments
        .watch
        .then(|| PvcWatcher::new(cluster, scope, claims.clone()));
    let snapshot = Snapshot::of(cluster, claims).await?;
    snapshot.note_forbidden_kinds();
    let Some(mut watcher) = watcher else {
        return table.list(&snapshot.pvcs, printer).map(|()| Exit::Done);
    };
    table.update(&snapshot.pvcs, printer)?;
    while !printer.is_closed() {
        table.update(&watcher.next().await?, printer)?;
    }
    Ok(Exit::Done)
}

struct Table<'a> {
    scope: &'a Scope,
    format: Format,
    only_problems: bool,
    /// What each claim's last line said, apart from its age.
    shown: BTreeMap<ClaimKey, Vec<String>>,
}

impl Table<'_> {
    fn list(&self, pvcs: &[PvcInfo], printer: &mut Printer) -> Result<(), Error> {
        let with_status = pvcs.iter().map(|pvc| (pvc, pvc.status()));
        let with_status: Vec<_> = with_status
            .filter(|(_, status)| self.wants(status))
            .collect();
        if !self.format.is_text() {
            let items = with_status.iter().map(|(pvc, _)| pvc.record()).collect();
            return printer.data(self.format, &Items { items });
        }
        if with_status.is_empty() {
            let which = if self.only_problems {
                "claim has a problem"
            } else {
                "claim matches"
            };
            output::print_stderr("note", &format!("no {which} in {}", self.scope.place()));
            return Ok(());
        }
        let rows = with_status
            .iter()
            .map(|(pvc, status)| self.row(pvc, status));
        printer.print(&output::columns([self.header()].into_iter().chain(rows))?.join("\n"))?;
        let causes = [
            (Stale::Unmeasured, "no agent measures this volume now"),
            (
                Stale::ControllerResizing,
                "the report is not updated while the controller resizes the volume",
            ),
        ];
        let causes: Vec<_> = causes
            .into_iter()
            .filter(|(cause, _)| with_status.iter().any(|(_, it)| it.stale == Some(*cause)))
            .map(|(_, text)| text)
            .collect();
        if !causes.is_empty() {
            output::print_stderr("*", &format!("stale; {}", causes.join(", or ")));
        }
        Ok(())
    }

    /// Prints the claims that have changed. A problem is also shown when it ends.
    fn update(&mut self, pvcs: &[PvcInfo], printer: &mut Printer) -> Result<(), Error> {
        let is_first = self.shown.is_empty();
        let mut rows = vec![self.header()];
        for pvc in pvcs {
            let (key, status) = (pvc.summary.key(), pvc.status());
            let without_age = self.row(
                pvc,
                &PvcStatus {
                    since: None,
                    ..status.clone()
                },
            );
            let earlier = self.shown.get(&key);
            if earlier == Some(&without_age) || (earlier.is_none() && !self.wants(&status)) {
                continue;
            }
            self.shown.insert(key, without_age);
            if self.format.is_text() {
                rows.push(self.row(pvc, &status));
            } else {
                printer.data(self.format, &pvc.record())?;
            }
        }
        // The earlier rows only set the columns' widths.
        let changed = rows.len();
        let lines = output::columns(
            rows.into_iter()
                .chain(self.shown.values().filter(|_| changed > 1).cloned()),
        )?;
        let lines = lines
            .iter()
            .take(changed)
            .skip(usize::from(!is_first || changed == 1));
        lines.into_iter().try_for_each(|line| printer.print(line))
    }

    fn wants(&self, status: &PvcStatus) -> bool {
        !self.only_problems || status.is_problem()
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

    fn row(&self, pvc: &PvcInfo, status: &PvcStatus) -> Vec<String> {
        let claim = &pvc.summary.claim;
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let measured = |bytes: Option<Bytes>| {
            size(bytes)
                + if status.stale.is_some() && bytes.is_some() {
                    "*"
                } else {
                    ""
                }
        };
        let usual = [
            claim.name.clone(),
            or_dash(pvc.node.clone()),
            claim.request.to_string(),
            size(pvc.volume_size()),
            measured(pvc.device_size()),
            measured(pvc.filesystem_size()),
            paint(style_of(status.state), status.state_name()),
            or_dash(status.since.map(age)),
            or_dash(status.code().map(String::from)),
        ];
        let wide = [
            or_dash(pvc.summary.class.as_deref().map(crate::model::printable)),
            size(
                pvc.published()
                    .and_then(|published| published.report.ceiling),
            ),
            status.note.message.clone(),
        ];
        self.choose(claim.namespace.clone(), usual, wide)
    }

    fn choose(&self, namespace: String, usual: [String; 9], wide: [String; 3]) -> Vec<String> {
        let namespace = self.scope.namespace.is_none().then_some(namespace);
        let wide = wide.into_iter().filter(|_| self.format == Format::Wide);
        namespace.into_iter().chain(usual).chain(wide).collect()
    }
}
