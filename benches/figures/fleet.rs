//! One native node with many volumes: XFS on loop devices, a bare API server, and no kubelet.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::ops::Range;

use nix::sched::{CloneFlags, setns, unshare};
use serde_json::{Value, json};
use volgrow_lab::{BareNode, ControlPlane, GIB, MIB, Namespace, quantity};

use crate::api::Api;

const FIRST_SIZE: u64 = 320 * MIB;
const STEP: u64 = GIB / 4;
const VOLUMES: &str = "/api/v1/persistentvolumes";

#[derive(Clone)]
pub struct Volume {
    /// Of its claim, its PV and its pod.
    pub name: String,
    pub mount_point: String,
    pub device: String,
    image: String,
}

impl Volume {
    /// As `df` gives it.
    pub fn size(&self) -> u64 {
        let figures = nix::sys::statvfs::statvfs(&*self.mount_point).unwrap();
        figures.blocks() * figures.fragment_size()
    }

    pub fn free(&self) -> u64 {
        let figures = nix::sys::statvfs::statvfs(&*self.mount_point).unwrap();
        figures.blocks_available() * figures.fragment_size()
    }

    pub fn enlarge_disk(&self, bytes: u64) {
        File::options()
            .write(true)
            .open(&self.image)
            .unwrap()
            .set_len(bytes)
            .unwrap();
    }
}

pub struct Fleet {
    pub api: Api,
    pub plane: &'static ControlPlane,
    pub node: BareNode,
    pub ns: Namespace,
    volumes: RefCell<Vec<Volume>>,
    largest: Cell<u64>,
}

impl Fleet {
    /// Moves the calling thread onto the node for good.
    pub fn start(plane: &'static ControlPlane) -> Self {
        plane.install_chart(&["--set=autoGrow=true", "--set=nodeSelector.absent=node"]);
        let (node, ns) = (BareNode::new(plane), plane.namespace());
        // They would only compete for the CPU: the fleet binds its own claims.
        plane.stop_controllers();
        plane.create(&json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": "fleet", "annotations": {"volgrow.io/auto-limit": "1Ti"}},
            "provisioner": "absent.example",
            "allowVolumeExpansion": true,
        }));
        node.sh(&format!(
            "truncate -s {FIRST_SIZE} blank; mkfs.xfs -q blank; fallocate --dig-holes blank"
        ));

        let (network, mounts) = (node.namespace("net"), node.namespace("mnt"));
        let directory = std::env::current_dir().unwrap();
        unshare(CloneFlags::CLONE_FS).unwrap();
        setns(network, CloneFlags::CLONE_NEWNET).unwrap();
        setns(mounts, CloneFlags::CLONE_NEWNS).unwrap();
        std::env::set_current_dir(directory).unwrap();
        Self {
            api: Api::connect(plane),
            plane,
            node,
            ns,
            volumes: RefCell::default(),
            largest: Cell::new(FIRST_SIZE),
        }
    }

    /// Adds volumes until there are `count`.
    pub fn volumes(&self, count: usize) -> Vec<Volume> {
        let mut volumes = self.volumes.borrow_mut();
        let names = (volumes.len()..count).map(|n| format!("volume-{n:03}"));
        volumes.extend(self.volumes_on(&self.node, names.collect()));
        assert_eq!(volumes.len(), count, "a fleet only grows");
        volumes.clone()
    }

    pub fn volumes_on(&self, node: &BareNode, names: Vec<String>) -> Vec<Volume> {
        let pods = (self.api).run_all(
            names
                .iter()
                .map(|name| self.declare(name, FIRST_SIZE, &node.name, None)),
        );
        let volumes = names.into_iter().zip(pods).map(|(name, pod)| {
            node.sh(&format!(
                "cp --sparse=always '{}/blank' {name}",
                self.node.root
            ));
            Self::mount(node, name, &pod, "loop,nouuid")
        });
        volumes.collect()
    }

    /// One more, with a size of its own, that [`Self::volumes`] does not count.
    pub fn extra_volume(&self, name: String, bytes: u64, filesystem: &str) -> Volume {
        let pod = self
            .api
            .run(self.declare(&name, bytes, &self.node.name, None));
        self.node.sh(&format!(
            "truncate -s {bytes} {name}; mkfs.{filesystem} -q {name}"
        ));
        Self::mount(&self.node, name, &pod, "loop")
    }

    fn mount(node: &BareNode, name: String, pod: &str, options: &str) -> Volume {
        let path = format!("pods/{pod}/volumes/kubernetes.io~csi/{name}/mount");
        let device = node.sh(&format!(
            "mkdir -p {path}; mount -o {options} {name} {path}; findmnt -no SOURCE {path}"
        ));
        let [mount_point, image] = [&path, &name].map(|path| format!("{}/{path}", node.root));
        Volume {
            name,
            mount_point,
            device,
            image,
        }
    }

    /// Claims in use on a hundred other nodes, each with a report like this node's.
    pub fn crowd(&self, numbers: Range<usize>) {
        let model = self.plane.get(&format!("{}/volume-000", self.claims()));
        self.api.run_all(numbers.map(|n| {
            let model = &model["metadata"];
            async move {
                self.declare(
                    &format!("other-{n}"),
                    FIRST_SIZE,
                    &format!("other-{}", n % 100),
                    Some(model),
                )
                .await
            }
        }));
    }

    /// A bound claim and its running pod, whose UID is returned.
    async fn declare(
        &self,
        name: &str,
        bytes: u64,
        node: &str,
        reported_like: Option<&Value>,
    ) -> String {
        let size = json!({"storage": quantity(bytes)});
        let (metadata, modes) = (json!({"name": name}), json!(["ReadWriteOnce"]));
        let spec = json!({"accessModes": modes, "storageClassName": "fleet", "volumeName": name, "resources": {"requests": size}});
        let uid = self
            .api
            .create(&self.claims(), json!({"metadata": metadata, "spec": spec}))
            .await;

        let mut bound =
            json!({"status": {"phase": "Bound", "accessModes": modes, "capacity": size}});
        if let Some(model) = reported_like {
            let text = model["annotations"]
                .to_string()
                .replace(model["uid"].as_str().unwrap(), &uid);
            bound["metadata"]["annotations"] =
                serde_json::from_str(&text.replace(&self.node.name, node)).unwrap();
        }
        self.api
            .patch(&self.claims(), &format!("{name}/status"), bound)
            .await;

        let spec = json!({
            "accessModes": modes, "storageClassName": "fleet", "capacity": size,
            "claimRef": {"namespace": self.ns.name(), "name": name, "uid": uid},
            "csi": {"driver": "absent.example", "volumeHandle": name},
        });
        self.api
            .create(VOLUMES, json!({"metadata": metadata, "spec": spec}))
            .await;

        let spec = json!({
            "nodeName": node,
            "containers": [{"name": "app", "image": "app", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
        });
        let pod = self
            .api
            .create(&self.pods(), json!({"metadata": metadata, "spec": spec}))
            .await;
        if reported_like.is_none() {
            self.api
                .patch(
                    &self.pods(),
                    &format!("{name}/status"),
                    json!({"status": {"phase": "Running"}}),
                )
                .await;
        }
        pod
    }

    pub fn claims(&self) -> String {
        format!(
            "/api/v1/namespaces/{}/persistentvolumeclaims",
            self.ns.name()
        )
    }

    pub fn pods(&self) -> String {
        format!("/api/v1/namespaces/{}/pods", self.ns.name())
    }

    /// One step more than any volume has.
    pub fn next_size(&self) -> u64 {
        self.largest.update(|size| size + STEP);
        self.largest.get()
    }

    /// The user's request and the controller's work, short of its last write.
    pub async fn prepare(&self, volume: &Volume, bytes: u64) {
        self.take_up(volume, bytes).await;
        self.provide(volume, bytes).await;
    }

    pub async fn take_up(&self, volume: &Volume, bytes: u64) {
        let size = json!({"storage": quantity(bytes)});
        let request = json!({"spec": {"resources": {"requests": size}}});
        self.api.patch(&self.claims(), &volume.name, request).await;
        self.set_status(volume, json!({"allocatedResources": size, "allocatedResourceStatuses": {"storage": "ControllerResizeInProgress"}})).await;
    }

    pub async fn provide(&self, volume: &Volume, bytes: u64) {
        volume.enlarge_disk(bytes);
        self.raise_volume(volume, bytes).await;
    }

    async fn raise_volume(&self, volume: &Volume, bytes: u64) {
        let size = json!({"storage": quantity(bytes)});
        self.api
            .patch(VOLUMES, &volume.name, json!({"spec": {"capacity": size}}))
            .await;
    }

    /// The controller's work and kubelet's, with no disk behind them.
    pub async fn declare_success(&self, volume: &Volume, bytes: u64) {
        self.take_up(volume, bytes).await;
        self.raise_volume(volume, bytes).await;
        self.complete(volume, bytes).await;
    }

    pub async fn mark_pending(&self, volume: &Volume) {
        self.set_status(
            volume,
            json!({"allocatedResourceStatuses": {"storage": "NodeResizePending"}}),
        )
        .await;
    }

    /// Kubelet's last write.
    pub async fn complete(&self, volume: &Volume, bytes: u64) {
        self.set_status(
            volume,
            json!({"capacity": {"storage": quantity(bytes)}, "allocatedResourceStatuses": null}),
        )
        .await;
    }

    async fn set_status(&self, volume: &Volume, status: Value) {
        self.api
            .patch(
                &self.claims(),
                &format!("{}/status", volume.name),
                json!({"status": status}),
            )
            .await;
    }
}
