//! Kubelet's part in the expansion of one mounted volume.

use super::objects::{Actor, Change, Objects, Patch, Step};

/// How the driver answered NodeExpandVolume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeOutcome {
    Done,
    Failed,
    Infeasible,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kubelet {
    /// The PV's capacity at the last sync of a pod.
    desired: u64,
    /// The claim's capacity when it was mounted, or the size of the last expansion here.
    actual: u64,
    operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Idle,
    MarkingInProgress(Call),
    Calling(Call),
    Reporting(Patch),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Call {
    size: u64,
    recovery: bool,
    /// The claim's version, unless it has its size already and will not be written.
    version: Option<u64>,
}

impl Kubelet {
    /// Also as it is after a restart.
    pub fn mounting(objects: &Objects) -> Self {
        Self {
            desired: objects.volume_capacity,
            actual: objects.status.capacity,
            operation: Operation::Idle,
        }
    }

    /// It watches neither object, and learns of a larger PV only when it syncs a pod.
    pub fn sync(&mut self, objects: &Objects) {
        self.desired = objects.volume_capacity;
    }

    pub fn is_idle(&self) -> bool {
        self.operation == Operation::Idle
    }

    /// While this is so, it reads the claim ten times a second, or after a failure with backoff.
    pub fn is_behind(&self) -> bool {
        self.desired > self.actual
    }

    /// Reads the claim, and begins an operation if one is due.
    pub fn read(&mut self, objects: &Objects, read_write_many: bool) {
        if !self.is_idle() || !self.is_behind() {
            return;
        }
        let status = objects.status;
        let size = status.allocated.unwrap_or(self.desired);
        let is_complete = status.step.is_none() && status.capacity >= size;
        let call = Call {
            size,
            recovery: status.allocated.is_some(),
            version: (!is_complete).then_some(objects.version),
        };
        match status.step {
            _ if !call.recovery => self.operation = Operation::Calling(call),
            Some(Step::NodePending | Step::NodeInProgress) => {
                self.operation = Operation::MarkingInProgress(call);
            }
            None if is_complete && read_write_many => self.operation = Operation::Calling(call),
            None if is_complete => self.actual = size,
            _ => {}
        }
    }

    /// The size that it is asking the driver for.
    pub fn calling(&self) -> Option<u64> {
        match self.operation {
            Operation::Calling(call) => Some(call.size),
            _ => None,
        }
    }

    pub fn call_ended(&mut self, outcome: NodeOutcome) {
        let Operation::Calling(call) = self.operation else {
            return;
        };
        let infeasible = outcome == NodeOutcome::Infeasible;
        self.operation = match (outcome, call.version) {
            (NodeOutcome::Done, Some(version)) => {
                Operation::Reporting(Change::Complete(call.size).if_at(version))
            }
            (NodeOutcome::Done, None) => {
                self.actual = call.size;
                Operation::Idle
            }
            _ if call.recovery => {
                Operation::Reporting(Change::NodeFailed { infeasible }.regardless())
            }
            _ => Operation::Idle,
        };
    }
}

impl Actor for Kubelet {
    fn patch(&self) -> Option<Patch> {
        match self.operation {
            Operation::MarkingInProgress(call) => Some(Change::NodeInProgress.if_at(call.version?)),
            Operation::Reporting(patch) => Some(patch),
            Operation::Idle | Operation::Calling(_) => None,
        }
    }

    fn relies_on(&self) -> Option<u64> {
        match self.operation {
            Operation::Idle => None,
            Operation::MarkingInProgress(call) | Operation::Calling(call) => call.version,
            Operation::Reporting(patch) => patch.if_version,
        }
    }

    fn answered(&mut self, answer: Option<&Objects>) {
        let operation = std::mem::replace(&mut self.operation, Operation::Idle);
        match (operation, answer) {
            (Operation::MarkingInProgress(call), Some(objects)) => {
                let version = Some(objects.version);
                self.operation = Operation::Calling(Call { version, ..call });
            }
            (Operation::Reporting(patch), Some(_)) => {
                if let Change::Complete(size) = patch.change {
                    self.actual = size;
                }
            }
            _ => {}
        }
    }
}
