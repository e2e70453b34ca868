//! The caller's input to the engine.

use std::path::PathBuf;

use crate::model::{Amount, Bytes};
use crate::sys::lvm::Host;

/// The size that the volume's base should have, comparable with a PV's capacity. A partition or a
/// logical volume grows only this far; a filesystem always fills its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// This size, rounded up to what the layer can have.
    Exactly(Bytes),
    /// All that there is room for.
    Max,
}

/// What is wanted, and what is allowed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Without it, nothing below the filesystem is extended.
    pub wanted: Option<Wanted>,
    /// Whether a partition may grow into the free space directly after it.
    pub grow_partition: bool,
    /// Whether to trust that the kernel has the ext4 fixes that its version number lacks.
    pub assume_backports: bool,
    /// Where the host's `/` is visible, for loop devices' files and multipathd's socket.
    pub host_root: Option<PathBuf>,
    /// What `lvm` may be run for: the one on `PATH` or, with `host_root`, the host's.
    pub lvm: Lvm,
    /// Whether to look for mounts above a device, which a person may have meant in its place.
    pub names_mounts_above: bool,
    pub(crate) lvm_host: Host,
    pub(crate) group_rules: GroupRules,
    /// Whether the filesystem is mounted only for this call.
    pub(crate) is_offline: bool,
}

impl Options {
    /// A container's own lvm would not share the host's locks.
    pub(super) fn whose_lvm(&self) -> Host {
        self.host_root
            .as_ref()
            .map_or(self.lvm_host, |_| Host::Node)
    }
}

/// What `lvm` may be run for. It runs only for a volume that has a logical volume in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lvm {
    /// Nothing. The devices beneath a logical volume are shown, and its group's free space is unknown.
    #[default]
    Off,
    /// To read the group.
    Read,
    /// Also to grow physical volumes, and to extend the logical volume to the size wanted.
    Grow,
}

/// What binds a claim's use of a volume group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GroupRules {
    /// The group must have it.
    pub tag: Option<&'static str>,
    /// What to leave free; a share is of the whole group.
    pub reserve: Option<Amount>,
    /// Without this, the engine only says how far it could extend the volume.
    pub may_extend: bool,
}

impl Default for GroupRules {
    fn default() -> Self {
        Self {
            tag: None,
            reserve: None,
            may_extend: true,
        }
    }
}
