//! Looks after one claim: measure, grow if that is due, report, then prompt Kubernetes.

mod ask;
mod finish;
mod grow;
mod inputs;
mod pace;
mod publish;
mod superseded;
mod withdraw;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

pub(super) use inputs::NodeViews;

use super::Context;
use super::board::Entry;
use super::disks::Measured;
use super::load::jittered;
use crate::claim::pod::{ClaimKey, Consumer};
use crate::claim::{Cause, Conclusion, LastGrowth, Note, Phase, State, Turns};
use crate::model::Bytes;
use ask::Asked;
use inputs::{Inputs, Sources};

/// A healthy volume is measured, never rescanned, this often: ext4 may have recorded an error.
const HEALTHY_RECHECK: Duration = Duration::from_secs(300);
/// Any other is asked often at first, since its disk may arrive unannounced, and then less so.
const FASTEST_RECHECK: Duration = Duration::from_millis(200);
const SLOWEST_RECHECK: Duration = Duration::from_secs(4);
/// Kubelet and the driver may still be resizing a volume that they have just mounted.
const MOUNT_SETTLING: Duration = Duration::from_secs(3);
const MEASUREMENT_PATIENCE: Duration = Duration::from_secs(15);

pub(super) async fn run(
    context: Arc<Context>,
    claim: ClaimKey,
    client: Arc<kube::Client>,
    users: watch::Receiver<Vec<Consumer>>,
    views: NodeViews,
    relief: CancellationToken,
) {
    let sources = Sources::new(Arc::clone(&context), &claim, client, users, views);
    let mut worker = Worker {
        context,
        sources,
        memory: Memory::default(),
        filling: Arc::default(),
    };
    worker.follow().await;
    relief.run_until_cancelled(worker.leave()).await;
    relief.cancel();
}

struct Worker {
    context: Arc<Context>,
    sources: Sources,
    memory: Memory,
    /// Rung by the board when the volume becomes nearly full.
    filling: Arc<Notify>,
}

/// All of this may be lost at any instant: it only spares calls and writes.
#[derive(Default)]
struct Memory {
    claim_uid: String,
    turns: Turns,
    mount_seen: Option<(u64, Instant)>,
    /// The target that the volume has not covered yet, and since when.
    short_since: Option<(Bytes, Instant)>,
    last_growth: Option<LastGrowth>,
    setback: Option<grow::Setback>,
    refusals: finish::Refusals,
    unanswered: Option<ask::Unanswered>,
    pen: publish::Pen,
    superseded: superseded::Superseded,
    /// Set while removing the report keeps failing.
    withdrawal: Option<pace::Pace>,
    entry: Option<Arc<Entry>>,
}

impl Worker {
    async fn follow(&mut self) {
        let mut last: Option<Inputs> = None;
        let mut alarm = std::pin::pin!(tokio::time::sleep(HEALTHY_RECHECK));
        loop {
            let inputs = self.sources.snapshot();
            if inputs != last {
                let pause = match &inputs {
                    Some(inputs) => self.round(inputs).await,
                    None => self.rest(),
                };
                alarm.set(tokio::time::sleep(pause));
                last = inputs;
                if pause.is_zero() && !self.context.stopping.is_cancelled() {
                    // A timer would add its millisecond between growth and nudge.
                    last = None;
                    continue;
                }
            }
            let mut armed = last.is_some();
            if self.sources.ignored
                && let Some(pause) = self.withdraw().await
            {
                alarm.set(tokio::time::sleep(pause));
                armed = true;
            }
            tokio::select! {
                biased;
                () = self.context.stopping.cancelled() => return,
                in_use = self.sources.changed() => if !in_use { return },
                () = &mut alarm, if armed => last = None,
                () = self.filling.notified() => last = None,
            }
        }
    }

    fn rest(&mut self) -> Duration {
        self.memory.entry = None;
        HEALTHY_RECHECK
    }

    /// Returns when to look again, should nothing change.
    async fn round(&mut self, inputs: &Inputs) -> Duration {
        let (situation, now) = (&inputs.situation, Instant::now());
        if self.memory.claim_uid != situation.claim.uid {
            self.memory = Memory {
                claim_uid: situation.claim.uid.clone(),
                ..Memory::default()
            };
        }
        self.memory
            .turns
            .observe(&situation.claim, situation.expansion, now);
        if situation.expansion.phase == Phase::Controller {
            return HEALTHY_RECHECK;
        }
        if let Some(pause) = self.settling(inputs, now) {
            return pause;
        }
        let short_since = match self.memory.short_since {
            Some((target, since)) if target == situation.expansion.target => since,
            _ => now,
        };
        let earlier = self
            .memory
            .short_since
            .replace((situation.expansion.target, short_since));
        let was_short = earlier == self.memory.short_since;
        let poll = short_since
            .elapsed()
            .div_f64(10.0)
            .clamp(FASTEST_RECHECK, SLOWEST_RECHECK);

        let measured = match self.measure(inputs).await {
            Ok(measured) => measured,
            Err(note) => {
                self.publish(inputs, Conclusion::new(State::Unknown, note), None)
                    .await;
                return poll;
            }
        };
        // Measuring takes time, and a decision must rest on what is true now.
        if self.sources.snapshot().as_ref() != Some(inputs) {
            return Duration::ZERO;
        }
        if self.may_grow(inputs, &measured.found) {
            self.grow(inputs, &measured.found).await;
            return Duration::ZERO;
        }

        let failure = self
            .memory
            .setback
            .as_ref()
            .and_then(|setback| setback.cause(&measured.found));
        let mut conclusion = situation.conclude(&measured.found, failure);
        self.memory.refusals.amend(situation, &mut conclusion);
        let (state, action) = (conclusion.state, conclusion.action);
        if state == State::Ok {
            self.memory.short_since = None;
            if was_short && situation.expansion.is_pending() {
                self.context.metrics.time_expansion(short_since.elapsed());
            }
        }

        let Asked::No { warning, again_in } = self.ask_for_space(inputs, &measured).await else {
            return HEALTHY_RECHECK;
        };
        conclusion.warnings.extend(warning);
        let unwritten = self.publish(inputs, conclusion, Some(&measured)).await;
        let unfinished = match action {
            Some(action) => self.finish(inputs, action).await,
            None => None,
        };
        let recheck = if state == State::Ok {
            jittered(HEALTHY_RECHECK)
        } else {
            poll
        };
        unwritten
            .into_iter()
            .chain(unfinished)
            .chain(again_in)
            .fold(recheck, Duration::min)
    }

    fn settling(&mut self, inputs: &Inputs, now: Instant) -> Option<Duration> {
        let id = inputs.mount.id;
        let since = self
            .memory
            .mount_seen
            .filter(|&(seen, _)| seen == id)
            .map_or(now, |(_, since)| since);
        self.memory.mount_seen = Some((id, since));
        let in_service = inputs.users.iter().any(|user| user.running);
        MOUNT_SETTLING
            .checked_sub(now.duration_since(since))
            .filter(|_| !in_service)
    }

    async fn measure(&mut self, inputs: &Inputs) -> Result<Measured, Note> {
        let stuck = Note::new(
            Cause::MeasurementStuck,
            "The device does not answer; look for I/O errors and lost paths in the node's kernel log.",
        );
        let check = inputs.job(&self.context.args).check();
        let meanwhile = Conclusion::new(State::Unknown, stuck);
        let checked = self.patiently(check, MEASUREMENT_PATIENCE, meanwhile).await;
        checked.map_err(|finding| Note::from(&finding))
    }

    /// Waits for a call that cannot be cancelled, and reports `meanwhile` if it takes long.
    async fn patiently<T>(
        &mut self,
        call: impl Future<Output = T>,
        patience: Duration,
        meanwhile: Conclusion,
    ) -> T {
        let mut call = std::pin::pin!(call);
        loop {
            if let Ok(result) = tokio::time::timeout(patience, &mut call).await {
                return result;
            }
            let inputs = self.sources.snapshot();
            if let Some(inputs) =
                inputs.filter(|inputs| inputs.situation.claim.uid == self.memory.claim_uid)
            {
                let situation = &inputs.situation;
                self.memory
                    .turns
                    .observe(&situation.claim, situation.expansion, Instant::now());
                self.publish(&inputs, meanwhile.clone(), None).await;
            }
        }
    }
}
