//! LVM. A logical volume is always the base. Beneath it lies a pool that it shares with others.

mod extension;
mod logical;
mod permit;
mod physical;

use self::extension::Extension;
use self::logical::{Logical, lvextend};
use self::permit::Permit;
use super::context::Context;
use super::{guards, multipath};
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::node::{LayerOps, Node, Remedy, total};
use crate::stack::{Error, Lvm, Options};
use crate::sys::Device;
use crate::sys::host::Capability;
use crate::sys::lvm::{PhysicalVolume, Report};

/// `LVM-` and the group's UUID.
const GROUP_PREFIX_LENGTH: usize = 36;

pub(in crate::stack) fn is_logical_volume(device: &Device) -> bool {
    device.dm_uuid().starts_with("LVM-")
}

pub(super) fn probe(device: &Device, size: Bytes, context: Context) -> Result<Option<Node>, Error> {
    if !is_logical_volume(device) {
        return Ok(None);
    }
    // The permission is for this volume's group, not for one that a physical volume lies in.
    let options = &Options {
        lvm: context.options.lvm.min(Lvm::Read),
        ..context.options.clone()
    };
    let beneath = Context { options, ..context };
    let mut node = match look_up(device, context) {
        Ok((extension, report)) => reported(
            device,
            size,
            extension,
            &report.unassigned,
            context.options,
            beneath,
        ),
        Err(why) => unreported(device, size, &why, context.options, beneath),
    };
    (node.shares_below, node.has_members) = (true, true);
    node.remedy = Some(Remedy::Flag("--grow-lvm"));
    if context.options.lvm == Lvm::Grow {
        node.blockers.extend(guards::suspension(device));
        node = node.needing(Capability::Admin);
    }
    Ok(Some(node))
}

/// The error completes "The free space is unknown:".
fn look_up<'a>(device: &Device, context: Context<'a>) -> Result<(Extension, &'a Report), String> {
    if context.options.lvm == Lvm::Off {
        return Err("running lvm is not allowed".into());
    }
    let report = context.queries.lvm_report(context.options.whose_lvm())?;
    Extension::of(&report.groups, device)
        .map(|extension| (extension, report))
        .ok_or_else(|| "lvm does not list the volume; check its filter and its devices file".into())
}

fn reported(
    device: &Device,
    size: Bytes,
    mut extension: Extension,
    unassigned: &[PhysicalVolume],
    options: &Options,
    beneath: Context,
) -> Node {
    let in_use = physical_devices(device);
    let members = &mut extension.group.physical_volumes;
    let devices: Vec<_> = (members.iter())
        .map(|member| device.sibling(member.device?).ok())
        .collect();
    // lvm may have picked a clone, or one path of a multipath map, in place of what the kernel uses.
    let is_listed = |used: &Device| members.iter().any(|it| it.device == Some(used.number));
    let lists_all = in_use.iter().all(is_listed);
    for (member, found) in members.iter_mut().zip(&devices) {
        member.device = found.as_ref().map(|found| found.number);
        let is_used = in_use.iter().any(|used| Some(used.number) == member.device);
        member.is_duplicated |=
            found.as_ref().is_some_and(multipath::is_path) || !(lists_all || is_used);
    }

    let permit = (options.lvm == Lvm::Grow).then(|| Permit {
        host: options.whose_lvm(),
        group_uuid: extension.group.uuid.clone(),
        volume: device.clone(),
        tag: options.group_rules.tag,
    });
    let group_refusal = extension.group_refusal(options.group_rules.tag);
    let for_members = permit.as_ref().filter(|_| group_refusal.is_none());
    let mut pool = physical::group(&extension, &devices, for_members, beneath);
    if let Some(thin_pool) = extension.thin_pool() {
        let name = format!("{}/{}", extension.group.name, thin_pool.name);
        pool = Node {
            shares_below: true,
            has_members: true,
            free: extension.thin_pool_free(),
            ..Node::new(LayerKind::ThinPool, &name, thin_pool.size, ThinPool).over(pool)
        };
    }

    let (name, refusal) = (
        extension.name(),
        group_refusal.or_else(|| extension.volume_refusal(size)),
    );
    let blockers = Vec::from_iter(refusal.clone().filter(|_| permit.is_some()));
    let ops = Logical {
        device: device.clone(),
        path: device.path_for_people(),
        size,
        extension,
        refusal,
        rules: options.group_rules,
        unassigned: on_the_same_disks(unassigned, &devices),
        permit,
    };
    Node {
        blockers,
        ..Node::new(LayerKind::Lvm, &name, size, ops).over(pool)
    }
}

/// Those on the disks of the group's members were probably made for it, from a disk's new space.
fn on_the_same_disks(
    unassigned: &[PhysicalVolume],
    members: &[Option<Device>],
) -> Vec<PhysicalVolume> {
    let disk_of = |partition: &Device| match partition.has("partition") {
        true => Some(partition.disk().ok()?.number),
        false => Some(partition.lower().ok()?.first()?.number),
    };
    let shares_a_disk = |spare: &&PhysicalVolume| {
        members.iter().flatten().any(|member| {
            let disk = spare
                .device
                .and_then(|number| disk_of(&member.sibling(number).ok()?));
            disk.is_some() && disk == disk_of(member)
        })
    };
    unassigned.iter().filter(shares_a_disk).cloned().collect()
}

/// It is never grown.
struct ThinPool;

impl LayerOps for ThinPool {
    fn fit(&self, _: Bytes) -> Bytes {
        Bytes::ZERO
    }

    /// The volume above it has decided that.
    fn needs_room(&self, _: bool, _: Bytes, _: Option<Bytes>) -> bool {
        true
    }
}

/// A volume that only sysfs shows.
struct Unreported {
    name: String,
    size: Bytes,
    group_size: Bytes,
    unknown: Finding,
}

impl LayerOps for Unreported {
    fn combine(&self, members: &[Bytes]) -> Option<Bytes> {
        let gain = total(members.iter().copied()).saturating_sub(self.group_size);
        Some(self.size.saturating_add(gain))
    }

    fn fit(&self, _: Bytes) -> Bytes {
        Bytes::ZERO
    }

    fn possible(&self, room: Bytes) -> Bytes {
        room
    }

    fn describe_room(&self, possible: Bytes, _: Option<Bytes>) -> Option<Finding> {
        let (name, unknown) = (&self.name, &self.unknown.message);
        let message = format!("lvextend could then grow {name} to about {possible}. {unknown}");
        Some(Finding::new(Reason::LogicalVolumeTooSmall, message))
    }

    fn describe_limit(&self, _: Bytes) -> Option<Finding> {
        Some(self.unknown.clone())
    }

    fn too_small(&self, size: Bytes, wanted: Bytes) -> Option<Finding> {
        let message = format!(
            "The logical volume has {size}, and {wanted} is wanted. Run {} on its host, after \
             pvresize if a disk was enlarged for it. {}",
            lvextend(&self.name, wanted),
            self.unknown.message
        );
        Some(Finding::new(Reason::LogicalVolumeTooSmall, message))
    }
}

fn unreported(
    device: &Device,
    size: Bytes,
    why: &str,
    options: &Options,
    beneath: Context,
) -> Node {
    let name = lvm_name(&device.name);
    let group_name = name.split('/').next().unwrap_or_default();
    let group = physical::unreported_group(group_name, &physical_devices(device), beneath);
    let message = format!("The free space of the group {group_name} is unknown: {why}.");
    let unknown = Finding::new(Reason::LvmUnavailable, message);
    let blockers = Vec::from_iter((options.lvm == Lvm::Grow).then(|| unknown.clone()));
    let ops = Unreported {
        name: name.clone(),
        size,
        group_size: group.size,
        unknown,
    };
    Node {
        blockers,
        ..Node::new(LayerKind::Lvm, &name, size, ops).over(group)
    }
}

/// The devices that hold a volume's extents, beneath the group's own hidden volumes.
fn physical_devices(device: &Device) -> Vec<Device> {
    let group_of = |device: &Device| {
        device
            .dm_uuid()
            .get(..GROUP_PREFIX_LENGTH)
            .map(String::from)
    };
    let mut found = Vec::new();
    for lower in device.lower().unwrap_or_default() {
        match group_of(&lower) == group_of(device) {
            true => found.extend(physical_devices(&lower)),
            false => found.push(lower),
        }
    }
    found.sort_by_key(|device| device.number);
    found.dedup_by_key(|device| device.number);
    found
}

/// LVM joins the two names with a hyphen, and doubles the hyphens within them.
pub(crate) fn lvm_name(mapping: &str) -> String {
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
