//! A logical volume that lvm has reported. It is extended by lvm, never through its table.

use std::io;

use super::extension::Extension;
use super::permit::Permit;
use crate::model::{Bytes, Finding, Reason};
use crate::stack::node::{LayerOps, shell_word, total};
use crate::stack::options::GroupRules;
use crate::sys::Device;
use crate::sys::lvm::{Allocation, PhysicalVolume};

pub(super) struct Logical {
    pub(super) device: Device,
    /// As a message gives it.
    pub(super) path: String,
    /// As the kernel has it.
    pub(super) size: Bytes,
    pub(super) extension: Extension,
    pub(super) refusal: Option<Finding>,
    pub(super) rules: GroupRules,
    /// The physical volumes on the group's disks that are in no group.
    pub(super) unassigned: Vec<PhysicalVolume>,
    /// `None` unless it may grow.
    pub(super) permit: Option<Permit>,
}

impl Logical {
    fn target(&self, wanted: Option<Bytes>) -> Option<Bytes> {
        let wanted = wanted.filter(|&wanted| wanted > self.size && self.rules.may_extend)?;
        self.extension.size_for(wanted)
    }

    /// What each physical volume gains by growing to these sizes.
    fn gains(&self, members: &[Bytes]) -> Vec<Bytes> {
        let reported = self.extension.group.physical_volumes.iter();
        let gain = |(size, member): (&Bytes, &PhysicalVolume)| size.saturating_sub(member.size);
        // A missing member has no size to pair it with, and then nothing grows anyway.
        match members.len() == reported.len() {
            true => members.iter().zip(reported).map(gain).collect(),
            false => Vec::new(),
        }
    }

    /// Names a physical volume that the group could be given.
    fn unassigned_space(&self) -> Option<String> {
        let PhysicalVolume { path, size, .. } = self.unassigned.first()?;
        Some(format!(
            "The physical volume {path} on the same disk has {size}, and is in no group. If it is \
             meant for this one, run `vgextend {} {}` on its host.",
            shell_word(&self.extension.group.name),
            shell_word(path)
        ))
    }

    /// Says so if the allocation policy keeps free space from the volume.
    fn policy_limit(&self, gains: &[Bytes]) -> Option<String> {
        let allows = match self.extension.volume.allocation {
            Allocation::Contiguous => "contiguous, takes only the space directly after it",
            Allocation::Cling => "cling, takes only space on the same physical volumes",
            Allocation::Normal => return None,
        };
        let mut normal = self.extension.clone();
        normal.volume.allocation = Allocation::Normal;
        let largest = |it: &Extension| it.largest_size(gains, self.rules.reserve);
        (largest(&normal) > largest(&self.extension)).then(|| {
            format!(
                "Its allocation policy, {allows}. To lift that, run `lvchange --alloc normal {}` on its host.",
                shell_word(&self.extension.name())
            )
        })
    }

    /// Who has the free space, and how much.
    fn supply(&self) -> String {
        let Extension { group, .. } = &self.extension;
        match self
            .extension
            .thin_pool()
            .zip(self.extension.thin_pool_free())
        {
            Some((pool, free)) => format!("The thin pool {} has {free} unpromised", pool.name),
            None => format!(
                "The group {} has {} free",
                group.name,
                self.extension.group_free()
            ),
        }
    }
}

impl LayerOps for Logical {
    fn combine(&self, members: &[Bytes]) -> Option<Bytes> {
        Some((self.extension).largest_size(&self.gains(members), self.rules.reserve))
    }

    fn fit(&self, room: Bytes) -> Bytes {
        self.permit
            .as_ref()
            .map_or(Bytes::ZERO, |_| self.possible(room))
    }

    fn possible(&self, room: Bytes) -> Bytes {
        self.refusal.as_ref().map_or(room, |_| Bytes::ZERO)
    }

    /// All or nothing, so that a mistyped size does not empty the group.
    fn take(&self, available: Bytes, wanted: Option<Bytes>) -> Bytes {
        (self.target(wanted).filter(|&target| target <= available)).unwrap_or_default()
    }

    fn largest_within(&self, limit: Bytes) -> Bytes {
        self.extension.size_within(limit).max(self.size)
    }

    fn needs_room(&self, grows: bool, present: Bytes, wanted: Option<Bytes>) -> bool {
        let is_short = self.target(wanted).is_some_and(|target| target > present);
        wanted.is_none() || (grows && is_short)
    }

    fn describe_room(&self, possible: Bytes, wanted: Option<Bytes>) -> Option<Finding> {
        let (name, supply) = (self.extension.name(), self.supply());
        let at_hand = self.extension.largest_size(&[], self.rules.reserve);
        let message = match wanted {
            Some(wanted) if wanted <= at_hand => {
                format!("{supply}, enough for {}.", lvextend(&name, wanted))
            }
            _ if possible <= at_hand => {
                format!("{supply}, so lvextend could grow {name} to {possible}.")
            }
            _ => format!("{supply} now; lvextend could then grow {name} to {possible}."),
        };
        Some(Finding::new(Reason::LogicalVolumeTooSmall, message))
    }

    fn describe_limit(&self, room: Bytes) -> Option<Finding> {
        let refusal = self.refusal.as_ref().filter(|_| room > self.size)?;
        let message = format!("{}. {}", self.supply(), refusal.message);
        Some(Finding::new(refusal.reason, message))
    }

    fn describe_members(&self, members: &[Bytes]) -> Option<Finding> {
        let (extension, supply) = (&self.extension, self.supply());
        let gain = total(members.iter().copied()).saturating_sub(extension.group_size());
        let (free, stripes) = (extension.group_free(), extension.volume.stripes);
        if let Some(cause) = self
            .policy_limit(&self.gains(members))
            .or_else(|| self.unassigned_space())
        {
            return Some(Finding::new(
                Reason::VolumeGroupFull,
                format!("{supply}. {cause}"),
            ));
        }
        if free.saturating_add(gain) == Bytes::ZERO {
            return None;
        }
        let on_disks = match gain {
            Bytes::ZERO => String::new(),
            _ => format!(
                " Its disks have {gain} more, which `volgrow grow {} --grow-partition --grow-lvm` adds to it.",
                shell_word(&self.path)
            ),
        };
        if extension.thin_pool().is_some() {
            let message = format!(
                "{supply}, and its group {free} free.{on_disks} Extend the pool with lvextend."
            );
            return Some(Finding::new(Reason::ThinPoolFull, message));
        }
        let is_reserved = extension.largest_size(&self.gains(members), None) > self.size;
        let why = match self.rules.reserve.filter(|_| is_reserved) {
            Some(reserve) => format!("It keeps {reserve} in reserve."),
            None if stripes > 1 => format!(
                "Each of the {stripes} stripes needs space on a physical volume of its own."
            ),
            None => "No physical volume with space is allocatable; see pvchange.".into(),
        };
        let message = format!("{supply}.{on_disks} {why}");
        Some(Finding::new(Reason::VolumeGroupFull, message))
    }

    fn too_small(&self, size: Bytes, wanted: Bytes) -> Option<Finding> {
        let stripes = self.extension.volume.stripes;
        let (reason, cause) = if let Some(refusal) = &self.refusal {
            (refusal.reason, refusal.message.clone())
        } else if self.extension.thin_pool().is_some() {
            let remedy = "and volgrow never overcommits one. Extend the pool with lvextend";
            (
                Reason::ThinPoolFull,
                format!("{}, {remedy}.", self.supply()),
            )
        } else {
            let reserve = self
                .rules
                .reserve
                .map(|it| format!(", and keeps {it} in reserve"));
            let remedy = self.policy_limit(&[]).or_else(|| self.unassigned_space());
            let remedy = remedy.unwrap_or_else(|| match stripes {
                1 => "Enlarge one of its disks, or add one with vgextend.".into(),
                _ => format!("Enlarge {stripes} of its disks, one for each stripe."),
            });
            let cause = format!("{}{}. {remedy}", self.supply(), reserve.unwrap_or_default());
            (Reason::VolumeGroupFull, cause)
        };
        Some(Finding::new(
            self.permit
                .as_ref()
                .map_or(Reason::LogicalVolumeTooSmall, |_| reason),
            format!("The logical volume has {size}, and {wanted} is wanted. {cause}"),
        ))
    }

    /// Whoever extended it may have ended before the flush.
    fn flush(&self) -> io::Result<()> {
        (self.permit.as_ref()).map_or(Ok(()), |permit| permit.flush(&self.extension.group))
    }

    fn after_growth(&self) -> io::Result<()> {
        (self.permit.as_ref()).map_or(Ok(()), |permit| permit.back_up(&self.extension.group))
    }

    fn grow(&self, to: Bytes) -> io::Result<()> {
        let permit = self.permit.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let still_holds = |now: &Extension| {
            (self.device.size()).is_ok_and(|size| now.volume_refusal(size).is_none())
                && to <= now.largest_size(&[], self.rules.reserve)
        };
        permit.change(still_holds, |lock, now| {
            if now.volume.size < to {
                lock.extend(&now.name(), to)
            } else if self.device.size()? < to {
                // An lvextend was killed between the metadata and the kernel.
                lock.refresh(&now.name())
            } else {
                Ok(())
            }
        })
    }
}

/// The command, as a message quotes it.
pub(super) fn lvextend(name: &str, wanted: Bytes) -> String {
    let mebibytes = wanted.0.div_ceil(1 << 20);
    format!("`lvextend --size {mebibytes}m {}`", shell_word(name))
}
