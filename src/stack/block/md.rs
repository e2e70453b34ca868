//! md arrays. Growing one starts a resync, which is the admin's decision, so it is only explained.

use std::io;
use std::num::{NonZeroU64, NonZeroU128};

use super::context::Context;
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::Error;
use crate::stack::node::{LayerOps, Node, Remedy, round_down, shell_word};
use crate::sys::Device;

/// What may lie at a member's end: the superblock and bitmap of metadata 0.90 and 1.0.
const TRAILER: Bytes = Bytes::mib(1);
/// A smaller gain may be only mdadm's rounding.
const LEAST_GAIN: Bytes = Bytes::mib(8);
const MEBIBYTE: NonZeroU64 = NonZeroU64::new(1 << 20).unwrap();

struct Array {
    name: String,
    size: Bytes,
    /// What it uses of each member, and where that starts. `None` for RAID0 and linear arrays.
    component: Option<(NonZeroU64, Bytes)>,
    members: usize,
}

impl LayerOps for Array {
    fn fit(&self, _: Bytes) -> Bytes {
        Bytes::ZERO
    }

    fn possible(&self, smallest_member: Bytes) -> Bytes {
        let Some((used, offset)) = self.component else {
            return Bytes::ZERO;
        };
        let room = smallest_member
            .saturating_sub(offset)
            .saturating_sub(TRAILER);
        if room.saturating_sub(Bytes(used.get())) < LEAST_GAIN {
            return Bytes::ZERO;
        }
        let scaled =
            u128::from(room.0).saturating_mul(self.size.0.into()) / NonZeroU128::from(used);

        round_down(Bytes(scaled.try_into().unwrap_or(u64::MAX)), MEBIBYTE)
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        let used = self.component.map_or(0, |(used, _)| used.get());
        let scaled = u128::from(size.0)
            .saturating_mul(used.into())
            .checked_div(self.size.0.into());
        Bytes(scaled.and_then(|it| it.try_into().ok()).unwrap_or_default())
    }

    fn describe_room(&self, possible: Bytes, _: Option<Bytes>) -> Option<Finding> {
        let message = format!(
            "The members of the array {} have room for about {possible}; growing it starts a resync.",
            self.name
        );
        Some(Finding::new(Reason::ArrayTooSmall, message))
    }

    fn describe_limit(&self, smallest_member: Bytes) -> Option<Finding> {
        let whole = Bytes(smallest_member.0.saturating_mul(self.members as u64));
        let unused = whole.saturating_sub(self.size);
        let has_room = unused.0 > self.size.0 / 8 && unused > LEAST_GAIN;
        (self.component.is_none() && has_room).then(|| {
            let message = format!(
                "The members of the array {} have {unused} unused, which a RAID0 or linear array \
                 cannot take. Copy the data to a new array.",
                self.name
            );
            Finding::new(Reason::ArrayTooSmall, message)
        })
    }

    fn describe_members(&self, members: &[Bytes]) -> Option<Finding> {
        let (smallest, largest) = (*members.iter().min()?, *members.iter().max()?);
        let is_uneven = largest.saturating_sub(smallest) > LEAST_GAIN;
        (is_uneven && self.possible(largest) > self.size).then(|| {
            let message = format!(
                "The members of the array {} have from {smallest} to {largest}, and it uses the \
                 same of each. Enlarge the smaller ones.",
                self.name
            );
            Finding::new(Reason::ArrayTooSmall, message)
        })
    }

    fn too_small(&self, size: Bytes, wanted: Bytes) -> Option<Finding> {
        let message = format!(
            "The array {} has {size}, and {wanted} is wanted. Each of its members needs to be \
             larger, and the array must then be grown with mdadm --grow.",
            self.name
        );
        Some(Finding::new(Reason::DeviceTooSmall, message))
    }
}

pub(super) fn probe(device: &Device, size: Bytes, context: Context) -> Result<Option<Node>, Error> {
    let (true, Ok(members)) = (device.has("md"), device.lower()) else {
        return Ok(None);
    };
    let ops = Array {
        name: device.name.clone(),
        size,
        component: component(device, &members).ok().flatten(),
        members: members.len(),
    };
    let command = format!(
        "mdadm --grow {} --size=max",
        shell_word(&device.path_for_people())
    );
    Ok(Some(Node {
        below: members
            .iter()
            .map(|it| context.discover_member(it))
            .collect(),
        shares_below: true,
        has_members: true,
        remedy: Some(Remedy::Command(command)),
        ..Node::new(LayerKind::Disk, &device.name, size, ops)
    }))
}

fn component(array: &Device, members: &[Device]) -> io::Result<Option<(NonZeroU64, Bytes)>> {
    if matches!(
        array.read::<String>("md/level")?.as_str(),
        "raid0" | "linear"
    ) {
        return Ok(None);
    }
    let used = array.read::<u64>("md/component_size")?.checked_mul(1024);
    let offset =
        |member: &Device| array.read_sectors(&format!("md/dev-{}/offset", member.kernel_name()));
    let offsets = members.iter().map(offset).collect::<io::Result<Vec<_>>>()?;
    Ok(used
        .and_then(NonZeroU64::new)
        .zip(offsets.into_iter().max()))
}
