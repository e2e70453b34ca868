//! `kubectl volgrow wait`

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::feed::Feed;
use super::screen::{GOOD, paint, paragraph, style_of};
use super::selection::{Scope, Selection};
use super::standing::Gap;
use super::survey::{Subject, Survey};
use super::{Cluster, Error, Exit, Screen};
use crate::claim::amount::duration;
use crate::claim::pod::ClaimKey;
use crate::claim::{Note, State};

/// After an offline repair, the old report stands until the new pod has mounted the volume.
const POD_START: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("claims").args(["targets", "selector"]).required(true))]
#[command(override_usage = "kubectl volgrow wait (CLAIM... | -l SELECTOR) [OPTIONS]")]
pub(super) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Patience {
    /// How long to wait, such as 90s or 1h; 0 looks once
    #[arg(long, default_value = "10m", value_name = "DURATION")]
    #[arg(value_parser = |text: &str| duration(text.trim()))]
    timeout: Duration,
}

pub(super) async fn run(
    arguments: Arguments,
    cluster: &Cluster,
    screen: &mut Screen,
) -> Result<Exit, Error> {
    let scope = arguments.selection.resolve(cluster).await?;
    until_measured(
        cluster,
        &scope,
        |_| true,
        arguments.patience,
        |line| screen.print(line),
    )
    .await
}

/// Follows the `chosen` claims of the scope, and tells each change in their standing.
pub(super) async fn until_measured(
    cluster: &Cluster,
    scope: &Scope,
    chosen: impl Fn(&ClaimKey) -> bool,
    Patience { timeout }: Patience,
    mut tell: impl FnMut(&str) -> Result<(), Error>,
) -> Result<Exit, Error> {
    let mut claims = scope.some_claims(cluster).await?;
    claims.retain(|listed| chosen(&listed.key()));
    let mut progress = Progress {
        scope,
        started: Instant::now(),
        waiting: claims.iter().map(|listed| (listed.key(), None)).collect(),
    };
    let mut feed = Feed::new(cluster, scope, claims.clone());
    let mut subjects = Survey::of(cluster, claims).await?.subjects;
    loop {
        if let Some(exit) = progress.take_in(&subjects, &mut tell)? {
            return Ok(exit);
        }
        let left = timeout.saturating_sub(progress.started.elapsed());
        let next = tokio::time::timeout(left, feed.next()).await;
        subjects = next.map_err(|_| Error::TimedOut(progress.outstanding()))??;
        if let Some((namespace, name)) = progress.waiting.keys().find(|key| !feed.has(key)) {
            return Err(Error::Deleted(scope.label(namespace, name)));
        }
    }
}

struct Progress<'a> {
    scope: &'a Scope,
    started: Instant,
    /// With what was last said about each.
    waiting: BTreeMap<ClaimKey, Option<(Option<State>, Note)>>,
}

impl Progress<'_> {
    /// Returns how the wait ends, once it does.
    fn take_in(
        &mut self,
        subjects: &[Subject],
        tell: &mut impl FnMut(&str) -> Result<(), Error>,
    ) -> Result<Option<Exit>, Error> {
        let mut blocked = false;
        for subject in subjects {
            let (key, standing) = (subject.listed.key(), subject.standing());
            let Some(said) = self.waiting.get_mut(&key) else {
                continue;
            };
            let label = self.scope.label(&key.0, &key.1);
            let lead = format!("{:>4}s  {label}:", self.started.elapsed().as_secs());
            if subject.is_measured() {
                self.waiting.remove(&key);
                tell(&format!(
                    "{lead} {} {}",
                    paint(GOOD, "measured"),
                    subject.wanted()
                ))?;
            } else if standing.note.is(Gap::NotBlockBacked) {
                return Err(Error::NeverMeasured(label));
            } else {
                let (state, note) = (standing.state, &standing.note);
                if said.replace((state, note.clone())) != Some((state, note.clone())) {
                    let state = paint(style_of(state), standing.state_name());
                    tell(&format!(
                        "{lead} {state} ({})\n{}",
                        note.reason,
                        paragraph("       ", &note.message)
                    ))?;
                }
                let mut pods = subject.consumers.iter().flatten().peekable();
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
