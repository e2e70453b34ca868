//! A volume group, and the physical volumes in it.

use std::io;
use std::num::NonZeroU64;

use super::extension::Extension;
use super::permit::Permit;
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::block::context::Context;
use crate::stack::block::guards;
use crate::stack::node::{LayerOps, Node, Remedy, round_down, total};
use crate::sys::Device;
use crate::sys::lvm::PhysicalVolume;

const DEFAULT_EXTENT: NonZeroU64 = NonZeroU64::new(4 << 20).unwrap();
/// LVM aligns a metadata area at the device's end to this.
const ALIGNMENT: Bytes = Bytes::mib(1);

struct Group;

impl LayerOps for Group {
    fn combine(&self, members: &[Bytes]) -> Option<Bytes> {
        Some(total(members.iter().copied()))
    }
}

struct Member {
    device: Device,
    /// What lies outside the extents.
    header: Bytes,
    trailer: Bytes,
    extent: NonZeroU64,
    /// `None` unless it may grow.
    resize: Option<Resize>,
}

struct Resize {
    permit: Permit,
    path: String,
}

impl LayerOps for Member {
    fn fit(&self, room: Bytes) -> Bytes {
        (self.resize.as_ref()).map_or(Bytes::ZERO, |_| self.possible(room))
    }

    fn possible(&self, room: Bytes) -> Bytes {
        let usable = room
            .saturating_sub(self.header)
            .saturating_sub(self.trailer);
        round_down(usable, self.extent)
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        size.saturating_add(self.header)
    }

    fn needs_room(&self, _: bool, _: Bytes, _: Option<Bytes>) -> bool {
        self.resize.is_some()
    }

    fn describe_room(&self, possible: Bytes, _: Option<Bytes>) -> Option<Finding> {
        let name = &self.device.name;
        let message = format!("pvresize could grow the physical volume {name} to {possible}.");
        Some(Finding::new(Reason::PhysicalVolumeTooSmall, message))
    }

    fn grow(&self, to: Bytes) -> io::Result<()> {
        let resize = self.resize.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let is_this =
            |it: &PhysicalVolume| it.path == resize.path && it.device == Some(self.device.number);
        let still_holds = |now: &Extension| now.group.physical_volumes.iter().any(is_this);
        resize.permit.change(still_holds, |lock, _| {
            guards::ensure_capacity(self.possible(self.device.size()?), to)?;
            lock.resize_physical_volume(&resize.path)
        })
    }
}

/// The group as lvm reported it. `permit` is given if its physical volumes may grow.
pub(super) fn group(
    extension: &Extension,
    devices: &[Option<Device>],
    permit: Option<&Permit>,
    context: Context,
) -> Node {
    let group = &extension.group;
    let member = |(reported, device): (&PhysicalVolume, &Option<Device>)| {
        let device = device.as_ref()?;
        let header = reported.first_extent_at;
        let ops = Member {
            device: device.clone(),
            header,
            trailer: match reported.has_metadata_at_end {
                true => header.saturating_add(ALIGNMENT),
                false => Bytes::ZERO,
            },
            extent: group.extent,
            resize: permit.map(|permit| Resize {
                permit: permit.clone(),
                path: reported.path.clone(),
            }),
        };
        Some(member_node(
            reported.size,
            ops,
            context.discover_member(device),
        ))
    };
    let members = group
        .physical_volumes
        .iter()
        .zip(devices)
        .filter_map(member);
    Node {
        free: Some(extension.group_free()),
        ..group_node(&group.name, members.collect())
    }
}

/// The group as far as sysfs shows it. Each physical volume is taken to fill its device as the
/// kernel has it, so only the space beyond that is known to be unused.
pub(super) fn unreported_group(name: &str, devices: &[Device], context: Context) -> Node {
    let member = |device: &Device| {
        let lower = context.discover_member(device);
        let ops = Member {
            device: device.clone(),
            header: Bytes::ZERO,
            trailer: Bytes::ZERO,
            extent: DEFAULT_EXTENT,
            resize: None,
        };
        Node {
            is_size_known: false,
            ..member_node(ops.possible(lower.size), ops, lower)
        }
    };
    Node {
        is_size_known: false,
        ..group_node(name, devices.iter().map(member).collect())
    }
}

fn member_node(size: Bytes, ops: Member, lower: Node) -> Node {
    let name = ops.device.name.clone();
    Node {
        shares_below: true,
        remedy: Some(Remedy::Flag("--grow-lvm")),
        ..Node::new(LayerKind::PhysicalVolume, &name, size, ops).over(lower)
    }
}

fn group_node(name: &str, members: Vec<Node>) -> Node {
    let size = total(members.iter().map(|member| member.size));
    Node {
        below: members,
        has_members: true,
        ..Node::new(LayerKind::VolumeGroup, name, size, Group)
    }
}
