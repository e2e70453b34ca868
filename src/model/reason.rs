//! Why a volume cannot grow, or deserves attention. The codes are stable.

use serde::Serialize;

/// A stable code. Each has an entry in the runbook.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[non_exhaustive]
pub enum Reason {
    /// The filesystem is none of ext3, ext4, XFS and Btrfs.
    UnsupportedFilesystem,
    /// ext4 has recorded errors, so the kernel refuses to grow it.
    FilesystemErrors,
    /// The process lacks a capability that the growing call needs.
    MissingCapability,
    /// The dm-crypt mapping cannot be reloaded without its key.
    PassphraseNeeded,
    /// The logical volume is smaller than the size wanted.
    LogicalVolumeTooSmall,
    /// The base is smaller than the size wanted.
    DeviceTooSmall,
    /// A layer could not be measured.
    MeasurementFailed,
    /// Another resize is running; trying again later may work.
    ResizeBusy,
    /// A growing call failed, or gained less than was planned.
    GrowFailed,
    /// The mount is gone, or another has taken its place.
    MountChanged,
    /// The path is neither a mount point nor a block device.
    NotAVolume,
    /// This mount is read-only.
    ReadOnlyMount,
    /// The filesystem is read-only, through every mount.
    ReadOnlyFilesystem,
    /// The block device is read-only.
    ReadOnlyDevice,
    /// A layer is larger than what lies beneath it.
    DeviceShrank,
    /// ext4 is mounted from a backup superblock.
    BackupSuperblock,
    /// ext4 has `sparse_super2`, which the kernel cannot grow.
    SparseSuper2,
    /// ext4's features contradict each other; a growing call would flag it as damaged.
    InconsistentLayout,
    /// This kernel release can corrupt this ext4 layout while growing it.
    UnsafeOnThisKernel,
    /// ext4 lacks the `64bit` feature, so it ends at 2^32 blocks.
    BlockCountLimit,
    /// ext4 would have more than 2^32 inodes.
    InodeCountLimit,
    /// ext4's group descriptors would outgrow one group.
    DescriptorLimit,
    /// A warning: XFS would end up with thousands of allocation groups.
    ManyAllocationGroups,
    /// A Btrfs balance is running or paused.
    BalanceRunning,
    /// The loop device was set up with a size limit.
    LoopSizeLimit,
    /// The paths of a multipath map report different sizes.
    PathsDisagree,
    /// A path of a multipath map does not answer.
    PathDown,
    /// multipathd's socket cannot be reached.
    MultipathdUnreachable,
    /// The mapping has integrity protection, and new space would have no valid tags.
    IntegrityProtected,
    /// The LUKS2 device is being re-encrypted.
    Reencrypting,
    /// The LUKS2 header is elsewhere, unreadable, or fixes the size.
    UnsupportedLuksHeader,
    /// Free space follows the partition, but growing partitions was not asked for.
    PartitionGrowthDisabled,
    /// Another partition follows this one.
    PartitionBoxedIn,
    /// The partition table is damaged, or of a kind that is not edited.
    UnsupportedPartitionTable,
    /// An MBR partition ends at 2^32 sectors.
    MbrLimit,
    /// The device given for offline growth is in use.
    DeviceInUse,
    /// The ext4 filesystem given for offline growth was not unmounted cleanly.
    FilesystemNotClean,
    /// A physical volume is smaller than its device.
    PhysicalVolumeTooSmall,
    /// The volume group has too little free space.
    VolumeGroupFull,
    /// The thin pool is nearly full, or has promised all its space.
    ThinPoolFull,
    /// The logical volume has a classic snapshot.
    SnapshotOrigin,
    /// The logical volume is neither linear, striped nor thin.
    UnsupportedLogicalVolume,
    /// A physical volume of the group is missing.
    PhysicalVolumeMissing,
    /// Another device has the UUID of a physical volume.
    PhysicalVolumeDuplicated,
    /// Another volume group has the same name.
    VolumeGroupNameAmbiguous,
    /// Other hosts use the volume group too.
    VolumeGroupShared,
    /// The volume group lacks the tag that lets claims take its space.
    VolumeGroupNotTagged,
    /// `pvmove` is moving data in the group.
    MoveRunning,
    /// `lvm` was not run, is missing, or did not report the volume.
    LvmUnavailable,
    /// An md array is smaller than its members allow.
    ArrayTooSmall,
    /// There is unused space beneath a device of a kind that volgrow does not know.
    UnsupportedLayer,
    /// A warning: some of XFS's secondary superblocks lack its last growth.
    GrowthInterrupted,
    /// Btrfs cannot be resized to under 256Mi.
    BelowMinimumSize,
    /// XFS is zoned, and its realtime section follows the data section on one device.
    InternalRealtimeSection,
    /// The other paths of a multipath map have grown, and one on standby does not give its size.
    PathOnStandby,
    /// ext4's journal cannot hold the transaction that adds a block group.
    JournalTooSmall,
    /// The kernel has shut the filesystem down, and fails every call on it.
    FilesystemShutDown,
    /// The device given lies beneath a mounted filesystem, which was probably meant.
    MountedAbove,
}

/// A reason, with the sentence that explains it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The stable code.
    pub reason: Reason,
    /// The cause, with sizes, and the next step for a person.
    pub message: String,
}

impl Finding {
    /// Pairs a code with its sentence.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn the_runbook_has_a_whole_entry_for_each_code_and_no_other() {
        let runbook = include_str!("../../docs/runbook.md");
        let mut documented = Vec::new();
        for entry in runbook.split("\n### ").skip(1) {
            for part in ["**Meaning:**", "**Confirm:**", "**Do:**"] {
                assert!(entry.contains(part), "{part} is missing from {entry}");
            }
            documented.extend(entry.lines().next());
        }
        let mut codes: Vec<&str> = Reason::iter().map(Into::into).collect();
        codes.sort_unstable();
        documented.sort_unstable();
        assert_eq!(documented, codes);
    }
}
