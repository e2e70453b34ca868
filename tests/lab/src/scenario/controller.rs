//! The writes that external-resizer makes during an expansion.

use serde_json::{Value, json};

use super::{Claim, bytes_of, quantity};
use crate::eventually;
use crate::model::RESIZER;

pub(super) const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";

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
    /// Worth another try.
    Error,
    /// This size will never work.
    Infeasible,
}

/// Plays the controller for one claim. It never touches a disk.
pub struct Controller<'a> {
    claim: &'a Claim,
    mode: Mode,
}

impl<'a> Controller<'a> {
    pub(super) fn new(claim: &'a Claim, mode: Mode) -> Self {
        Self { claim, mode }
    }

    /// Takes up the current request, and returns it: the controller is now at work.
    pub fn start(&self) -> u64 {
        let claim = self.update_status(|claim, status| {
            set_condition(status, "Resizing");
            match self.mode {
                Mode::Legacy => remove_condition(status, "FileSystemResizePending"),
                Mode::Recovery => {
                    status["allocatedResources"] = claim["spec"]["resources"]["requests"].clone();
                    set_step(status, "ControllerResizeInProgress");
                }
            }
        });
        bytes_of(&self.target(&claim)).expect("a request")
    }

    /// Raises the PV's capacity, then marks the node's step as pending.
    pub fn finish(&self) {
        self.raise_volume();
        self.mark_pending();
    }

    /// The first half of [`finish`](Self::finish).
    pub fn raise_volume(&self) {
        self.raise_volume_to(bytes_of(&self.target(&self.claim.get())).expect("a size"));
    }

    /// The same, for a backend that has rounded the size up.
    pub fn raise_volume_to(&self, bytes: u64) {
        let claim = self.claim.get();
        let mut patch = json!({"spec": {"capacity": {"storage": quantity(bytes)}}});
        if self.claim.volume()["metadata"]["annotations"][PRE_RESIZE_CAPACITY].is_null() {
            patch["metadata"]["annotations"][PRE_RESIZE_CAPACITY] =
                claim["status"]["capacity"]["storage"].clone();
        }
        self.patch_volume(&patch);
    }

    fn patch_volume(&self, patch: &Value) {
        let path = format!("{}?fieldManager={RESIZER}", self.claim.volume_path());
        self.claim.scope.api.patch(&path, patch);
    }

    /// The second half of [`finish`](Self::finish).
    pub fn mark_pending(&self) {
        self.update_status(|claim, status| {
            // Without a lock, kubelet may see the larger PV and finish first.
            if bytes_of(&status["capacity"]["storage"]) >= bytes_of(&self.target(claim)) {
                return;
            }
            set_condition(status, "FileSystemResizePending");
            match self.mode {
                Mode::Legacy => remove_condition(status, "Resizing"),
                Mode::Recovery => set_step(status, "NodeResizePending"),
            }
        });
    }

    /// Completes the claim, as for a driver that says that no node step is needed.
    pub fn finish_without_node(&self) {
        let capacity = json!({"storage": self.target(&self.claim.get())});
        self.patch_volume(&json!({"spec": {"capacity": capacity}}));
        self.update_status(|_, status| {
            status["capacity"] = capacity.clone();
            status["conditions"] = Value::Null;
            status["allocatedResourceStatuses"] = Value::Null;
        });
    }

    /// Records a refusal. In legacy mode there is nothing to record: the claim stays `Resizing`.
    pub fn fail(&self, failure: Failure) {
        if self.mode == Mode::Legacy {
            return;
        }
        let renamed = self.claim.scope.api.minor() >= 31;
        self.update_status(|_, status| {
            set_condition(status, "ControllerResizeError")["message"] =
                "failed to expand pvc with rpc error: out of capacity".into();
            if failure == Failure::Infeasible {
                set_step(
                    status,
                    if renamed {
                        "ControllerResizeInfeasible"
                    } else {
                        "ControllerResizeFailed"
                    },
                );
            }
        });
    }

    fn target(&self, claim: &Value) -> Value {
        match self.mode {
            Mode::Legacy => claim["spec"]["resources"]["requests"]["storage"].clone(),
            Mode::Recovery => claim["status"]["allocatedResources"]["storage"].clone(),
        }
    }

    /// Writes with a resourceVersion, like the real one. Its conflicts show in the audit log.
    fn update_status(&self, edit: impl Fn(&Value, &mut Value)) -> Value {
        eventually("the controller's write", || {
            let claim = self.claim.get();
            let mut status = claim["status"].clone();
            edit(&claim, &mut status);
            let patch = json!({"metadata": {"resourceVersion": claim["metadata"]["resourceVersion"]}, "status": status});
            let reply = self.claim.scope.api.request(
                "PATCH",
                &format!("{}/status?fieldManager={RESIZER}", self.claim.path()),
                &patch,
            );
            reply.inspect_err(|error| assert_eq!(error.code, 409, "{}", error.message))
        })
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
