//! Has the engine grow the volume, and remembers how that went.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Worker;
use super::inputs::Inputs;
use super::pace::Pace;
use crate::agent::api::Severity;
use crate::claim::{Cause, Conclusion, LastGrowth, Note, Phase, State};
use crate::model::{Assessment, Finding, Growth, Reason, Step};

const LONG_GROWTH: Duration = Duration::from_secs(5);
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(30);
const RETRY_WHEN_BUSY: Duration = Duration::from_millis(500);

/// A plan that did not work. It is tried again when the plan changes, and otherwise ever more rarely.
pub(super) struct Setback {
    cause: Finding,
    steps: Vec<Step>,
    pace: Pace,
}

impl Setback {
    /// Why this plan failed, if it is the same plan.
    pub(super) fn cause(&self, found: &Assessment) -> Option<&Finding> {
        (self.steps == found.steps).then_some(&self.cause)
    }
}

impl Worker {
    pub(super) fn may_grow(&mut self, inputs: &Inputs, found: &Assessment) -> bool {
        let failed_lately = (self.memory.setback.as_ref())
            .is_some_and(|setback| setback.cause(found).is_some() && setback.pace.left().is_some());
        inputs.situation.should_grow(found)
            && !failed_lately
            && !self.context.stopping.is_cancelled()
            && self.memory.turns.yield_to_driver(Instant::now()).is_none()
    }

    pub(super) async fn grow(&mut self, inputs: &Inputs, found: &Assessment) {
        let running = Note::new(
            Cause::GrowthRunning,
            "The kernel is growing the volume; if this lasts, check whether the filesystem is frozen.",
        );
        let started = Instant::now();
        let call = inputs.job(&self.context.args).grow();
        let (failure, steps) = match self
            .patiently(call, LONG_GROWTH, Conclusion::new(State::Growing, running))
            .await
        {
            Ok(growth) => {
                self.context.metrics.count(&growth);
                self.record(inputs, &growth, started.elapsed());
                if growth.failure.is_none() && !growth.steps.is_empty() {
                    self.memory.setback = None;
                    return;
                }
                (growth.failure, growth.after.steps)
            }
            Err(failure) => (Some(failure), found.steps.clone()),
        };
        // With no failure, someone else got there first. The pace then only rules out a tight loop.
        let cause = failure.unwrap_or_else(|| {
            Finding::new(Reason::ResizeBusy, "The volume changed under a growth.")
        });
        let first = if cause.reason == Reason::ResizeBusy {
            RETRY_WHEN_BUSY
        } else {
            RETRY_AFTER_FAILURE
        };
        let earlier = self
            .memory
            .setback
            .take()
            .filter(|setback| setback.cause.reason == cause.reason);
        let pace = Pace::after(earlier.map(|setback| setback.pace), first);
        self.memory.setback = Some(Setback { cause, steps, pace });
    }

    fn record(&mut self, inputs: &Inputs, growth: &Growth, took: Duration) {
        let top = |assessment: &Assessment| {
            assessment
                .layers
                .first()
                .and_then(|layer| Some((layer.kind, layer.bytes?)))
        };
        let (Some((kind, from)), Some((_, to))) = (top(&growth.before), top(&growth.after)) else {
            return;
        };
        if growth.steps.is_empty() || to <= from {
            return;
        }
        let milliseconds = took.as_millis().try_into().unwrap_or(u64::MAX);
        self.memory.last_growth = Some(LastGrowth {
            at: Timestamp::now(),
            from,
            to,
            milliseconds,
        });

        let situation = &inputs.situation;
        let grew = format!("grew the {kind} layer from {from} to {to} in {milliseconds} ms.");
        let note = match situation.expansion.phase {
            Phase::Settled | Phase::Requested => {
                let declared = situation.expansion.target;
                Note::new(
                    "ShortfallHealed",
                    format!("The volume was short of its declared {declared}; volgrow {grew}"),
                )
            }
            _ => Note::new("VolumeGrown", format!("volgrow {grew}")),
        };
        self.emit(&situation.claim, Severity::Normal, note);
    }
}
