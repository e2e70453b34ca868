//! external-resizer's part in the expansion of one claim.

use super::objects::{Actor, Change, Objects, Patch, Step};

/// How the driver answered ControllerExpandVolume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ControllerOutcome {
    Done {
        size: u64,
        node_step: bool,
    },
    /// As `Internal`: nothing has happened, and a changed request is taken up.
    Failed,
    /// As `ResourceExhausted` or `DeadlineExceeded`: it may yet happen, so the same size is repeated.
    Uncertain,
    /// `FailedPrecondition`, from a driver that expands only offline.
    InUse,
    Infeasible,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Resizer {
    recovery: bool,
    /// The claim's version when it last read or wrote it.
    pub(super) version: u64,
    operation: Operation,
    pub(crate) has_final_error: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Idle,
    Starting(u64),
    Calling(u64),
    RaisingVolume { size: u64, then: Change },
    Finishing(Change),
    Refusing,
}

impl Resizer {
    pub fn new(recovery: bool) -> Self {
        Self {
            recovery,
            version: 0,
            operation: Operation::Idle,
            has_final_error: false,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.operation == Operation::Idle
    }

    /// The size that it would ask the driver for now.
    pub fn due(&self, objects: &Objects) -> Option<u64> {
        let (request, status) = (objects.request, objects.status);
        let awaits_node = match status.step {
            Some(step) => matches!(step, Step::NodePending | Step::NodeInProgress),
            None => status.resize_pending && request <= objects.volume_capacity,
        };
        let unfinished = match status.step {
            Some(Step::ControllerInProgress) => !self.has_final_error,
            step => step == Some(Step::NodeInfeasible),
        };
        // So a request within a PV that was rounded up is never reached.
        let repeats = unfinished || request <= objects.volume_capacity;
        (request > status.capacity && !awaits_node)
            .then(|| status.allocated.filter(|_| repeats).unwrap_or(request))
    }

    /// Reads the claim, and begins an operation if one is due.
    pub fn read(&mut self, objects: &Objects) {
        if let Some(size) = self.due(objects).filter(|_| self.is_idle()) {
            (self.version, self.operation) = (objects.version, Operation::Starting(size));
        }
    }

    /// The size that it is asking the driver for.
    pub fn calling(&self) -> Option<u64> {
        match self.operation {
            Operation::Calling(size) => Some(size),
            _ => None,
        }
    }

    pub fn call_ended(&mut self, outcome: ControllerOutcome) {
        if self.calling().is_none() {
            return;
        }
        self.has_final_error = !matches!(
            outcome,
            ControllerOutcome::Done { .. } | ControllerOutcome::Uncertain
        );
        self.operation = match outcome {
            ControllerOutcome::Done { size, node_step } => Operation::RaisingVolume {
                size,
                then: match node_step {
                    true => Change::NodePending,
                    false => Change::Complete(size),
                },
            },
            ControllerOutcome::Infeasible if self.recovery => Operation::Refusing,
            _ => Operation::Idle,
        };
    }
}

impl Actor for Resizer {
    fn patch(&self) -> Option<Patch> {
        Some(match self.operation {
            Operation::Idle | Operation::Calling(_) => return None,
            Operation::Starting(size) => {
                Change::StartResizing(self.recovery.then_some(size)).if_at(self.version)
            }
            Operation::RaisingVolume { size, .. } => Change::RaiseVolume(size).regardless(),
            Operation::Finishing(change) => change.if_at(self.version),
            Operation::Refusing => Change::ControllerInfeasible.regardless(),
        })
    }

    fn relies_on(&self) -> Option<u64> {
        (!self.is_idle()).then_some(self.version)
    }

    fn answered(&mut self, answer: Option<&Objects>) {
        self.operation = match (self.operation, answer) {
            (Operation::Starting(size), Some(objects)) => {
                self.version = objects.version;
                Operation::Calling(size)
            }
            (Operation::RaisingVolume { then, .. }, Some(_)) => Operation::Finishing(then),
            _ => Operation::Idle,
        };
    }
}
