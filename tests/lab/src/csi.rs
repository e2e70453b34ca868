//! Volumes of the test CSI driver, `lab-csi`, which runs in the guest.

use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::host::{self, lock, next_number, tail};
use crate::wire::{CsiScript, csi_dir};
use crate::{Cluster, Guest, KUBELET_ROOT, NODE, Source};

pub(crate) const DRIVER: &str = "lab.csi.volgrow.io";
const MIGRATED_DRIVER: &str = "ebs.csi.aws.com";

/// What the driver does in NodeExpandVolume.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Expand {
    /// Runs resize2fs, xfs_growfs or btrfs, with no rescan. The default.
    GrowTool,
    /// Does nothing, and reports success.
    Nothing,
    /// Fails with this gRPC code: 3 InvalidArgument, 9 FailedPrecondition, 11 OutOfRange, 13 Internal.
    Fail(u8),
    /// Runs a bash script. It has `$DEVICE`, `$VOLUME_PATH`, `$BYTES` and the function `grow_tool`.
    Script(String),
}

/// A volume that the driver stages and publishes. Pass it to [`Namespace::claim`](crate::Namespace::claim).
pub struct CsiVolume {
    guest: Guest,
    handle: String,
    source: Source,
    script: Mutex<CsiScript>,
}

impl Cluster {
    /// A CSI volume on a device (formatted, unless the claim is Block), or on a directory to bind.
    pub fn csi_volume(&self, path: impl AsRef<str>) -> CsiVolume {
        let spec = |handle: &str| json!({"csi": {"driver": DRIVER, "volumeHandle": handle}});
        self.driver_volume(DRIVER, DRIVER, path.as_ref(), spec)
    }

    /// The same as an in-tree `awsElasticBlockStore` PV, which Kubernetes migrates to the driver.
    pub fn migrated_volume(&self, path: impl AsRef<str>) -> CsiVolume {
        let spec = |handle: &str| json!({"awsElasticBlockStore": {"volumeID": handle}});
        self.driver_volume(
            MIGRATED_DRIVER,
            "kubernetes.io/aws-ebs",
            path.as_ref(),
            spec,
        )
    }

    fn driver_volume(
        &self,
        driver: &str,
        provisioner: &str,
        path: &str,
        spec: fn(&str) -> Value,
    ) -> CsiVolume {
        self.start_driver(driver);
        let handle = format!("vol-{}", next_number());
        let script = CsiScript {
            path: path.into(),
            subtree: String::new(),
            expand: Expand::GrowTool,
            expand_delay: Duration::ZERO,
            refuse_publish: false,
        };
        let source = Source::new(spec(&handle), provisioner);
        let volume = CsiVolume {
            guest: self.guest().clone(),
            handle,
            source,
            script: Mutex::new(script),
        };
        volume.edit(|_| ());
        volume
    }

    /// Starts the driver under this name, unless it is running.
    fn start_driver(&self, name: &str) {
        static STARTING: Mutex<()> = Mutex::new(());
        let _turn = lock(&STARTING);
        if self
            .try_get(&format!("/apis/storage.k8s.io/v1/csidrivers/{name}"))
            .is_ok()
        {
            return;
        }
        self.create(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": name}, "spec": {"attachRequired": false}}));
        let program = format!("/run/{name}");
        self.guest()
            .upload(&host::built("examples/lab-csi"), &program);
        self.guest().sh(format!(
            "{program} {name} {NODE} {KUBELET_ROOT} >>/var/log/lab-csi.log 2>&1 &"
        ));
        crate::eventually_within(Duration::from_secs(60), "the driver to register", || {
            let drivers =
                &self.get(&format!("/apis/storage.k8s.io/v1/csinodes/{NODE}"))["spec"]["drivers"];
            let registered = drivers
                .as_array()
                .into_iter()
                .flatten()
                .any(|driver| driver["name"] == name);
            registered.then_some(()).ok_or_else(|| {
                (
                    self.guest().read("/var/log/lab-csi.log"),
                    tail(&self.kubelet_log(name), 5),
                )
            })
        });
    }
}

impl CsiVolume {
    pub fn on_expand(&self, expand: Expand) {
        self.edit(|script| script.expand = expand);
    }

    /// Gives pods only this directory of the filesystem.
    pub fn publish_subtree(&self, name: &str) {
        self.edit(|script| script.subtree = name.into());
    }

    /// Makes NodeExpandVolume wait before it acts.
    pub fn delay_expand(&self, delay: Duration) {
        self.edit(|script| script.expand_delay = delay);
    }

    /// Makes NodePublishVolume fail, which leaves the volume only staged.
    pub fn refuse_publish(&self, refuse: bool) {
        self.edit(|script| script.refuse_publish = refuse);
    }

    /// How many calls of a method, such as `NodeExpandVolume`, have begun for this volume.
    pub fn calls(&self, method: &str) -> usize {
        let calls = self
            .guest
            .read(format!("{}/calls", csi_dir(&self.handle)))
            .unwrap_or_default();
        calls.lines().filter(|call| *call == method).count()
    }

    fn edit(&self, edit: impl FnOnce(&mut CsiScript)) {
        let mut script = lock(&self.script);
        edit(&mut script);
        self.guest.write(
            format!("{}/script", csi_dir(&self.handle)),
            serde_json::to_string(&*script).unwrap(),
        );
    }
}

impl From<&CsiVolume> for Source {
    fn from(volume: &CsiVolume) -> Self {
        volume.source.clone()
    }
}
