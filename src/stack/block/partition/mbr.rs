//! The master boot record: a table of its own, or the protective MBR of a GPT.

use std::io;
use std::ops::Range;

use super::edit::refusal;
use crate::sys::fields::{array, le32, put};

const SLOTS: [usize; 4] = [446, 462, 478, 494];
// Offsets in a slot.
const KIND: usize = 4;
const LAST_CHS: usize = 5;
const START: usize = 8;
const COUNT: usize = 12;

const PROTECTIVE: u8 = 0xee;
const EXTENDED: [u8; 3] = [0x05, 0x0f, 0x85];

struct Slot {
    kind: u8,
    sectors: Range<u64>,
}

/// The first sector of a disk, or a boot record in an extended partition.
pub(super) struct Mbr(Vec<u8>);

impl Mbr {
    pub(super) fn parse(sector: Vec<u8>) -> io::Result<Self> {
        if array(&sector, 510) != Some([0x55, 0xaa]) {
            return Err(refusal("it is neither GPT nor MBR"));
        }
        let mbr = Self(sector);
        if mbr.protects_gpt() && mbr.slots().flatten().count() > 1 {
            return Err(refusal("it is a hybrid of GPT and MBR"));
        }
        Ok(mbr)
    }

    fn slots(&self) -> impl Iterator<Item = Option<Slot>> {
        SLOTS.into_iter().map(|offset| {
            let slot = self.0.get(offset..)?;
            let (start, count) = (le32(slot, START)?, le32(slot, COUNT)?);
            (count != 0).then_some(Slot {
                kind: *slot.get(KIND)?,
                sectors: start..start.saturating_add(count),
            })
        })
    }

    pub(super) fn protects_gpt(&self) -> bool {
        self.slots().flatten().any(|slot| slot.kind == PROTECTIVE)
    }

    /// The four slots, provided that the one at `index` is not an extended partition.
    pub(super) fn partitions(&self, index: usize) -> io::Result<Vec<Option<Range<u64>>>> {
        if self.extended().any(|(at, _)| at == index) {
            return Err(refusal("this is an extended partition"));
        }
        Ok(self.slots().map(|slot| Some(slot?.sectors)).collect())
    }

    /// The slots that lead to another boot record, with their indices.
    pub(super) fn extended(&self) -> impl Iterator<Item = (usize, Range<u64>)> {
        self.slots().enumerate().filter_map(|(index, slot)| {
            let slot = slot.filter(|slot| EXTENDED.contains(&slot.kind))?;
            Some((index, slot.sectors))
        })
    }

    /// The sector with a new end for one partition. `sectors` count from the start of the disk.
    pub(super) fn resized(&self, index: usize, sectors: Range<u64>) -> Option<Vec<u8>> {
        let last = u32::try_from(sectors.end.checked_sub(1)?).ok()?;
        let count = u32::try_from(sectors.end.checked_sub(sectors.start)?).ok()?;
        let mut sector = self.0.clone();
        let slot = sector.get_mut(*SLOTS.get(index)?..)?;
        put(slot, LAST_CHS, &cylinder_head_sector(last))?;
        put(slot, COUNT, &count.to_le_bytes())?;
        Some(sector)
    }

    /// The sector with its protective partition covering the whole disk.
    pub(super) fn protecting(&self, disk_sectors: u64) -> Option<Vec<u8>> {
        let index = self.slots().position(|slot| slot.is_some())?;
        let mut sector = self.0.clone();
        let slot = sector.get_mut(*SLOTS.get(index)?..)?;
        // Some tools always write the largest count, which stays right.
        if le32(slot, COUNT)? != u64::from(u32::MAX) {
            let count = u32::try_from(disk_sectors.checked_sub(1)?).unwrap_or(u32::MAX);
            put(slot, COUNT, &count.to_le_bytes())?;
        }
        Some(sector)
    }
}

/// The legacy address of a sector, with 255 heads and 63 sectors a track, or the last there is.
fn cylinder_head_sector(sector: u32) -> [u8; 3] {
    let sector = sector.min(1024 * 255 * 63 - 1);
    let [cylinder_low, cylinder_high, ..] = (sector / (255 * 63)).to_le_bytes();
    let [head, ..] = (sector / 63 % 255).to_le_bytes();
    let [in_track, ..] = (sector % 63).saturating_add(1).to_le_bytes();
    [head, (cylinder_high << 6) | in_track, cylinder_low]
}
