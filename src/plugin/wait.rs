//! `kubectl volgrow wait`

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::cluster::Cluster;
use super::error::Error;
use super::exit::Exit;
use super::output::{GOOD, Printer, paint, paragraph, style_of};
use super::pvc_status::PluginReason;
use super::pvc_watcher::PvcWatcher;
use super::selection::{Scope, Selection};
use super::snapshot::{PvcInfo, Snapshot};
use crate::claim::duration::duration;
use crate::claim::pod::ClaimKey;
use crate::claim::{Note, State};

/// After an offline repair, the old report remains until the new pod has mounted the volume.
const POD_START: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("claims").args(["targets", "selector"]).required(true))]
#[command(override_usage = "kubectl volgrow wait (CLAIM... | -l SELECTOR) [OPTIONS]")]
pub(super) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    timeout: Timeout,
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Timeout {
    /// How long to wait, such as 90s or 1h; 0 looks once
    #[arg(long, default_value = "10m", value_name = "DURATION")]
    #[arg(value_parser = |text: &str| duration(text.trim()))]
    timeout: Duration,
}

pub(super) async fn run(
    arguments: Arguments,
    cluster: &Cluster,
    printer: &mut Printer,
) -> Result<Exit, Error> {
    let scope = arguments.selection.resolve(cluster).await?;
    until_measured(
        cluster,
        &scope,
        |_| true,
        arguments.timeout,
        |line| printer.print(line),
    )
    .await
}

/// Follows the `chosen` claims of the scope, and prints each change in their status.
pub(super) async fn until_measured(
    cluster: &Cluster,
    scope: &Scope,
    chosen: impl Fn(&ClaimKey) -> bool,
    Timeout { timeout }: Timeout,
    mut print: impl FnMut(&str) -> Result<(), Error>,
) -> Result<Exit, Error> {
    let mut claims = scope.some_claims(cluster).await?;
    claims.retain(|summary| chosen(&summary.key()));
    let mut progress = Progress {
        scope,
        started: Instant::now(),
        waiting: claims.iter().map(|summary| (summary.key(), None)).collect(),
    };
    let mut watcher = PvcWatcher::new(cluster, scope, claims.clone());
    let mut pvcs = Snapshot::of(cluster, claims).await?.pvcs;
    loop {
        if let Some(exit) = progress.update(&pvcs, &mut print)? {
            return Ok(exit);
        }
        let left = timeout.saturating_sub(progress.started.elapsed());
        let next = tokio::time::timeout(left, watcher.next()).await;
        pvcs = next.map_err(|_| Error::TimedOut(progress.outstanding()))??;
        if let Some((namespace, name)) = progress.waiting.keys().find(|key| !watcher.has(key)) {
            return Err(Error::Deleted(scope.label(namespace, name)));
        }
    }
}

struct Progress<'a> {
    scope: &'a Scope,
    started: Instant,
    /// With what was last printed about each.
    waiting: BTreeMap<ClaimKey, Option<(Option<State>, Note)>>,
}

impl Progress<'_> {
    /// Returns how the wait ends, once it does.
    fn update(
        &mut self,
        pvcs: &[PvcInfo],
        print: &mut impl FnMut(&str) -> Result<(), Error>,
    ) -> Result<Option<Exit>, Error> {
        let mut blocked = false;
        for pvc in pvcs {
            let (key, status) = (pvc.summary.key(), pvc.status());
            let Some(printed) = self.waiting.get_mut(&key) else {
                continue;
            };
            let label = self.scope.label(&key.0, &key.1);
            let lead = format!("{:>4}s  {label}:", self.started.elapsed().as_secs());
            if pvc.is_measured() {
                self.waiting.remove(&key);
                print(&format!(
                    "{lead} {} {}",
                    paint(GOOD, "measured"),
                    pvc.wanted()
                ))?;
            } else if status.note.is(PluginReason::NotBlockBacked) {
                return Err(Error::NeverMeasured(label));
            } else {
                let (state, note) = (status.state, &status.note);
                if printed.replace((state, note.clone())) != Some((state, note.clone())) {
                    let state = paint(style_of(state), status.state_name());
                    print(&format!(
                        "{lead} {state} ({})\n{}",
                        note.reason,
                        paragraph("       ", &note.message)
                    ))?;
                }
                let mut pods = pvc.consumers.iter().flatten().peekable();
                let starting = pods.peek().is_some() && pods.all(|pod| !pod.running);
                blocked |= state == Some(State::Blocked)
                    && !(starting && self.started.elapsed() < POD_START);
            }
        }
        Ok(blocked
            .then_some(Exit::Blocked)
            .or(self.waiting.is_empty().then_some(Exit::Done)))
    }

    fn outstanding(&self) -> String {
        let labels = self
            .waiting
            .keys()
            .map(|(namespace, name)| self.scope.label(namespace, name));
        labels.collect::<Vec<_>>().join(", ")
    }
}
