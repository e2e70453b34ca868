//! The operations on the volume, one at a time, and what they have found.

use std::sync::Arc;
use std::time::Duration;

use super::backoff::Backoff;
use super::observed::Mounted;
use crate::agent::decide::{Conclusion, Sample};
use crate::agent::time::{Schedule, Time, Timer};
use crate::model::{Assessment, Finding, Growth, LayerKind, Reason, Step};
use crate::stack::Mount;

const SLOW_GROWTH: Duration = Duration::from_secs(5);
const SLOW_MEASUREMENT: Duration = Duration::from_secs(15);
const AFTER_FAILURE: Schedule = Schedule::new(Duration::from_secs(30), Duration::from_mins(30));
const WHEN_BUSY: Schedule = Schedule::new(Duration::from_millis(500), Duration::from_mins(30));

/// How far up the stack a growth may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layers {
    /// Only rescans, which cannot get in a driver's way.
    Disks,
    BlockDevices,
    All,
}

impl Layers {
    pub(crate) fn include(self, kind: LayerKind) -> bool {
        match self {
            Self::Disks => matches!(kind, LayerKind::Scsi | LayerKind::Nvme | LayerKind::Loop),
            Self::BlockDevices => !kind.is_filesystem(),
            Self::All => true,
        }
    }
}

/// What one look at a volume found.
#[derive(Clone, Debug)]
pub(crate) struct Measurement {
    pub found: Assessment,
    pub sample: Option<Sample>,
}

#[derive(Debug)]
pub(super) struct Operation {
    /// The steps that it is to take; none for a measurement.
    pub steps: Vec<Step>,
    pub volume: Arc<Mounted>,
    pub started: Time,
}

#[derive(Debug)]
pub(super) struct Measured {
    pub outcome: Result<Measurement, Finding>,
    /// As the watches showed it when the measurement began.
    pub volume: Arc<Mounted>,
    pub started: Time,
    pub ended: Time,
}

#[derive(Debug, Default)]
pub(super) struct Disk {
    /// It cannot be cancelled, so it outlives any change to the claim but another volume.
    running: Option<Operation>,
    measured: Option<Arc<Measured>>,
    /// A plan that did not work is tried again when it changes, and otherwise ever more rarely.
    backoff: Backoff<Vec<Step>>,
    last_failure: Option<Finding>,
}

impl Disk {
    pub(super) fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    pub(super) fn is_growing(&self) -> bool {
        self.running.as_ref().is_some_and(|it| !it.steps.is_empty())
    }

    pub(super) fn measured(&self) -> Option<Arc<Measured>> {
        self.measured.clone()
    }

    pub(super) fn discard_measurement(&mut self) {
        self.measured = None;
    }

    /// An operation that is stuck on the claim's earlier device must not hold up its new one.
    pub(super) fn abandon_unless_on(&mut self, mount: &Mount) {
        let is_other = |old: &Mount| (old.device, &old.root) != (mount.device, &mount.root);
        self.running.take_if(|it| is_other(&it.volume.mount));
    }

    pub(super) fn start(&mut self, steps: &[Step], volume: &Arc<Mounted>, now: Time) {
        self.measured = None;
        self.running = Some(Operation {
            steps: steps.into(),
            volume: Arc::clone(volume),
            started: now,
        });
    }

    pub(super) fn take_running(&mut self) -> Option<Operation> {
        self.running.take()
    }

    pub(super) fn record_measurement(
        &mut self,
        operation: Operation,
        outcome: Result<Measurement, Finding>,
        now: Time,
    ) {
        self.measured = Some(Arc::new(Measured {
            outcome,
            volume: operation.volume,
            started: operation.started,
            ended: now,
        }));
    }

    pub(super) fn record_growth(
        &mut self,
        planned: Vec<Step>,
        outcome: Result<Growth, Finding>,
        now: Time,
    ) {
        let (failure, steps_left) = match outcome {
            // What is left may never have been tried, if someone else took the step beneath it.
            Ok(growth) if growth.failure.is_none() && growth.after.steps != planned => {
                self.backoff = Backoff::default();
                return;
            }
            Ok(growth) => (growth.failure, growth.after.steps),
            Err(failure) => (Some(failure), planned),
        };
        // With no failure, the volume changed back and forth. The backoff only rules out a tight loop.
        let failure = failure.unwrap_or_else(|| {
            Finding::new(Reason::ResizeBusy, "The volume changed under a growth.")
        });
        let schedule = match failure.reason {
            Reason::ResizeBusy | Reason::MountChanged => WHEN_BUSY,
            _ => AFTER_FAILURE,
        };
        self.backoff.record(steps_left, schedule, now);
        self.last_failure = Some(failure);
    }

    /// Why this very plan failed, and when to try it again.
    pub(super) fn failure_of(&self, found: &Assessment) -> Option<(&Finding, Time)> {
        let retry_at = self.backoff.retry_at(&found.steps);
        self.last_failure.as_ref().zip(retry_at)
    }

    /// What to report of an operation that is taking long.
    pub(super) fn overdue(&self, now: Time, timer: &mut Timer) -> Option<Conclusion> {
        let (limit, conclusion): (_, fn() -> _) = match self.is_growing() {
            true => (SLOW_GROWTH, Conclusion::growth_is_slow),
            false => (SLOW_MEASUREMENT, Conclusion::measurement_is_stuck),
        };
        let deadline = self.running.as_ref()?.started.plus(limit);
        (!timer.waits_for(deadline, now)).then(conclusion)
    }
}
