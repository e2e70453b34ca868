//! XFS. Only the data section grows; the log and a realtime section keep their size.

mod secondaries;
mod zoned;

use std::fs::File;
use std::io;
use std::num::NonZeroU64;

use super::filesystem::{Filesystem, Member, device_of};
use crate::model::{Bytes, Finding, LayerKind, Reason, many_allocation_groups};
use crate::stack::error::Measuring;
use crate::stack::node::{LayerOps, Node, display_path};
use crate::stack::{Error, Mount, Options, block};
use crate::sys::host::Capability;
use crate::sys::{self, Device, malformed};

pub(super) const XFS: Filesystem = Filesystem {
    name: "xfs",
    kind: LayerKind::Xfs,
    discover,
    check_unmounted: |_, _| Ok(()),
    // A restored snapshot has the UUID of its origin, which may be mounted.
    mount_options: "nouuid",
    inspection_options: "nouuid,norecovery",
};

/// The kernel drops a last allocation group with fewer blocks.
const MIN_GROUP_BLOCKS: u64 = 64;
/// xfs_repair reads this much at the start of each group, and gives up if the device ends sooner.
const MIN_REPAIRABLE_GROUP: Bytes = Bytes(128 << 10);

struct Xfs {
    file: File,
    device: Device,
    blocks: u64,
    block_size: NonZeroU64,
    group_blocks: NonZeroU64,
}

fn discover(file: File, mount: &Mount, _: &Options) -> Result<Vec<Member>, Error> {
    let device = device_of(mount)?;
    let node = measure(file, &device, &display_path(&mount.mount_point));
    Ok(vec![(
        node.or_fail_to("measure XFS on", &device.name)?,
        device,
    )])
}

fn measure(file: File, device: &Device, name: &str) -> io::Result<Node> {
    let geometry = sys::fs::xfs_geometry(&file)?;
    if let Some(zones) = sys::fs::xfs_internal_zones(&file, &geometry)? {
        return zoned::describe(name, &geometry, zones);
    }
    let nonzero = |value: u32| NonZeroU64::new(value.into()).ok_or_else(|| malformed("geometry"));
    let xfs = Xfs {
        file,
        device: device.clone(),
        blocks: geometry.data_blocks,
        block_size: nonzero(geometry.block_size)?,
        group_blocks: nonzero(geometry.group_blocks)?,
    };
    let size = xfs.bytes(geometry.data_blocks);
    Ok(Node::new(XFS.kind, name, size, xfs).needing(Capability::Admin))
}

impl Xfs {
    fn bytes(&self, blocks: u64) -> Bytes {
        Bytes(blocks.saturating_mul(self.block_size.get()))
    }

    fn groups(&self, size: Bytes) -> u64 {
        (size.0 / self.block_size).div_ceil(self.group_blocks.get())
    }
}

impl LayerOps for Xfs {
    fn fit(&self, room: Bytes) -> Bytes {
        let blocks = room.0 / self.block_size;
        let tail = blocks % self.group_blocks;
        if tail < MIN_GROUP_BLOCKS || self.bytes(tail) < MIN_REPAIRABLE_GROUP {
            self.bytes(blocks.saturating_sub(tail))
        } else {
            self.bytes(blocks)
        }
    }

    fn allocation_group(&self) -> Option<Bytes> {
        Some(self.bytes(self.group_blocks.get()))
    }

    fn warning(&self, size: Bytes) -> Option<Finding> {
        many_allocation_groups(size, self.allocation_group()?)
    }

    fn unfinished_growth(&self) -> Option<Finding> {
        // The disk has just answered, so only a suspension would hold a read.
        if block::is_suspended_at_any_depth(&self.device) {
            return None;
        }
        let (size, group) = (self.bytes(self.blocks), self.bytes(self.group_blocks.get()));
        // Measuring XFS needs no right to its device, so a failure here is no fault.
        let stale = secondaries::are_stale(&self.device, self.blocks, self.groups(size), group);
        stale.unwrap_or(false).then(|| {
            let message = format!(
                "The growth to {size} was interrupted: some copies of the superblock have an \
                 earlier size, to which xfs_repair could cut the filesystem back. `volgrow grow` \
                 rewrites them."
            );
            Finding::new(Reason::GrowthInterrupted, message)
        })
    }

    fn grow(&self, to: Bytes) -> io::Result<()> {
        let blocks = to.0 / self.block_size;
        // The call shrinks if asked, and someone else may have grown it since it was measured.
        // A frozen filesystem would hold the call, and its outdated size, for any length of time.
        sys::fs::wait_for_thaw(&self.file);
        let present = sys::fs::xfs_geometry(&self.file)?;
        if present.data_blocks > self.blocks && present.data_blocks >= blocks {
            return Ok(());
        }
        // With the present size, it only rewrites the secondary superblocks.
        sys::fs::xfs_resize(&self.file, &present, blocks)
    }
}
