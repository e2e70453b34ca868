//! The layers that a volume is made of.

use serde::{Deserialize, Serialize};

use super::{Bytes, Finding, Reason};

/// What a layer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LayerKind {
    /// An ext3 filesystem.
    Ext3,
    /// An ext4 filesystem.
    Ext4,
    /// An XFS filesystem.
    Xfs,
    /// A Btrfs filesystem, over all its member devices.
    Btrfs,
    /// A dm-crypt mapping.
    Crypt,
    /// A dm-integrity mapping.
    Integrity,
    /// An LVM logical volume.
    Lvm,
    /// A dm-multipath map.
    Multipath,
    /// A GPT or MBR partition.
    Partition,
    /// A loop device.
    Loop,
    /// The file behind a loop device.
    File,
    /// A SCSI disk, or one path to it.
    Scsi,
    /// An NVMe namespace.
    Nvme,
    /// Any other block device, taken at the size that the kernel reports.
    Disk,
    /// An LVM thin pool.
    ThinPool,
    /// An LVM volume group. Its size is the sum of its physical volumes.
    VolumeGroup,
    /// An LVM physical volume. Its size is that of its extents.
    PhysicalVolume,
    /// A ZFS volume.
    Zvol,
    /// A kind that only a later version knows.
    #[serde(other)]
    Other,
}

impl LayerKind {
    /// Whether this is a filesystem rather than something beneath one.
    pub fn is_filesystem(self) -> bool {
        matches!(self, Self::Ext3 | Self::Ext4 | Self::Xfs | Self::Btrfs)
    }
}

/// One measured layer. A list of them is a tree, written top first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Layer {
    /// What it is.
    pub kind: LayerKind,
    /// A mount point, device name or file. It is for people, and identifies nothing.
    pub name: String,
    /// Its size as the kernel has it now; `None` when it could not be measured.
    pub bytes: Option<Bytes>,
    /// The larger size it would have if it used all that lies beneath it; `None` when it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub could_reach: Option<Bytes>,
    /// Beneath the base: the part of it that no layer above uses, if there is any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unused: Option<Bytes>,
    /// For XFS: the size of an allocation group, which growth never changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocation_group: Option<Bytes>,
    /// How many layers lie above it.
    #[serde(default)]
    pub depth: u8,
    /// Whether it is the lowest layer that belongs to this volume alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub base: bool,
}

impl Layer {
    /// A top layer that has no room to grow.
    pub fn new(kind: LayerKind, name: impl Into<String>, bytes: Option<Bytes>) -> Self {
        Self {
            kind,
            name: name.into(),
            bytes,
            could_reach: None,
            unused: None,
            allocation_group: None,
            depth: 0,
            base: false,
        }
    }

    /// For a layer beneath the base: the space that it has or could have to spare, in words.
    pub fn spare_room(&self) -> String {
        let is_disk = matches!(self.kind, LayerKind::Scsi | LayerKind::Nvme);
        let unused = self.unused.map(|unused| format!("{unused} unused"));
        let stale =
            (self.could_reach.filter(|_| is_disk)).map(|size| format!("{size} once rescanned"));
        unused
            .into_iter()
            .chain(stale)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// The warning for an XFS of this size, if it has thousands of allocation groups.
pub(crate) fn many_allocation_groups(size: Bytes, group: Bytes) -> Option<Finding> {
    const MANY: u64 = 1000;
    let groups = (group > Bytes::ZERO).then(|| size.0.div_ceil(group.0))?;
    (groups >= MANY).then(|| {
        let message = format!(
            "At {size} this XFS has {groups} allocation groups of {group}, which slows mounting and \
             allocation. Consider copying the data to a volume made at that size."
        );
        Finding::new(Reason::ManyAllocationGroups, message)
    })
}
