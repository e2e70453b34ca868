//! LVM logical volumes. LVM's metadata and locks live in its own tools, so one is always the base.

use super::context::Context;
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::Error;
use crate::stack::node::{Driver, Node, shell_word};
use crate::sys::Device;

/// `group/volume`
struct LogicalVolume(String);

impl Driver for LogicalVolume {
    fn too_small(&self, size: Bytes, wanted: Bytes) -> Option<Finding> {
        let message = format!(
            "The logical volume has {size}, and {wanted} is wanted. Run `lvextend --size {}m {}` \
             on its host.",
            wanted.0.div_ceil(1 << 20),
            shell_word(&self.0)
        );
        Some(Finding::new(Reason::LogicalVolumeTooSmall, message))
    }
}

pub(super) fn probe(device: &Device, size: Bytes, _: Context) -> Result<Option<Node>, Error> {
    Ok(device.dm_uuid().starts_with("LVM-").then(|| {
        let name = lvm_name(&device.name);
        Node::new(LayerKind::Lvm, &name, size, LogicalVolume(name.clone()))
    }))
}

/// LVM joins the two names with a hyphen, and doubles the hyphens within them.
fn lvm_name(mapping: &str) -> String {
    let pieces: Vec<_> = mapping
        .split("--")
        .map(|piece| piece.replace('-', "/"))
        .collect();
    pieces.join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hyphens_are_undoubled() {
        assert_eq!(lvm_name("vg-lv"), "vg/lv");
        assert_eq!(lvm_name("my--vg-pvc--1----a"), "my-vg/pvc-1--a");
        assert_eq!(lvm_name("vg---lv"), "vg-/lv");
    }
}
