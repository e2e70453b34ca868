//! A zoned XFS whose realtime section follows its data section on one device. The kernel refuses to
//! grow the data section, and volgrow grows no other.

use std::io;
use std::num::NonZeroU64;

use crate::model::{Bytes, LayerKind, Reason};
use crate::stack::node::{LayerOps, Node, round_down};
use crate::sys::fs::{XfsGeometry, XfsZones};
use crate::sys::malformed;

struct Zoned {
    start: Bytes,
    zone: NonZeroU64,
}

impl LayerOps for Zoned {
    fn fit(&self, room: Bytes) -> Bytes {
        let zones = round_down(room.saturating_sub(self.start), self.zone);
        self.start.saturating_add(zones)
    }
}

pub(super) fn describe(name: &str, geometry: &XfsGeometry, zones: XfsZones) -> io::Result<Node> {
    let bytes = |blocks: u64| Bytes(blocks.saturating_mul(geometry.block_size.into()));
    let zoned = Zoned {
        start: bytes(zones.start),
        zone: NonZeroU64::new(bytes(zones.zone_blocks.into()).0)
            .ok_or_else(|| malformed("zone size"))?,
    };
    let size = zoned.start.saturating_add(bytes(geometry.realtime_blocks));
    let mut node = Node::new(LayerKind::Xfs, name, size, zoned);
    node.block(
        Reason::InternalRealtimeSection,
        "This XFS is zoned, so only its realtime section can grow, and volgrow does not grow that. \
         Run `xfs_growfs -r` on its mount point.",
    );
    Ok(node)
}
