//! Partitions. One grows only when asked to, and only into the free space directly after it.

mod edit;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod gpt;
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
use crate::stack::node::{Ceiling, Driver, Node};
use crate::stack::{Error, Options};
use crate::sys::host::Capability;
use crate::sys::{self, Device, DirectDisk};

/// A partition's new end is a multiple of this, as partitioning tools have it.
const ALIGNMENT: u64 = 1 << 20;

#[derive(Clone)]
struct Partition {
    device: Device,
    disk: Device,
    /// As the kernel has it.
    extent: Extent,
    limits: Limits,
}

impl Partition {
    fn measure(device: &Device, size: Bytes) -> io::Result<Self> {
        let (disk, start) = (device.disk()?, device.read_sectors("start")?);
        let siblings = disk.partitions()?;
        let starts: io::Result<Vec<_>> = siblings
            .iter()
            .map(|sibling| sibling.read_sectors("start"))
            .collect();
        Ok(Self {
            device: device.clone(),
            extent: Extent {
                number: device.read("partition")?,
                start,
                size,
            },
            limits: Limits {
                next: starts?.into_iter().filter(|&other| other > start).min(),
                ..Limits::default()
            },
            disk,
        })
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
        let size = self.up_to(end).max(self.extent.size);
        Some(Ceiling {
            size,
            finding: Finding::new(reason, format!("{name} cannot grow past {size}: {why}.")),
        })
    }
}

impl Driver for Partition {
    fn fit(&self, room: Bytes) -> Bytes {
        let end = room.saturating_sub(self.limits.tail);
        self.up_to(end.min(self.limits.next.unwrap_or(end)))
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        self.extent.start.saturating_add(size)
    }

    fn stop_at(&self, wanted: Bytes) -> Option<Bytes> {
        if wanted <= self.extent.size {
            return Some(self.extent.size);
        }
        let end = self
            .footprint(wanted)
            .0
            .checked_next_multiple_of(ALIGNMENT)?;
        Some(self.up_to(Bytes(end)))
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

/// A partition that must keep its size. Its table is not even read.
struct FixedPartition {
    partition: Partition,
    /// What it could grow to, judged by the kernel's list of partitions.
    possible: Bytes,
}

impl Driver for FixedPartition {
    fn fit(&self, _: Bytes) -> Bytes {
        self.partition.extent.size
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        self.partition.footprint(size)
    }

    fn too_small(&self, size: Bytes, wanted: Bytes) -> Option<Finding> {
        self.warning(size).or_else(|| {
            let message = format!(
                "{} has {size}, and {wanted} is wanted. Its disk {} needs to be larger, and \
                 growing the partition must be allowed.",
                self.partition.device.name, self.partition.disk.name
            );
            Some(Finding::new(Reason::DeviceTooSmall, message))
        })
    }

    fn warning(&self, _: Bytes) -> Option<Finding> {
        (self.possible > self.partition.extent.size).then(|| {
            let message = format!(
                "The partition {} could grow to {}. Allow that with --grow-partition, or \
                 `volgrow.io/grow-partition` on the StorageClass.",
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
    // The permission is for this volume's partition, not for one that its disk lies on.
    let options = &Options {
        grow_partition: false,
        ..context.options.clone()
    };
    let disk = Context { options, ..context }.discover(&partition.disk)?;

    let mut node = if context.options.grow_partition {
        let blockers = preflight(&mut partition)?;
        let node = Node::new(LayerKind::Partition, name, size, partition.clone());
        Node { blockers, ..node }.needing(Capability::Admin)
    } else {
        // Room for a backup GPT is assumed, so that a full disk shows no room to grow.
        partition.limits.tail = Bytes(ALIGNMENT);
        let kept = FixedPartition {
            possible: partition.fit(crate::stack::plan::potential(&disk)),
            partition: partition.clone(),
        };
        Node::new(LayerKind::Partition, name, size, kept)
    };
    node.ceiling = partition.ceiling();
    node.shares_below = true;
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
