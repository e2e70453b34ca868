//! ZFS volumes. Only `zfs` grows one, and the kernel then follows by itself.

use super::context::Context;
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::Error;
use crate::stack::node::{LayerOps, Node};
use crate::sys::Device;

struct Zvol(String);

impl LayerOps for Zvol {
    fn too_small(&self, size: Bytes, wanted: Bytes) -> Option<Finding> {
        let message = format!(
            "The zvol {} has {size}, and {wanted} is wanted. Find its name under /dev/zvol on its \
             host, and raise its volsize with `zfs set`.",
            self.0
        );
        Some(Finding::new(Reason::DeviceTooSmall, message))
    }
}

/// Its major number is a module's parameter, so only its name tells.
pub(super) fn probe(device: &Device, size: Bytes, _: Context) -> Result<Option<Node>, Error> {
    let name = &device.name;
    let is_zvol = name
        .strip_prefix("zd")
        .is_some_and(|minor| minor.parse::<u32>().is_ok());
    let node = || Node::new(LayerKind::Zvol, name, size, Zvol(name.clone()));
    Ok((is_zvol && !device.has("dm")).then(node))
}
