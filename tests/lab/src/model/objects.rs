//! A claim and its PV, and the writes that an expansion makes to them.

/// `status.allocatedResourceStatuses.storage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    ControllerInProgress,
    ControllerInfeasible,
    NodePending,
    NodeInProgress,
    NodeInfeasible,
}

/// A claim's status. The flags are its conditions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Status {
    pub capacity: u64,
    pub allocated: Option<u64>,
    pub step: Option<Step>,
    pub resizing: bool,
    pub resize_pending: bool,
    /// A further failure leaves this condition as it is, so it does not show.
    pub node_error: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Objects {
    /// The claim's resource version.
    pub version: u64,
    pub request: u64,
    pub status: Status,
    pub volume_capacity: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    /// With the size to allocate, in recovery mode.
    StartResizing(Option<u64>),
    ControllerInfeasible,
    RaiseVolume(u64),
    NodePending,
    NodeInProgress,
    NodeFailed {
        infeasible: bool,
    },
    Complete(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Patch {
    pub change: Change,
    pub if_version: Option<u64>,
}

impl Change {
    pub(super) fn if_at(self, version: u64) -> Patch {
        Patch {
            change: self,
            if_version: Some(version),
        }
    }

    pub(super) fn regardless(self) -> Patch {
        Patch {
            change: self,
            if_version: None,
        }
    }
}

impl Objects {
    /// What the API server makes of a patch; `None` is a conflict.
    pub fn patched(mut self, patch: Patch) -> Option<Self> {
        if patch.if_version.is_some_and(|read| read != self.version) {
            return None;
        }
        let (before, status) = (self.status, &mut self.status);
        match patch.change {
            Change::StartResizing(None) => (status.resizing, status.resize_pending) = (true, false),
            Change::StartResizing(size) => {
                // A size that was refused, by either half, is tried again under the same status.
                let was_refused = matches!(
                    status.step,
                    Some(Step::ControllerInfeasible | Step::NodeInfeasible)
                );
                if !was_refused || status.allocated != size {
                    status.step = Some(Step::ControllerInProgress);
                }
                (status.resizing, status.allocated) = (true, size);
            }
            Change::ControllerInfeasible => status.step = Some(Step::ControllerInfeasible),
            Change::RaiseVolume(size) => self.volume_capacity = size,
            Change::NodePending => {
                status.resize_pending = true;
                match status.allocated {
                    Some(_) => status.step = Some(Step::NodePending),
                    None => status.resizing = false,
                }
            }
            Change::NodeInProgress => status.step = Some(Step::NodeInProgress),
            Change::NodeFailed { infeasible } => {
                status.node_error = true;
                status.step = infeasible.then_some(Step::NodeInfeasible).or(status.step);
            }
            Change::Complete(capacity) => {
                *status = Status {
                    capacity,
                    allocated: status.allocated,
                    ..Status::default()
                };
            }
        }
        // Each attempt renews the time of the Resizing condition.
        let is_attempt = matches!(patch.change, Change::StartResizing(_));
        self.version += u64::from(is_attempt || self.status != before);
        Some(self)
    }
}

/// Kubelet or the resizer.
pub trait Actor {
    /// The write that it is about to send.
    fn patch(&self) -> Option<Patch>;

    /// The claim's version that its operation depends on. A write by anyone else makes that fail.
    fn relies_on(&self) -> Option<u64>;

    /// Takes the API server's answer to that; `None` is a conflict.
    fn answered(&mut self, answer: Option<&Objects>);
}
