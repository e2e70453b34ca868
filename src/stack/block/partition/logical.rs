//! MBR's logical partitions. They lie in an extended partition, each after a boot record of its own
//! that also points to the next.

use std::io;
use std::ops::Range;

use super::edit::{Write, refusal};
use super::mbr::Mbr;
use crate::sys::Sectors;

/// Linux numbers no more partitions than this, and it ends a chain that loops.
const MOST_RECORDS: usize = 256;
/// The slots of a boot record.
const PARTITION: usize = 0;
const LINK: usize = 1;

/// A boot record, and its sector.
type Record = (u64, Mbr);

/// The records that hold one logical partition's end.
pub(super) struct Logical {
    extended_index: usize,
    extended: Range<u64>,
    previous: Option<Record>,
    own: Record,
}

impl Logical {
    /// Follows the chain. In `partitions`, the logical ones take the extended one's place, at the
    /// kernel's numbers. The boot records come last, so that nothing grows over one.
    pub(super) fn read(
        disk: &impl Sectors,
        mbr: &Mbr,
        index: usize,
        partitions: &mut Vec<Option<Range<u64>>>,
        disk_sectors: u64,
    ) -> io::Result<Self> {
        let odd = || refusal("its chain of logical partitions is damaged or unusual");
        let all_extended: Vec<_> = mbr.extended().collect();
        let [(extended_index, extended)] = <[_; 1]>::try_from(all_extended).map_err(|_| odd())?;
        partitions.get_mut(extended_index).and_then(Option::take);
        let overlaps =
            |other: &Range<u64>| other.start < extended.end && extended.start < other.end;
        if extended.end > disk_sectors || partitions.iter().flatten().any(overlaps) {
            return Err(odd());
        }

        let (mut records, mut own) = (Vec::<Record>::new(), None);
        let mut next = Some(extended.start);
        while let Some(sector) = next {
            if records.len() == MOST_RECORDS || !extended.contains(&sector) {
                return Err(odd());
            }
            let record = Mbr::parse(disk.read(sector, 1)?).map_err(|_| odd())?;
            let links: Vec<_> = record.extended().map(|(slot, _)| slot).collect();
            let slots = record.partitions(PARTITION).map_err(|_| odd())?;
            let [partition, link, None, None] = &slots[..] else {
                return Err(odd());
            };
            if link.is_some() != (links == [LINK]) {
                return Err(odd());
            }
            if let Some(relative) = partition {
                let sectors =
                    sector.saturating_add(relative.start)..sector.saturating_add(relative.end);
                if sectors.end > extended.end {
                    return Err(odd());
                }
                own = own.or((partitions.len() == index).then_some(records.len()));
                partitions.push(Some(sectors));
            }
            next = link
                .as_ref()
                .map(|link| extended.start.saturating_add(link.start));
            records.push((sector, record));
        }
        let own =
            own.ok_or_else(|| refusal("it disagrees with the kernel about this partition"))?;
        partitions.extend(
            records
                .iter()
                .map(|&(sector, _)| Some(sector..sector.saturating_add(1))),
        );
        records.truncate(own.saturating_add(1));
        Ok(Self {
            extended_index,
            extended,
            own: records.pop().ok_or_else(odd)?,
            previous: records.pop(),
        })
    }

    /// Outermost first, so that after a crash each still lies within the one around it.
    pub(super) fn resized(&self, mbr: &Mbr, sectors: Range<u64>) -> Option<Vec<Write>> {
        let (mut writes, (own_sector, own)) = (Vec::new(), &self.own);
        if sectors.end > self.extended.end {
            writes.push((
                0,
                mbr.resized(self.extended_index, self.extended.start..sectors.end)?,
            ));
        }
        if let Some((sector, previous)) = &self.previous {
            writes.push((*sector, previous.resized(LINK, *own_sector..sectors.end)?));
        }
        writes.push((*own_sector, own.resized(PARTITION, sectors)?));
        Some(writes)
    }
}
