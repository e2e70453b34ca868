//! The caller's input to the engine.

use std::path::PathBuf;

use crate::model::Bytes;

/// What is wanted, and what is allowed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The size that the volume's base should have, comparable with a PV's capacity. A partition
    /// grows only this far; a filesystem always fills its base.
    pub wanted: Option<Bytes>,
    /// Whether a partition may grow into the free space directly after it.
    pub grow_partition: bool,
    /// Whether to trust that the kernel has the ext4 fixes that its version number lacks.
    pub assume_backports: bool,
    /// Where the host's `/` is visible, for loop devices' files and multipathd's socket.
    pub host_root: Option<PathBuf>,
}
