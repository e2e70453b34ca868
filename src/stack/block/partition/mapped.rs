//! Partitions that kpartx has mapped, as on a multipath disk. They are only explained.

use super::table::Extent;
use super::{ALIGNMENT, Partition, preflight};
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::block::context::Context;
use crate::stack::node::{LayerOps, Node, Remedy, shell_word};
use crate::stack::{Error, plan};
use crate::sys::{Device, SECTOR};

struct Mapped {
    partition: Partition,
    /// Why the advised commands would not grow it.
    refusal: Option<Finding>,
}

impl LayerOps for Mapped {
    fn fit(&self, _: Bytes) -> Bytes {
        Bytes::ZERO
    }

    fn possible(&self, room: Bytes) -> Bytes {
        (self.refusal.as_ref()).map_or(self.partition.fit(room), |_| Bytes::ZERO)
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        self.partition.footprint(size)
    }

    fn describe_room(&self, possible: Bytes, _: Option<Bytes>) -> Option<Finding> {
        let message = format!(
            "The partition {} could grow to about {possible}, and volgrow does not grow one that \
             kpartx has mapped.",
            self.partition.device.name
        );
        Some(Finding::new(Reason::UnsupportedLayer, message))
    }

    fn describe_limit(&self, room: Bytes) -> Option<Finding> {
        (self.refusal.clone()).or_else(|| self.partition.describe_limit(room))
    }
}

pub(in crate::stack::block) fn probe(
    device: &Device,
    size: Bytes,
    context: Context,
) -> Result<Option<Node>, Error> {
    let Some(mut partition) = locate(device, size, context) else {
        return Ok(None);
    };
    let disk = context.beneath_base(|context| context.discover_member(&partition.disk));
    partition.limits.tail = Bytes(ALIGNMENT);
    let has_room = partition.fit(plan::possible(&disk)) > size;
    let refusal = has_room.then(|| refusal(&mut partition)).flatten();
    let command = command(&partition);
    let node = Node::new(
        LayerKind::Partition,
        &device.name,
        size,
        Mapped { partition, refusal },
    );
    Ok(Some(Node {
        shares_below: true,
        has_members: true,
        remedy: Some(Remedy::Command(command)),
        ..node.over(disk)
    }))
}

fn locate(device: &Device, size: Bytes, context: Context) -> Option<Partition> {
    let uuid = device.dm_uuid();
    let number = uuid.strip_prefix("part")?.split_once('-')?.0.parse().ok()?;
    let [disk] = <[Device; 1]>::try_from(device.lower().ok()?).ok()?;
    let start_and_size = |mapping: &Device| {
        let table = context.queries.dm_table(mapping).ok()??;
        let start: u64 = table.parameters().split_once(' ')?.1.parse().ok()?;
        Some((Bytes(start.checked_mul(SECTOR)?), table.size()))
    };
    let siblings: Vec<_> = disk
        .holders()
        .ok()?
        .iter()
        .filter_map(start_and_size)
        .collect();
    let (start, _) = start_and_size(device)?;
    Some(Partition::among(
        &siblings,
        device,
        disk,
        Extent {
            number,
            start,
            size,
        },
    ))
}

fn refusal(partition: &mut Partition) -> Option<Finding> {
    let blocker = preflight(partition).ok()?.pop();
    blocker.or(partition.limits.is_logical.then(|| {
        let message = format!(
            "{} is a logical partition that kpartx has mapped, with free space after it. Grow its \
             extended partition and then it with a partitioning tool, and run `kpartx -u`.",
            partition.device.name
        );
        Finding::new(Reason::UnsupportedLayer, message)
    }))
}

fn command(
    Partition {
        device,
        disk,
        extent,
        ..
    }: &Partition,
) -> String {
    let (path, number) = (shell_word(&disk.path_for_people()), extent.number);
    // With another delimiter, kpartx would rename the mappings.
    let delimiter = (device.name.strip_prefix(&disk.name))
        .and_then(|rest| rest.strip_suffix(&number.to_string()))
        .filter(|delimiter| !delimiter.is_empty())
        .map(|delimiter| format!(" -p {}", shell_word(delimiter)));
    format!(
        "echo ,+ | sfdisk --no-reread --no-tell-kernel -N {number} {path} && kpartx -u{} {path}",
        delimiter.unwrap_or_default()
    )
}
