//! An iSCSI target on the guest's own loopback.

use serde_json::json;

use crate::{Disk, Source, unique};

const SCRIPT: &str = include_str!("../guest/iscsi-target");

/// Serves a disk as LUN 0 at 127.0.0.1:3260. It converts to the source of an in-tree `iscsi` PV.
///
/// When the disk grows the target follows, and an initiator is stale until it rescans.
pub struct IscsiTarget<'a> {
    disk: &'a Disk,
    iqn: String,
}

impl Disk {
    pub fn serve_over_iscsi(&self) -> IscsiTarget<'_> {
        let iqn = unique("iqn.2025-01.test.lab:target");
        self.guest
            .sh(format!("set -- add {iqn} {}\n{SCRIPT}", self.path()));
        IscsiTarget { disk: self, iqn }
    }
}

impl From<&IscsiTarget<'_>> for Source {
    fn from(target: &IscsiTarget<'_>) -> Self {
        let iscsi = json!({"targetPortal": "127.0.0.1:3260", "iqn": target.iqn, "lun": 0, "fsType": target.disk.filesystem});
        Self::new(json!({"iscsi": iscsi}), "kubernetes.io/no-provisioner")
    }
}

impl Drop for IscsiTarget<'_> {
    fn drop(&mut self) {
        self.disk
            .guest
            .clean_up(format!("set -- remove {}\n{SCRIPT}", self.iqn));
    }
}
