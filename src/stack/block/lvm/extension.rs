//! How far a logical volume can be extended, and when it must not be. Pure.

use std::num::NonZeroU64;

use crate::model::{Amount, Bytes, Finding, Reason};
use crate::stack::node::{round_down, total};
use crate::sys::Device;
use crate::sys::lvm::{Allocation, Extents, LogicalVolume, PhysicalVolume, VolumeGroup};

/// A full thin pool stops every volume in it.
const FULLEST_THIN_POOL: f64 = 80.0;

/// One logical volume, and its group as lvm reported it.
#[derive(Clone, Debug)]
pub(super) struct Extension {
    pub(super) group: VolumeGroup,
    pub(super) volume: LogicalVolume,
    /// Whether another group has the same name. lvm's commands take only names.
    pub(super) is_name_ambiguous: bool,
}

impl Extension {
    /// The volume that lvm reports as active on this very device.
    pub(super) fn of(groups: &[VolumeGroup], device: &Device) -> Option<Self> {
        Self::find(groups, &device.dm_uuid()).filter(|it| it.volume.device == Some(device.number))
    }

    /// Finds a volume by the UUIDs in its device-mapper UUID, since names repeat between cloned disks.
    fn find(groups: &[VolumeGroup], dm_uuid: &str) -> Option<Self> {
        let uuids = dm_uuid.strip_prefix("LVM-")?;
        groups.iter().find_map(|group| {
            let own = uuids.strip_prefix(&group.uuid)?;
            let volume = group.logical_volumes.iter().find(|it| it.uuid == own)?;
            Some(Self {
                group: group.clone(),
                volume: volume.clone(),
                is_name_ambiguous: groups.iter().filter(|it| it.name == group.name).count() > 1,
            })
        })
    }

    /// As lvm's commands take it.
    pub(super) fn name(&self) -> String {
        format!("{}/{}", self.group.name, self.volume.name)
    }

    pub(super) fn thin_pool(&self) -> Option<&LogicalVolume> {
        let mut volumes = self.group.logical_volumes.iter();
        volumes.find(|it| it.uuid == self.volume.pool_uuid && it.segment_type == "thin-pool")
    }

    pub(super) fn group_size(&self) -> Bytes {
        total(self.group.physical_volumes.iter().map(|member| member.size))
    }

    pub(super) fn group_free(&self) -> Bytes {
        total(self.group.physical_volumes.iter().map(|member| member.free))
    }

    /// What the thin pool has not promised to any volume. A snapshot counts in full.
    pub(super) fn thin_pool_free(&self) -> Option<Bytes> {
        let pool = self.thin_pool()?;
        let thin = (self.group.logical_volumes.iter()).filter(|it| it.pool_uuid == pool.uuid);
        Some(pool.size.saturating_sub(total(thin.map(|it| it.size))))
    }

    /// The largest size for the volume, once each physical volume has gained what `gains` has for it.
    pub(super) fn largest_size(&self, gains: &[Bytes], reserve: Option<Amount>) -> Bytes {
        let (size, members) = (self.volume.size, &self.group.physical_volumes);
        if let Some(free) = self.thin_pool_free() {
            return size.saturating_add(round_down(free, self.group.extent));
        }
        let gained = total(gains.iter().copied());
        let whole = self.group_size().saturating_add(gained);
        let kept = reserve.map_or(Bytes::ZERO, |reserve| reserve.of(whole));
        let spare = self
            .group_free()
            .saturating_add(gained)
            .saturating_sub(kept);

        let gains = gains.iter().copied().chain(std::iter::repeat(Bytes::ZERO));
        let usable = members
            .iter()
            .zip(gains)
            .filter(|(it, _)| it.is_allocatable);
        let allocatable = match self.volume.allocation {
            Allocation::Normal => {
                let free = usable.map(|(member, gain)| member.free.saturating_add(gain));
                striped(free.collect(), self.volume.stripes)
            }
            Allocation::Contiguous | Allocation::Cling => {
                let room = |end: &Extents| {
                    let own = usable.clone().find(|(member, _)| member.path == end.path);
                    own.map_or(Bytes::ZERO, |(member, gain)| {
                        self.room_to_continue(end, member, gain)
                    })
                };
                let ends = self.volume.segments.last().into_iter().flatten();
                let each = ends.map(room).min().unwrap_or_default();
                Bytes(each.0.saturating_mul(self.volume.stripes as u64))
            }
        };
        size.saturating_add(round_down(allocatable.min(spare), self.unit()))
    }

    /// What a stripe can take on the physical volume where it ends.
    fn room_to_continue(&self, end: &Extents, member: &PhysicalVolume, gain: Bytes) -> Bytes {
        if self.volume.allocation == Allocation::Cling {
            return member.free.saturating_add(gain);
        }
        let offset = |extent: u64| Bytes(extent.saturating_mul(self.group.extent.get()));
        let in_use =
            (self.group.logical_volumes.iter()).flat_map(|it| it.segments.iter().flatten());
        let following = in_use.filter(|it| it.path == end.path && it.first > end.last);
        let limit = following.map(|it| offset(it.first)).min();
        (limit.unwrap_or(member.size.saturating_add(gain)))
            .saturating_sub(offset(end.last.saturating_add(1)))
    }

    /// The size that covers `wanted`, in the steps that lvextend takes.
    pub(super) fn size_for(&self, wanted: Bytes) -> Option<Bytes> {
        let missing = wanted.saturating_sub(self.volume.size).0;
        let added = missing.checked_next_multiple_of(self.unit().get())?;
        self.volume.size.checked_add(Bytes(added))
    }

    /// The largest size within `limit`, in the same steps.
    pub(super) fn size_within(&self, limit: Bytes) -> Bytes {
        let added = round_down(limit.saturating_sub(self.volume.size), self.unit());
        limit.min(self.volume.size.saturating_add(added))
    }

    fn unit(&self) -> NonZeroU64 {
        let stripes = NonZeroU64::new(self.volume.stripes as u64).unwrap_or(NonZeroU64::MIN);
        self.group.extent.saturating_mul(stripes)
    }

    /// Why nothing in the group may change. `tag` is one that it must have.
    pub(super) fn group_refusal(&self, tag: Option<&str>) -> Option<Finding> {
        let VolumeGroup {
            name,
            physical_volumes: members,
            ..
        } = &self.group;
        let (reason, message) = if self.group.is_shared {
            (
                Reason::VolumeGroupShared,
                format!(
                    "The volume group {name} is shared with other hosts. Extend the volume with lvm itself, under the group's lock manager."
                ),
            )
        } else if members.iter().any(|member| member.device.is_none()) {
            (
                Reason::PhysicalVolumeMissing,
                format!("A physical volume of the group {name} is missing. Attach it again."),
            )
        } else if let Some(member) = members.iter().find(|member| member.is_duplicated) {
            (
                Reason::PhysicalVolumeDuplicated,
                format!(
                    "Another device has the UUID of the physical volume {}: a clone, or a path to the same disk. Detach it, or exclude it from lvm's devices.",
                    member.path
                ),
            )
        } else if self.is_name_ambiguous {
            (
                Reason::VolumeGroupNameAmbiguous,
                format!(
                    "Several volume groups are called {name}. Rename the others with vgrename, by their UUIDs."
                ),
            )
        } else if self.group.logical_volumes.iter().any(|it| it.role == 'p') {
            (
                Reason::MoveRunning,
                format!("pvmove is moving data in the group {name}. Let it finish."),
            )
        } else {
            let tag = tag.filter(|tag| !self.group.tags.iter().any(|it| it == tag))?;
            (
                Reason::VolumeGroupNotTagged,
                format!(
                    "The volume group {name} lacks the tag that lets claims take its space. To allow that, run `vgchange --addtag {tag} {name}` on its host."
                ),
            )
        };
        Some(Finding::new(reason, message))
    }

    /// Why this volume must keep its size, though others in its group may grow.
    pub(super) fn volume_refusal(&self, in_kernel: Bytes) -> Option<Finding> {
        let (name, kind) = (self.name(), &self.volume.segment_type);
        let (reason, message) = match (self.volume.role, kind.as_str(), self.thin_pool()) {
            ('o' | 'O', ..) => (
                Reason::SnapshotOrigin,
                format!(
                    "{name} has a snapshot, and LVM cannot extend it while it is in use. Remove the snapshot."
                ),
            ),
            // lvextend would allocate the difference afresh, and map the data there away.
            ('-' | 'V', ..) if self.volume.size < in_kernel => (
                Reason::DeviceShrank,
                format!(
                    "{name} spans {in_kernel}, but LVM's metadata gives it only {}, so data may be lost. Restore the right metadata with vgcfgrestore before anything reloads the volume.",
                    self.volume.size
                ),
            ),
            ('-', "linear" | "striped", _) => return None,
            ('V', "thin", Some(pool)) => {
                let fullness = match pool.percent_used {
                    Some(used) if used <= FULLEST_THIN_POOL => return None,
                    Some(_) => format!("is over {FULLEST_THIN_POOL}% full of data or metadata"),
                    None => "does not say how full it is".into(),
                };
                (
                    Reason::ThinPoolFull,
                    format!(
                        "The thin pool {} {fullness}. Extend the pool with lvextend.",
                        pool.name
                    ),
                )
            }
            (role, ..) => {
                let kind = if matches!(role, 's' | 'S') {
                    "snapshot"
                } else {
                    kind
                };
                (
                    Reason::UnsupportedLogicalVolume,
                    format!(
                        "{name} is a {kind} volume, and volgrow extends only linear, striped and thin ones. Extend it with lvextend."
                    ),
                )
            }
        };
        Some(Finding::new(reason, message))
    }
}

/// What a volume with this many stripes can take. Each stripe needs a physical volume of its own, and
/// LVM picks those with the most room first.
fn striped(mut free: Vec<Bytes>, stripes: usize) -> Bytes {
    let mut taken = Bytes::ZERO;
    loop {
        free.sort_unstable_by(|a, b| b.cmp(a));
        let chosen = free.get_mut(..stripes).unwrap_or_default();
        let Some(&each) = chosen.last().filter(|&&least| least > Bytes::ZERO) else {
            return taken;
        };
        for member in chosen {
            *member = member.saturating_sub(each);
            taken = taken.saturating_add(each);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{DeviceNumber, Percent};

    /// A volume of 16Mi, on physical volumes of 100Mi with this much free.
    fn volume(stripes: usize, free: &[u32]) -> Extension {
        let member = |&free| PhysicalVolume {
            path: "/dev/a".into(),
            device: Some(DeviceNumber { major: 8, minor: 0 }),
            is_duplicated: false,
            is_allocatable: true,
            size: Bytes::mib(100),
            free: Bytes::mib(free),
            first_extent_at: Bytes::mib(1),
            has_metadata_at_end: false,
        };
        let volume = LogicalVolume {
            uuid: "b".into(),
            name: "data".into(),
            device: None,
            role: '-',
            size: Bytes::mib(16),
            segment_type: "linear".into(),
            stripes,
            allocation: Allocation::Normal,
            segments: Vec::new(),
            pool_uuid: String::new(),
            percent_used: None,
        };
        let group = VolumeGroup {
            uuid: "a".into(),
            name: "vg".into(),
            extent: NonZeroU64::new(4 << 20).unwrap(),
            tags: Vec::new(),
            is_shared: false,
            physical_volumes: free.iter().map(member).collect(),
            logical_volumes: vec![volume],
        };
        Extension::find(&[group], "LVM-ab").unwrap()
    }

    #[test]
    fn the_gain_respects_stripes_extents_and_the_reserve() {
        let tenth = Some(Amount::Share(Percent(10)));
        for (stripes, free, gains, reserve, gain) in [
            (1, &[40, 20][..], &[][..], None, 60),
            (1, &[40, 20], &[], tenth, 40),
            (1, &[40, 20], &[0, 100], tenth, 128),
            (1, &[40, 20], &[], Some(Amount::Size(Bytes::gib(1))), 0),
            (2, &[40, 20], &[], None, 40),
            (2, &[40, 0], &[], None, 0),
            (2, &[40, 20, 20], &[], None, 80),
            (2, &[40, 40], &[], tenth, 56),
            (3, &[40, 40], &[], None, 0),
        ] {
            let gains: Vec<_> = gains.iter().copied().map(Bytes::mib).collect();
            let largest = volume(stripes, free).largest_size(&gains, reserve);
            assert_eq!(largest, Bytes::mib(16 + gain), "{stripes} on {free:?}");
        }
    }

    #[test]
    fn a_size_is_rounded_up_to_an_extent_on_every_stripe() {
        assert_eq!(
            volume(1, &[]).size_for(Bytes::mib(17)),
            Some(Bytes::mib(20))
        );
        assert_eq!(
            volume(3, &[]).size_for(Bytes::mib(17)),
            Some(Bytes::mib(28))
        );
        assert_eq!(volume(1, &[]).size_for(Bytes(u64::MAX)), None);
    }

    #[test]
    fn a_ceiling_is_rounded_down() {
        assert_eq!(volume(3, &[]).size_within(Bytes::mib(39)), Bytes::mib(28));
    }

    #[test]
    fn a_volume_is_found_by_both_uuids_and_never_by_name() {
        let groups = [volume(1, &[]).group];
        for other in ["LVM-cb", "LVM-ac", "LVM-ab-real", "ab"] {
            assert!(Extension::find(&groups, other).is_none(), "{other}");
        }
    }
}
