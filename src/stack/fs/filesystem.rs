//! What each type of filesystem provides.

use std::fs::File;

use crate::model::LayerKind;
use crate::stack::error::Measuring;
use crate::stack::node::Node;
use crate::stack::{Error, Mount, Options};
use crate::sys::Device;
use crate::sys::signature::Signature;

/// A filesystem's share of one device, not yet joined to the layers beneath.
pub(super) type Member = (Node, Device);

/// How one type of filesystem is handled.
pub(in crate::stack) struct Filesystem {
    /// Its name in the mount table, and to libblkid.
    pub(in crate::stack) name: &'static str,
    pub(super) kind: LayerKind,
    /// Measures it through an open file of the verified mount.
    pub(super) discover: fn(File, &Mount, &Options) -> Result<Vec<Member>, Error>,
    /// Refuses an unmounted one that is not safe to mount.
    pub(in crate::stack) check_unmounted: fn(&Device, &Signature) -> Result<(), Error>,
    /// The options for a temporary writable mount.
    pub(in crate::stack) mount_options: &'static str,
    /// The options that keep a read-only mount from writing.
    pub(in crate::stack) inspection_options: &'static str,
}

pub(super) fn device_of(mount: &Mount) -> Result<Device, Error> {
    Device::new(mount.device).or_fail_to("find device", mount.device)
}
