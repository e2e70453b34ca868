//! The engine: discover a volume's layers, plan, apply bottom up, and measure.
//!
//! It is synchronous, calls the kernel directly, and keeps no descriptor between calls.
//!
//! ```no_run
//! use volgrow::model::Verdict;
//! use volgrow::stack::{self, Options, Volume};
//!
//! let volume = Volume::at("/data".as_ref())?;
//! if stack::check(&volume, &Options::default()).verdict == Verdict::Grow {
//!     println!("{}", stack::grow(&volume, &Options::default()).after.message);
//! }
//! # Ok::<(), stack::Error>(())
//! ```

mod apply;
mod assess;
pub(crate) mod block;
mod error;
pub(crate) mod fs;
mod node;
mod offline;
mod plan;
mod volume;

use std::path::PathBuf;

pub use apply::grow;
pub use error::Error;
pub use offline::{check_offline, grow_offline};
pub use volume::{Volume, usage};

use crate::model::{Assessment, Bytes};
pub use crate::sys::{Mount, MountTable};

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

/// Measures a volume and says what [`grow`] would do. It changes nothing, not even by a rescan,
/// and opens nothing for writing.
pub fn check(volume: &Volume, options: &Options) -> Assessment {
    match volume.discover(options) {
        Ok(stack) => assess::assess(&plan::Plan::new(&stack, options.wanted)),
        Err(error) => assess::unknown(volume, &error),
    }
}
