//! The GUID partition table. It is edited as bytes, so all that is not named here stays as it was.

use std::io;
use std::ops::Range;

use crc::{CRC_32_ISO_HDLC, Crc};

use super::edit::{Write, refusal};
use crate::sys::Sectors;
use crate::sys::fields::{array, le32, le64, put};

static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);

// Offsets in a header.
const HEADER_SIZE: usize = 12;
const HEADER_CRC: usize = 16;
const MY_LBA: usize = 24;
const ALTERNATE_LBA: usize = 32;
const FIRST_USABLE: usize = 40;
const LAST_USABLE: usize = 48;
const DISK_GUID: usize = 56;
const ENTRIES_LBA: usize = 72;
const ENTRY_COUNT: usize = 80;
const ENTRY_SIZE: usize = 84;
const ENTRIES_CRC: usize = 88;

// Offsets in an entry, and the one size of it that Linux reads.
const FIRST: usize = 32;
const LAST: usize = 40;
const ENTRY: usize = 128;

/// The usual table has 128.
const MAX_ENTRIES: u64 = 8192;

/// A header with a valid checksum, and the entries that it points to, which may lack one.
pub(super) struct Gpt {
    header: Vec<u8>,
    /// Whole sectors.
    entries: Vec<u8>,
    entry_bytes: usize,
    entry_sectors: u64,
}

impl Gpt {
    /// Reads the primary table. If an attempt on the entry at `index` died while writing it, the
    /// backup that it wrote first is used to verify the entries.
    pub(super) fn read(disk: &impl Sectors, disk_sectors: u64, index: usize) -> io::Result<Self> {
        let damaged = || refusal("its primary GPT is damaged");
        let mut primary = Self::read_copy(disk, 1, disk_sectors)?.ok_or_else(damaged)?;
        if !primary.has_valid_layout(disk_sectors) {
            return Err(refusal("its GPT does not fit the disk"));
        }
        if primary.is_intact() {
            return Ok(primary);
        }
        for place in [disk_sectors.saturating_sub(1), primary.field(ALTERNATE_LBA)] {
            if let Some(backup) = Self::read_copy(disk, place, disk_sectors)?
                && backup.is_intact()
                && primary.differs_only_in_end(&backup, index)
            {
                // The backup's header knows how far the disk was usable when it was written.
                let end = [
                    (ALTERNATE_LBA, place),
                    (LAST_USABLE, backup.field(LAST_USABLE)),
                ];
                primary.entries = backup.entries;
                primary.header = primary
                    .header_with(&end, &primary.entries)
                    .ok_or_else(damaged)?;
                let sound = primary.has_valid_layout(disk_sectors);
                return sound.then_some(primary).ok_or_else(damaged);
            }
        }
        Err(damaged())
    }

    fn read_copy(disk: &impl Sectors, place: u64, disk_sectors: u64) -> io::Result<Option<Self>> {
        if place >= disk_sectors {
            return Ok(None);
        }
        let header = disk.read(place, 1)?;
        let locate_entries = || {
            let count = le32(&header, ENTRY_COUNT)?;
            let bytes = count.checked_mul(ENTRY as u64)?;
            let (first, sectors) = (
                le64(&header, ENTRIES_LBA)?,
                bytes.div_ceil(disk.sector_size()),
            );
            let valid = header.starts_with(b"EFI PART")
                && le32(&header, HEADER_CRC)? == u64::from(header_checksum(&header)?)
                && le64(&header, MY_LBA)? == place
                && le32(&header, ENTRY_SIZE)? == ENTRY as u64
                && (1..=MAX_ENTRIES).contains(&count)
                && first.checked_add(sectors)? <= disk_sectors;
            valid.then_some((first, sectors, usize::try_from(bytes).ok()?))
        };
        let Some((first, entry_sectors, entry_bytes)) = locate_entries() else {
            return Ok(None);
        };
        Ok(Some(Self {
            entries: disk.read(first, entry_sectors)?,
            header,
            entry_bytes,
            entry_sectors,
        }))
    }

    fn field(&self, offset: usize) -> u64 {
        le64(&self.header, offset).unwrap_or_default()
    }

    fn is_intact(&self) -> bool {
        let checksum = self
            .entries
            .get(..self.entry_bytes)
            .map(|all| CRC.checksum(all).into());
        checksum == le32(&self.header, ENTRIES_CRC)
    }

    /// Header, entries, usable sectors, backup entries and backup header follow in that order.
    fn has_valid_layout(&self, disk_sectors: u64) -> bool {
        let entries = self.field(ENTRIES_LBA);
        entries >= 2
            && entries.saturating_add(self.entry_sectors) <= self.field(FIRST_USABLE)
            && self.field(FIRST_USABLE) <= self.field(LAST_USABLE)
            && self.tail() > self.entry_sectors
            && self.field(ALTERNATE_LBA) < disk_sectors
    }

    fn differs_only_in_end(&self, other: &Self, index: usize) -> bool {
        let without_end = |table: &Self| {
            let mut entries = table.entries.get(..table.entry_bytes)?.to_vec();
            put(entries.chunks_mut(ENTRY).nth(index)?, LAST, &[0; 8])?;
            Some((array::<16>(&table.header, DISK_GUID)?, entries))
        };
        without_end(self).is_some_and(|own| Some(own) == without_end(other))
    }

    /// The sectors after the last usable one. A moved table keeps as many.
    pub(super) fn tail(&self) -> u64 {
        self.field(ALTERNATE_LBA)
            .saturating_sub(self.field(LAST_USABLE))
    }

    /// Where partitions may lie once the backup is at the end of the disk.
    pub(super) fn usable(&self, disk_sectors: u64) -> Range<u64> {
        self.field(FIRST_USABLE)..disk_sectors.saturating_sub(self.tail())
    }

    /// Every entry, `None` where unused.
    pub(super) fn partitions(&self) -> Vec<Option<Range<u64>>> {
        let entries = self.entries.chunks(ENTRY).take(self.entry_bytes / ENTRY);
        let sectors = |entry| {
            let used = array(entry, 0)? != [0_u8; 16];
            used.then_some(le64(entry, FIRST)?..le64(entry, LAST)?.saturating_add(1))
        };
        entries.map(sectors).collect()
    }

    /// The backup at the new end of the disk, then the primary: one of them is always whole.
    pub(super) fn resized(&self, index: usize, end: u64, disk_sectors: u64) -> Option<Vec<Write>> {
        let mut entries = self.entries.clone();
        put(
            entries.chunks_mut(ENTRY).nth(index)?,
            LAST,
            &end.checked_sub(1)?.to_le_bytes(),
        )?;
        let last = disk_sectors.checked_sub(1)?;
        let usable = (LAST_USABLE, last.checked_sub(self.tail())?);
        let backup_entries = last.checked_sub(self.entry_sectors)?;

        let primary = self.header_with(&[usable, (ALTERNATE_LBA, last)], &entries)?;
        let moved = [
            usable,
            (MY_LBA, last),
            (ALTERNATE_LBA, 1),
            (ENTRIES_LBA, backup_entries),
        ];
        let backup = self.header_with(&moved, &entries)?;

        let mut writes = vec![(backup_entries, [entries.as_slice(), &backup].concat())];
        match self.field(ENTRIES_LBA) {
            // One request leaves the least time in which the two disagree.
            2 => writes.push((1, [primary, entries].concat())),
            elsewhere => writes.extend([(elsewhere, entries), (1, primary)]),
        }
        Some(writes)
    }

    /// The header with some fields changed, and the checksums for `entries`.
    fn header_with(&self, fields: &[(usize, u64)], entries: &[u8]) -> Option<Vec<u8>> {
        let mut header = self.header.clone();
        for (offset, value) in fields {
            put(&mut header, *offset, &value.to_le_bytes())?;
        }
        let checksum = CRC.checksum(entries.get(..self.entry_bytes)?);
        put(&mut header, ENTRIES_CRC, &checksum.to_le_bytes())?;
        let checksum = header_checksum(&header)?;
        put(&mut header, HEADER_CRC, &checksum.to_le_bytes())?;
        Some(header)
    }
}

fn header_checksum(sector: &[u8]) -> Option<u32> {
    let size = le32(sector, HEADER_SIZE).filter(|&size| size >= 92)?;
    let mut header = sector.get(..usize::try_from(size).ok()?)?.to_vec();
    put(&mut header, HEADER_CRC, &[0; 4])?;
    Some(CRC.checksum(&header))
}
