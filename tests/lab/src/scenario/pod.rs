//! A pod that writes to a volume.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::namespace::Scope;
use super::{Event, text};
use crate::cluster::IMAGE;
use crate::{Cluster, Guest, KUBELET_ROOT, NODE, Writes, eventually};

/// After a sync, kubelet's volume manager reads the pod's PVs in a loop of its own, ten times a second.
const VOLUME_MANAGER_LAG: Duration = Duration::from_millis(1200);

/// A pod that does not exist yet. Its volume is called `data`, and is at `/data`.
#[must_use]
pub struct PodBuilder {
    scope: Arc<Scope>,
    pod: Value,
}

impl PodBuilder {
    pub(super) fn new(scope: Arc<Scope>, mut volume: Value, block: bool) -> Self {
        volume["name"] = "data".into();
        let status = json!({"name": "status", "mountPath": "/status"});
        let mut container = json!({"name": "writer", "image": IMAGE, "command": ["/bin/lab-guest", "write", "/data", "/status", "200"]});
        if block {
            container["volumeDevices"] = json!([{"name": "data", "devicePath": "/data"}]);
            container["volumeMounts"] = json!([status]);
        } else {
            container["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}, status]);
        }
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": scope.name, "name": scope.new_name("pod")},
            "spec": {
                "nodeName": NODE,
                "hostNetwork": true,
                // Under emulation it starts a pod much sooner. The agent's pod keeps runc.
                "runtimeClassName": "crun",
                "dnsPolicy": "Default",
                "automountServiceAccountToken": false,
                "terminationGracePeriodSeconds": 1,
                "containers": [container],
                "volumes": [volume, {"name": "status", "emptyDir": {}}],
            },
        });
        Self { scope, pod }
    }

    pub(super) fn name(&self) -> String {
        text(&self.pod["metadata"]["name"]).expect("a name")
    }

    pub(super) fn into_spec(mut self) -> Value {
        self.pod["spec"].take()
    }

    /// Changes anything in the Pod. The first container, volume and mount are the writer's.
    pub fn edit(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.pod);
        self
    }

    /// Runs a busybox script instead of the writer. Follow it with [`create`](Self::create).
    pub fn script(self, script: &str) -> Self {
        self.edit(|pod| pod["spec"]["containers"][0]["command"] = json!(["/bin/sh", "-c", script]))
    }

    /// Mounts only this directory of the volume. Several writers on one claim each need their own.
    pub fn sub_path(self, path: &str) -> Self {
        self.edit(|pod| pod["spec"]["containers"][0]["volumeMounts"][0]["subPath"] = path.into())
    }

    /// Creates the pod, and waits for nothing.
    pub fn create(self) -> Pod {
        let uid = text(&self.scope.api.create(&self.pod)["metadata"]["uid"]).expect("a UID");
        Pod {
            name: self.name(),
            scope: self.scope,
            uid,
        }
    }

    /// Creates the pod, and waits until it is running and has written.
    pub fn start(self) -> Pod {
        let pod = self.create();
        pod.wait_until_writing();
        pod
    }
}

/// Dropping it deletes the pod at once.
pub struct Pod {
    scope: Arc<Scope>,
    name: String,
    uid: String,
}

impl Pod {
    /// One that a controller makes.
    pub(super) fn awaited(scope: Arc<Scope>, name: String) -> Self {
        let path = scope.path(&format!("pods/{name}"));
        let pod = eventually(&path, || scope.api.try_get(&path));
        let uid = text(&pod["metadata"]["uid"]).expect("a UID");
        Self { scope, name, uid }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Its API path.
    pub fn path(&self) -> String {
        self.scope.path(&format!("pods/{}", self.name))
    }

    /// The Pod as it is now.
    pub fn get(&self) -> Value {
        self.scope.api.get(&self.path())
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        text(&self.get()["metadata"]["annotations"][key])
    }

    pub fn events(&self) -> Vec<Event> {
        self.scope
            .events()
            .into_iter()
            .filter(|event| event.name == self.name)
            .collect()
    }

    fn restarts(&self) -> u64 {
        let restarts = &self.get()["status"]["containerStatuses"][0]["restartCount"];
        restarts.as_u64().expect("a started pod")
    }

    /// Makes kubelet sync the pod now, as the agent's nudge does.
    pub fn touch(&self) {
        let annotations = json!({"touched": crate::unique("touch")});
        self.scope.api.patch(
            &self.path(),
            &json!({"metadata": {"annotations": annotations}}),
        );
    }

    /// Also waits until kubelet has done with starting the pod.
    #[track_caller]
    pub fn wait_until_writing(&self) {
        eventually("the pod's first write", || {
            Writes::read(self.guest(), &self.status_dir())
        });
        self.wait_until_settled();
    }

    /// Waits until kubelet has done with starting the pod.
    #[track_caller]
    pub fn wait_until_settled(&self) {
        eventually("the pod to be running", || {
            self.get()["status"]["phase"] == "Running"
        });
        // Kubelet syncs a pod a few more times as it starts, and would notice an expansion unprompted.
        let finished_sync = || self.cluster().finished_sync(&self.uid);
        let mut last = None;
        eventually("kubelet's last sync of the pod", || {
            std::thread::sleep(VOLUME_MANAGER_LAG);
            let before = std::mem::replace(&mut last, finished_sync());
            last.is_some() && last == before
        });
    }

    /// What the writer has done, at most a moment ago.
    pub fn writes(&self) -> Writes {
        Writes::read(self.guest(), &self.status_dir()).expect("a running writer")
    }

    /// The size of the filesystem (as `df` gives it) or the device, inside the pod, measured after this call began.
    #[track_caller]
    pub fn size(&self) -> u64 {
        self.later_writes().size
    }

    /// Waits until the pod sees at least this size, and returns what it sees.
    #[track_caller]
    pub fn wait_for_size(&self, at_least: u64) -> u64 {
        eventually(&format!("{at_least} bytes in the pod"), || {
            let size = self.writes().size;
            if size >= at_least {
                Ok(size)
            } else {
                Err(size)
            }
        })
    }

    /// Panics unless the writer is still writing, with no failed write and no restart.
    #[track_caller]
    pub fn assert_undisturbed(&self) {
        let writes = self.later_writes();
        assert_eq!(writes.failed, 0, "the writer was disturbed: {writes:?}");
        assert_eq!(self.restarts(), 0, "the pod restarted");
    }

    /// Where kubelet has mounted the volume on the node, or linked it if it is a block device.
    pub fn volume_on_node(&self) -> String {
        let dir = format!("{KUBELET_ROOT}/pods/{}", self.uid);
        self.guest().sh(format!(
            "shopt -s nullglob; set -- {dir}/volumes/*csi/*/mount {dir}/volume{{Devices,s}}/*/*-volume[0-9]*; echo ${{1:?not mounted}}"
        ))
    }

    /// Deletes the pod gracefully, and waits for nothing.
    pub fn delete(&self) {
        self.scope.api.delete(&self.path());
    }

    /// Waits until kubelet has unmounted the pod's volumes and removed it.
    #[track_caller]
    pub fn wait_until_gone(&self) {
        eventually("the pod to go", || {
            self.scope
                .api
                .try_get(&self.path())
                .is_err_and(|error| error.code == 404)
        });
    }

    /// A status from a round of the writer that began after this call.
    #[track_caller]
    fn later_writes(&self) -> Writes {
        let first = self.writes();
        eventually("the pod to write again", || {
            Some(self.writes())
                .filter(|now| now.done.abs_diff(first.done) >= 2 || now.failed > first.failed)
        })
    }

    fn status_dir(&self) -> String {
        format!(
            "{KUBELET_ROOT}/pods/{}/volumes/kubernetes.io~empty-dir/status",
            self.uid
        )
    }

    fn cluster(&self) -> &Cluster {
        self.scope.cluster.as_ref().expect("a cluster with a node")
    }

    fn guest(&self) -> &Guest {
        self.cluster().guest()
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.scope.explain_failure();
        self.scope
            .api
            .delete(&format!("{}?gracePeriodSeconds=0", self.path()));
    }
}
