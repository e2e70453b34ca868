//! Looks at the node: its clock, its mounts, its filesystems' usage and the kernel's announcements.

pub(crate) mod clock;
pub(crate) mod measuring;
mod meter;
pub(crate) mod mounts;
pub(crate) mod sampler;
pub(crate) mod uevents;
pub(crate) mod volumes;
