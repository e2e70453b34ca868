//! What GPT and MBR have in common. Reading is the only I/O; an edit is a list of writes.

use std::io;
use std::num::NonZeroU64;
use std::ops::Range;

use super::edit::{Write, refusal};
use super::gpt::Gpt;
use super::logical::Logical;
use super::mbr::Mbr;
use crate::model::Bytes;
use crate::sys::Sectors;

/// A partition as the kernel has it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    /// Counted from one.
    pub(super) number: u16,
    pub(super) start: Bytes,
    pub(super) size: Bytes,
}

/// What bounds a partition's growth.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    /// Its size in the table. After a half-done attempt that is more than the kernel's.
    pub(super) recorded: Bytes,
    /// Where the next partition starts.
    pub(super) next: Option<Bytes>,
    /// What the table keeps for itself at the end of the disk.
    pub(super) tail: Bytes,
    /// The last offset that the table can express.
    pub(super) addressable: Option<Bytes>,
    /// Whether it lies in an extended partition.
    pub(super) is_logical: bool,
}

/// A valid table, and the one partition in it that may change.
pub(super) struct Table {
    mbr: Mbr,
    gpt: Option<Gpt>,
    logical: Option<Logical>,
    sector_size: NonZeroU64,
    disk_sectors: u64,
    index: usize,
    own: Range<u64>,
    next: Option<u64>,
}

impl Table {
    /// Fails with [`io::ErrorKind::InvalidData`] unless the table agrees with the kernel.
    pub(super) fn read(disk: &impl Sectors, disk_size: Bytes, kernel: Extent) -> io::Result<Self> {
        let sector_size = NonZeroU64::new(disk.sector_size()).ok_or(io::ErrorKind::InvalidInput)?;
        let disk_sectors = disk_size.0 / sector_size;
        let index = usize::from(kernel.number).wrapping_sub(1);
        let mbr = Mbr::parse(disk.read(0, 1)?)?;
        let gpt = mbr
            .protects_gpt()
            .then(|| Gpt::read(disk, disk_sectors, index))
            .transpose()?;
        let (mut partitions, usable) = match &gpt {
            Some(gpt) => (gpt.partitions(), gpt.usable(disk_sectors)),
            None => (mbr.partitions(index)?, 1..disk_sectors),
        };
        let logical = (gpt.is_none() && index >= partitions.len())
            .then(|| Logical::read(disk, &mbr, index, &mut partitions, disk_sectors))
            .transpose()?;

        let own = (partitions.get_mut(index).and_then(Option::take))
            .filter(|own| own.start == kernel.start.0 / sector_size)
            .filter(|own| own.end.saturating_sub(own.start) >= kernel.size.0 / sector_size)
            .ok_or_else(|| refusal("it disagrees with the kernel about this partition"))?;
        let others = || partitions.iter().flatten();
        let is_out_of_bounds = |it: &Range<u64>| it.start < usable.start || it.end > usable.end;
        if others()
            .chain([&own])
            .any(|it| it.is_empty() || is_out_of_bounds(it))
        {
            return Err(refusal(
                "a partition lies outside the usable part of the disk",
            ));
        }
        if others().any(|other| other.start < own.end && own.start < other.end) {
            return Err(refusal("another partition overlaps this one"));
        }
        Ok(Self {
            next: others()
                .map(|other| other.start)
                .filter(|&start| start >= own.end)
                .min(),
            mbr,
            gpt,
            logical,
            sector_size,
            disk_sectors,
            index,
            own,
        })
    }

    pub(super) fn limits(&self) -> Limits {
        let bytes = |sectors: u64| Bytes(sectors.saturating_mul(self.sector_size.get()));
        Limits {
            recorded: bytes(self.own.end.saturating_sub(self.own.start)),
            next: self.next.map(bytes),
            tail: bytes(self.gpt.as_ref().map_or(0, Gpt::tail)),
            addressable: self.gpt.is_none().then(|| bytes(1 << 32)),
            is_logical: self.logical.is_some(),
        }
    }

    /// The writes that give the partition `size`, in an order that is safe to stop at any point.
    pub(super) fn resized(&self, size: Bytes) -> io::Result<Vec<Write>> {
        let end = self.own.start.saturating_add(size.0 / self.sector_size);
        let usable = self
            .gpt
            .as_ref()
            .map(|gpt| gpt.usable(self.disk_sectors).end);
        let limit = self.next.or(usable).unwrap_or(self.disk_sectors);
        let writes = || match (&self.gpt, &self.logical) {
            (Some(gpt), _) => {
                let mut writes = gpt.resized(self.index, end, self.disk_sectors)?;
                writes.push((0, self.mbr.protecting(self.disk_sectors)?));
                Some(writes)
            }
            (None, Some(logical)) => logical.resized(&self.mbr, self.own.start..end),
            (None, None) => Some(vec![(
                0,
                self.mbr.resized(self.index, self.own.start..end)?,
            )]),
        };
        ((self.own.end..=limit).contains(&end).then(writes).flatten())
            .ok_or_else(|| refusal("the new size does not fit in it"))
    }
}
