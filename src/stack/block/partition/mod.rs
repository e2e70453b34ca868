//! Partitions. One grows only when asked to, and only into the free space directly after it.

mod edit;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod gpt;
mod logical;
pub(super) mod mapped;
mod mbr;
mod table;
#[cfg(test)]
mod tests;

use std::io;

use nix::fcntl::OFlag;

use self::table::{Extent, Limits, Table};
use super::context::Context;
use super::guards;
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::error::Measuring;
use crate::stack::node::{Ceiling, LayerOps, Node, Remedy, total};
use crate::stack::{Error, plan};
use crate::sys::host::Capability;
use crate::sys::{self, Device, DirectDisk};

/// A partition's new end is a multiple of this, as partitioning tools have it.
const ALIGNMENT: u64 = 1 << 20;
/// Installers leave a little at the end of a disk.
const LEAST_UNUSED: Bytes = Bytes::mib(16);

#[derive(Clone)]
struct Partition {
    device: Device,
    disk: Device,
    /// As the kernel has it.
    extent: Extent,
    limits: Limits,
    /// Where the disk's last partition ends.
    last_end: Bytes,
    /// The sum of the disk's partitions.
    allocated: Bytes,
}

impl Partition {
    fn measure(device: &Device, size: Bytes) -> io::Result<Self> {
        let (disk, start) = (device.disk()?, device.read_sectors("start")?);
        let siblings = disk.partitions()?;
        let locate = |sibling: &Device| Ok((sibling.read_sectors("start")?, sibling.size()?));
        let siblings = siblings
            .iter()
            .map(locate)
            .collect::<io::Result<Vec<_>>>()?;
        let extent = Extent {
            number: device.read("partition")?,
            start,
            size,
        };
        Ok(Self::among(&siblings, device, disk, extent))
    }

    /// `siblings` are the start and the size of each of the disk's partitions.
    fn among(siblings: &[(Bytes, Bytes)], device: &Device, disk: Device, extent: Extent) -> Self {
        let starts = siblings.iter().map(|&(start, _)| start);
        let ends = siblings
            .iter()
            .map(|&(start, size)| start.saturating_add(size));
        Self {
            device: device.clone(),
            disk,
            extent,
            limits: Limits {
                next: starts.filter(|&other| other > extent.start).min(),
                ..Limits::default()
            },
            last_end: ends.max().unwrap_or_default(),
            allocated: total(siblings.iter().map(|&(_, size)| size)),
        }
    }

    /// Adds what the table knows to what the kernel does.
    fn read_table(&mut self, disk: &DirectDisk) -> io::Result<Table> {
        let table = Table::read(disk, self.disk.size()?, self.extent)?;
        let limits = table.limits();
        self.limits = Limits {
            next: limits.next.into_iter().chain(self.limits.next).min(),
            ..limits
        };
        Ok(table)
    }

    /// The size that ends at the last boundary before `end`. An earlier attempt may have got
    /// further in the table, and that is never taken back.
    fn up_to(&self, end: Bytes) -> Bytes {
        let aligned = Bytes(end.0.saturating_sub(end.0 % ALIGNMENT));
        aligned
            .saturating_sub(self.extent.start)
            .max(self.limits.recorded)
    }

    /// Like [`Self::up_to`], but a gain within the tolerance is not worth a write to the table.
    fn worthwhile_up_to(&self, end: Bytes) -> Bytes {
        let (size, larger) = (self.extent.size, self.up_to(end));
        match larger.saturating_sub(size) > size.tolerance() {
            true => larger,
            false => larger.min(size).max(self.limits.recorded),
        }
    }

    fn size_for(&self, wanted: Bytes) -> Option<Bytes> {
        if wanted <= self.extent.size {
            return Some(self.extent.size);
        }
        let end = self
            .footprint(wanted)
            .0
            .checked_next_multiple_of(ALIGNMENT)?;
        Some(self.up_to(Bytes(end)))
    }

    fn ceiling(&self) -> Option<Ceiling> {
        let name = &self.device.name;
        let boxed_in = self.limits.next.map(|end| {
            let why = "another partition follows it. Move that one, or copy the data elsewhere";
            (end, Reason::PartitionBoxedIn, why)
        });
        let addressable = self.limits.addressable.map(|end| {
            (
                end,
                Reason::MbrLimit,
                "MBR ends at 2^32 sectors. Convert the disk to GPT offline",
            )
        });
        let (end, reason, why) = boxed_in
            .into_iter()
            .chain(addressable)
            .min_by_key(|it| it.0)?;
        let size = self.worthwhile_up_to(end).max(self.extent.size);
        Some(Ceiling {
            size,
            finding: Finding::new(reason, format!("{name} cannot grow past {size}: {why}.")),
        })
    }
}

impl LayerOps for Partition {
    fn fit(&self, room: Bytes) -> Bytes {
        let end = room.saturating_sub(self.limits.tail);
        self.worthwhile_up_to(end.min(self.limits.next.unwrap_or(end)))
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        self.extent.start.saturating_add(size)
    }

    fn take(&self, available: Bytes, wanted: Option<Bytes>) -> Bytes {
        let stop = wanted.and_then(|wanted| self.size_for(wanted));
        available.min(stop.unwrap_or(available))
    }

    fn describe_room(&self, possible: Bytes, _: Option<Bytes>) -> Option<Finding> {
        let extended = match self.limits.is_logical {
            true => ", with its extended partition,",
            false => "",
        };
        let message = format!(
            "The partition {}{extended} could grow to {possible}.",
            self.device.name
        );
        Some(Finding::new(Reason::PartitionGrowthDisabled, message))
    }

    fn describe_limit(&self, room: Bytes) -> Option<Finding> {
        let (name, disk) = (&self.device.name, &self.disk.name);
        if let Some(Ceiling { size, finding }) = self.ceiling() {
            let unused = room.saturating_sub(self.last_end.max(self.footprint(size)));
            if unused >= LEAST_UNUSED {
                let message = format!(
                    "{disk} has {unused} unused at its end, but {}",
                    finding.message
                );
                return Some(Finding::new(finding.reason, message));
            }
        }
        let own_end = self.footprint(self.extent.size);
        let after_own = self.limits.next.unwrap_or(own_end).saturating_sub(own_end);
        let gaps = (self.last_end.saturating_sub(self.allocated)).saturating_sub(after_own);
        (gaps > LEAST_UNUSED.saturating_add(Bytes(ALIGNMENT))).then(|| {
            let message = format!(
                "{disk} has {gaps} unused in front of or between its partitions, and {name} grows \
                 only into space directly after it."
            );
            Finding::new(Reason::PartitionBoxedIn, message)
        })
    }

    fn too_small(&self, size: Bytes, wanted: Bytes) -> Option<Finding> {
        let message = format!(
            "{} has room for {size}, and {wanted} is wanted. Only its disk {} needs to be larger.",
            self.device.name, self.disk.name
        );
        Some(Finding::new(Reason::DeviceTooSmall, message))
    }

    fn grow(&self, to: Bytes) -> io::Result<()> {
        let disk = DirectDisk::open(&self.disk, OFlag::O_RDWR)?;
        sys::lock(&disk.file)?;
        // Under the lock, decide again from what is there now.
        let mut present = Self::measure(&self.device, self.device.size()?)?;
        let table = present.read_table(&disk)?;
        let (
            Extent {
                number,
                start,
                size,
            },
            disk_size,
        ) = (present.extent, self.disk.size()?);
        if size >= to {
            return Ok(());
        }
        if to > present.fit(disk_size) || to < present.limits.recorded {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        for (sector, data) in table.resized(to)? {
            disk.write_durably(sector, &data)?;
        }
        // The kernel learns last, so nothing is ever stored past the end in the table.
        sys::block::resize_partition(&disk.file, number, start, to)
    }
}

/// A partition that must keep its size.
struct FixedPartition {
    partition: Partition,
    /// What it could grow to.
    possible: Bytes,
    /// What would keep it from growing even if that were allowed.
    refusal: Option<Finding>,
}

impl LayerOps for FixedPartition {
    fn fit(&self, _: Bytes) -> Bytes {
        self.partition.extent.size
    }

    fn possible(&self, room: Bytes) -> Bytes {
        (self.refusal.as_ref()).map_or(self.partition.fit(room), |_| Bytes::ZERO)
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        self.partition.footprint(size)
    }

    fn describe_room(&self, possible: Bytes, wanted: Option<Bytes>) -> Option<Finding> {
        self.partition.describe_room(possible, wanted)
    }

    fn describe_limit(&self, room: Bytes) -> Option<Finding> {
        (self.refusal.clone()).or_else(|| self.partition.describe_limit(room))
    }

    fn too_small(&self, size: Bytes, wanted: Bytes) -> Option<Finding> {
        self.refusal.clone().or(self.warning(size)).or_else(|| {
            let message = format!(
                "{} has {size}, and {wanted} is wanted. Its disk {} needs to be larger, and \
                 growing the partition must be allowed.",
                self.partition.device.name, self.partition.disk.name
            );
            Some(Finding::new(Reason::DeviceTooSmall, message))
        })
    }

    fn warning(&self, _: Bytes) -> Option<Finding> {
        (self.possible > self.partition.extent.size && self.refusal.is_none()).then(|| {
            let message = format!(
                "The partition {} could grow to {}. Allow that with --grow-partition, or \
                 volgrow.io/grow-partition on the StorageClass.",
                self.partition.device.name, self.possible
            );
            Finding::new(Reason::PartitionGrowthDisabled, message)
        })
    }
}

pub(super) fn probe(device: &Device, size: Bytes, context: Context) -> Result<Option<Node>, Error> {
    if !device.has("partition") {
        return Ok(None);
    }
    let name = &device.name;
    let mut partition = Partition::measure(device, size).or_fail_to("locate", name)?;
    let disk = context.beneath_base(|context| context.discover(&partition.disk))?;
    let mut node = if context.options.grow_partition {
        let blockers = preflight(&mut partition)?;
        let node = Node::new(LayerKind::Partition, name, size, partition.clone());
        Node { blockers, ..node }.needing(Capability::Admin)
    } else {
        // Room for a backup GPT is assumed, so that a full disk shows no room to grow.
        partition.limits.tail = Bytes(ALIGNMENT);
        // The table is read only if there is room, to learn whether it would let the partition have it.
        let room = plan::possible(&disk);
        let blockers = (partition.fit(room) > size).then(|| preflight(&mut partition));
        let ceiling = partition.ceiling().map_or(room, |ceiling| ceiling.size);
        let kept = FixedPartition {
            possible: partition.fit(room).min(ceiling),
            partition: partition.clone(),
            refusal: blockers.and_then(|found| found.ok()?.pop()),
        };
        Node::new(LayerKind::Partition, name, size, kept)
    };
    node.ceiling = partition.ceiling();
    node.shares_below = true;
    node.remedy = Some(Remedy::Flag("--grow-partition"));
    Ok(Some(node.over(disk)))
}

/// Reads the table, and returns what would keep it from being edited.
fn preflight(partition: &mut Partition) -> Result<Vec<Finding>, Error> {
    let disk = partition.disk.clone();
    let mut blockers = Vec::from_iter(disk.is_read_only().then(|| guards::read_only(&disk)));
    let opened = DirectDisk::open(&disk, OFlag::O_RDONLY);
    match opened.and_then(|opened| partition.read_table(&opened)) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            partition.limits.tail = Bytes(ALIGNMENT);
            let message = format!(
                "The partition table of {} is left alone: {error}. Grow {} with a partitioning \
                 tool.",
                disk.name, partition.device.name
            );
            blockers.push(Finding::new(Reason::UnsupportedPartitionTable, message));
        }
        other => drop(other.or_fail_to("read the partition table of", &disk.name)?),
    }
    Ok(blockers)
}
