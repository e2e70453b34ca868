//! A device of no known kind. It is the base, at the size that the kernel has. Discovery goes on
//! beneath it only to say where space is unused.

use super::context::Context;
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::node::{Fixed, LayerOps, Node, total};
use crate::sys::Device;

struct Mapping {
    name: String,
    lower: String,
    /// By this device, and all others that are built on the same one.
    taken: Bytes,
}

impl LayerOps for Mapping {
    fn fit(&self, _: Bytes) -> Bytes {
        Bytes::ZERO
    }

    fn describe_limit(&self, room: Bytes) -> Option<Finding> {
        let Self { name, lower, taken } = self;
        // Its metadata is of unknown size.
        let slack = Bytes(taken.0 / 32).saturating_add(Bytes::mib(8));
        let unused = Some(room.saturating_sub(*taken)).filter(|&unused| unused > slack)?;
        let message = format!(
            "{lower} has room for about {unused} more, and volgrow cannot grow {name}, which lies \
             on it. Grow that with the tool that made it."
        );
        Some(Finding::new(Reason::UnsupportedLayer, message))
    }
}

pub(super) fn describe(device: &Device, size: Bytes, context: Context) -> Node {
    let name = &device.name;
    let Ok([lower]) = <[Device; 1]>::try_from(device.lower().unwrap_or_default()) else {
        return Node::new(LayerKind::Disk, name, size, Fixed);
    };
    let holders = lower.holders().unwrap_or_default();
    let ops = Mapping {
        name: name.clone(),
        lower: lower.name.clone(),
        taken: total(holders.iter().filter_map(|it| it.size().ok())).max(size),
    };
    Node {
        shares_below: true,
        has_members: true,
        ..Node::new(LayerKind::Disk, name, size, ops).over(context.discover_member(&lower))
    }
}
