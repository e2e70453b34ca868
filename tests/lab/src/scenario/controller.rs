//! The writes that external-resizer makes during an expansion.

use serde_json::{Value, json};

use super::{Claim, bytes_of, quantity};
use crate::model::RESIZER;
use crate::{ApiError, eventually};

pub(super) const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";
const NO_NODE_STEP: &str = "volume.kubernetes.io/node-expansion-not-required";

/// The two forms of the expansion protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Conditions only.
    Legacy,
    /// Also `allocatedResources` and `allocatedResourceStatuses`: the default from Kubernetes 1.32.
    Recovery,
}

/// How the storage backend refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// Final, and worth another try.
    Error,
    /// Not final. It sets no condition, so an Event is its only trace.
    Uncertain,
    /// The driver expands only offline.
    InUse,
    /// This size will never work.
    Infeasible,
}

impl Failure {
    pub(super) fn message(self) -> String {
        let (code, words) = match self {
            Self::Error => ("Internal", "out of capacity"),
            Self::Uncertain => ("ResourceExhausted", "out of capacity"),
            Self::InUse => ("FailedPrecondition", "the disk is attached"),
            Self::Infeasible => ("OutOfRange", "out of capacity"),
        };
        format!("failed to expand pvc with rpc error: code = {code} desc = {words}")
    }
}

/// Plays the controller for one claim, a step at a time. It never touches a disk, and where the
/// real one would meet a conflict it tries again.
pub struct Controller<'a> {
    claim: &'a Claim,
    mode: Mode,
}

/// A change to the claim's status.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    InProgress(u64),
    NodePending,
    Complete(u64),
    Failed(Failure),
}

impl<'a> Controller<'a> {
    pub(super) fn new(claim: &'a Claim, mode: Mode) -> Self {
        Self { claim, mode }
    }

    /// Takes up the current request, and returns it: the controller is now at work.
    pub fn start(&self) -> u64 {
        let request = |claim: &Value| bytes_of(&claim["spec"]["resources"]["requests"]["storage"]);
        self.target(&self.insist(|claim| request(claim).map(Mark::InProgress)))
    }

    /// Raises the PV's capacity, then marks the node's step as pending.
    pub fn finish(&self) {
        self.raise_volume();
        self.mark_pending();
    }

    /// The first half of [`finish`](Self::finish).
    pub fn raise_volume(&self) {
        self.raise_volume_to(self.target(&self.claim.get()));
    }

    /// The same, for a backend that has rounded the size up.
    pub fn raise_volume_to(&self, bytes: u64) {
        self.set_capacity(bytes, true);
    }

    pub(super) fn set_capacity(&self, bytes: u64, node_step: bool) {
        let mut patch = json!({"spec": {"capacity": {"storage": quantity(bytes)}}});
        if node_step
            && self.claim.volume()["metadata"]["annotations"][PRE_RESIZE_CAPACITY].is_null()
        {
            patch["metadata"]["annotations"][PRE_RESIZE_CAPACITY] =
                self.claim.get()["status"]["capacity"]["storage"].clone();
        }
        let path = format!("{}?fieldManager={RESIZER}", self.claim.volume_path());
        self.claim.scope.api.patch(&path, &patch);
    }

    /// The second half of [`finish`](Self::finish).
    pub fn mark_pending(&self) {
        // Without a lock, kubelet may see the larger PV and finish first.
        let is_due = |claim: &Value| {
            bytes_of(&claim["status"]["capacity"]["storage"]) < Some(self.target(claim))
        };
        self.insist(|claim| is_due(claim).then_some(Mark::NodePending));
    }

    /// Completes the claim, as for a driver that says that no node step is needed.
    pub fn finish_without_node(&self) {
        let bytes = self.target(&self.claim.get());
        self.set_capacity(bytes, false);
        self.insist(|_| Some(Mark::Complete(bytes)));
    }

    /// Records a refusal. In legacy mode there is nothing to record: the claim stays `Resizing`.
    pub fn fail(&self, failure: Failure) {
        let leaves_trace = self.mode == Mode::Recovery && failure != Failure::Uncertain;
        self.insist(|_| leaves_trace.then_some(Mark::Failed(failure)));
    }

    fn target(&self, claim: &Value) -> u64 {
        let sizes = match self.mode {
            Mode::Legacy => &claim["spec"]["resources"]["requests"],
            Mode::Recovery => &claim["status"]["allocatedResources"],
        };
        bytes_of(&sizes["storage"]).expect("a size")
    }

    fn insist(&self, mark_for: impl Fn(&Value) -> Option<Mark>) -> Value {
        eventually("the controller's write", || {
            let claim = self.claim.get();
            mark_for(&claim).map_or(Ok(claim.clone()), |mark| self.write(&claim, mark))
        })
    }

    /// Writes on condition that the claim is still as it was read. The error is a conflict.
    pub(super) fn write(&self, read: &Value, mark: Mark) -> Result<Value, ApiError> {
        let (api, is_legacy) = (&self.claim.scope.api, self.mode == Mode::Legacy);
        let mut metadata = json!({"resourceVersion": read["metadata"]["resourceVersion"]});
        let status = &mut read["status"].clone();
        match mark {
            Mark::InProgress(_) if is_legacy => {
                set_condition(status, "Resizing");
                remove_condition(status, "FileSystemResizePending");
            }
            Mark::InProgress(bytes) => {
                set_condition(status, "Resizing");
                let step = status["allocatedResourceStatuses"]["storage"].as_str();
                let was_refused =
                    step.is_some_and(|it| it.ends_with("Infeasible") || it.ends_with("Failed"));
                if !was_refused || bytes_of(&status["allocatedResources"]["storage"]) != Some(bytes)
                {
                    set_step(status, "ControllerResizeInProgress");
                }
                status["allocatedResources"] = json!({"storage": quantity(bytes)});
                metadata["annotations"][NO_NODE_STEP] = Value::Null;
            }
            Mark::NodePending => {
                set_condition(status, "FileSystemResizePending");
                match is_legacy {
                    true => remove_condition(status, "Resizing"),
                    false => set_step(status, "NodeResizePending"),
                }
            }
            Mark::Complete(bytes) => {
                status["capacity"] = json!({"storage": quantity(bytes)});
                status["conditions"] = Value::Null;
                status["allocatedResourceStatuses"] = Value::Null;
                metadata["annotations"][NO_NODE_STEP] = (!is_legacy).then_some("true").into();
            }
            Mark::Failed(failure) => {
                set_condition(status, "ControllerResizeError")["message"] =
                    failure.message().into();
                match (failure, api.minor()) {
                    (Failure::Error | Failure::Uncertain | Failure::InUse, _) => {}
                    (Failure::Infeasible, 31..) => set_step(status, "ControllerResizeInfeasible"),
                    (Failure::Infeasible, _) => set_step(status, "ControllerResizeFailed"),
                }
            }
        }
        let path = format!("{}/status?fieldManager={RESIZER}", self.claim.path());
        let reply = api.request(
            "PATCH",
            &path,
            &json!({"metadata": metadata, "status": status}),
        );
        reply.inspect_err(|error| assert_eq!(error.code, 409, "{}", error.message))
    }
}

fn set_step(status: &mut Value, step: &str) {
    status["allocatedResourceStatuses"] = json!({"storage": step});
}

fn set_condition<'a>(status: &'a mut Value, kind: &str) -> &'a mut Value {
    remove_condition(status, kind);
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let condition = json!({"type": kind, "status": "True", "lastTransitionTime": now});
    status["conditions"]
        .as_array_mut()
        .unwrap()
        .push_mut(condition)
}

fn remove_condition(status: &mut Value, kind: &str) {
    let conditions = status["conditions"].as_array().into_iter().flatten();
    status["conditions"] = conditions
        .filter(|condition| condition["type"] != kind)
        .cloned()
        .collect();
}
