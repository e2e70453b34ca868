//! Where a PV's storage comes from.

use serde_json::{Value, json};

use crate::{Disk, NODE};

/// The part of a PV that names its storage.
///
/// A `&Disk` converts to a `local` PV on its device; so do `&CsiVolume` and `&IscsiTarget` to theirs.
#[derive(Clone, Debug)]
pub struct Source {
    pub(super) spec: Value,
    pub(super) provisioner: String,
}

impl Source {
    /// Any source: fields of a PV's spec, such as `{"nfs": ...}`, and its class's provisioner.
    pub fn new(spec: Value, provisioner: &str) -> Self {
        Self {
            spec,
            provisioner: provisioner.into(),
        }
    }

    /// A `local` PV on a device or a directory of the node.
    pub fn local(path: impl AsRef<str>) -> Self {
        let rule = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]});
        let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}});
        Self::new(
            json!({"local": {"path": path.as_ref()}, "nodeAffinity": affinity}),
            "kubernetes.io/no-provisioner",
        )
    }

    /// The filesystem that kubelet expects on a device, and makes on a blank one. Its default is ext4.
    #[must_use]
    pub fn filesystem(mut self, name: &str) -> Self {
        let fields = self.spec.as_object_mut().expect("a PV's spec").iter_mut();
        for (_, source) in fields.filter(|(key, _)| *key != "nodeAffinity") {
            source["fsType"] = name.into();
        }
        self
    }
}

impl From<&Disk> for Source {
    fn from(disk: &Disk) -> Self {
        let source = Self::local(disk.path());
        match &disk.filesystem {
            Some(name) => source.filesystem(name),
            None => source,
        }
    }
}
