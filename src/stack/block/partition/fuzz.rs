//! Partition tables on disks in memory, and what must hold however they are damaged.
#![allow(
    clippy::arithmetic_side_effects,
    clippy::cast_possible_truncation,
    clippy::indexing_slicing,
    clippy::unwrap_used
)]

use std::io;

use crc::{CRC_32_ISO_HDLC, Crc};

use super::table::{Extent, Table};
use crate::model::Bytes;
use crate::sys::Sectors;
use crate::sys::fields::{le64, put};

/// One byte chooses the table and its checksums. Each six after it overwrite one word.
pub(crate) fn run(data: &[u8]) {
    let Some((choice, changes)) = data.split_first() else {
        return;
    };
    let mut image = match choice & 9 {
        1 => Image::mbr(),
        9 => Image::logical(),
        _ => Image::gpt(2),
    };
    let last = OLD_SECTORS - 1;
    for change in changes.chunks_exact(6) {
        let sector = [0, 1, 2, 3, 98, last - 32, last][usize::from(change[0]) % 7];
        let word = usize::from(change[1]) % 128;
        image.put(sector as usize * 512 + word * 4, &change[2..]);
    }
    for (bit, sector) in [(2, 1), (4, last)] {
        if choice & bit == 0 {
            image.update_checksums(sector);
        }
    }
    check_growth(&image);
}

/// Whether the table is accepted. If so, growing it writes inside no partition and leaves it sound.
pub(super) fn check_growth(image: &Image) -> bool {
    let Ok(writes) = image.writes() else {
        return false;
    };
    let grown = image.after(&writes);
    assert_eq!(grown.table().unwrap().limits().recorded, GROWN);
    let usable = if image.is_logical() {
        100..=NEW_SECTORS
    } else if writes.len() > 1 {
        grown.field(1, 40)..=grown.field(1, 48)
    } else {
        1..=NEW_SECTORS
    };
    assert!(usable.contains(&100) && usable.contains(&499), "{usable:?}");
    assert!(writes.iter().all(|(sector, _)| !usable.contains(sector)));
    true
}

/// Partition 2 is the one that grows: sectors 100 to 199.
const KERNEL: Extent = Extent {
    number: 2,
    start: Bytes(100 * 512),
    size: Bytes(100 * 512),
};
/// Enough to span sectors, and few enough to checksum quickly.
const ENTRIES: u64 = 8;
const OLD_SECTORS: u64 = 300;
pub(super) const NEW_SECTORS: u64 = 600;
pub(super) const GROWN: Bytes = Bytes(400 * 512);

#[derive(Clone, PartialEq)]
pub(super) struct Image(pub(super) Vec<u8>);

impl Sectors for Image {
    fn sector_size(&self) -> u64 {
        512
    }

    fn read(&self, first: u64, count: u64) -> io::Result<Vec<u8>> {
        assert!(count <= 2048, "a huge read");
        Ok(self.0[first as usize * 512..][..count as usize * 512].to_vec())
    }
}

impl Image {
    pub(super) fn with_slots(slots: &[(u8, u32, u32)]) -> Self {
        let mut image = Self(vec![0; NEW_SECTORS as usize * 512]);
        image.put_boot_record(0, slots);
        image
    }

    fn put_boot_record(&mut self, sector: usize, slots: &[(u8, u32, u32)]) {
        for (index, (kind, start, count)) in slots.iter().enumerate() {
            let slot = sector * 512 + 446 + 16 * index;
            self.put(slot + 4, &[*kind]);
            self.put(slot + 8, &start.to_le_bytes());
            self.put(slot + 12, &count.to_le_bytes());
        }
        self.put(sector * 512 + 510, &[0x55, 0xaa]);
    }

    /// An extended partition with two logical ones. The second, number 6, is the one that grows.
    pub(super) fn logical() -> Self {
        let mut image = Self::with_slots(&[(0x05, 2, 198)]);
        image.put_boot_record(2, &[(0x83, 48, 40), (0x05, 96, 102)]);
        image.put_boot_record(98, &[(0x83, 2, 100)]);
        image
    }

    pub(super) fn mbr() -> Self {
        Self::with_slots(&[(0x83, 50, 50), (0x83, 100, 100)])
    }

    /// Made on the smaller disk, with the primary entries at `entries`.
    pub(super) fn gpt(entries: u64) -> Self {
        let last = OLD_SECTORS - 1;
        let mut image = Self::with_slots(&[(0xee, 1, last as u32)]);
        for (own, other, entries) in [(1, last, entries), (last, 1, last - 32)] {
            let header = own as usize * 512;
            image.put(header, b"EFI PART\0\0\x01\0\x5c");
            let fields = [
                own,
                other,
                50,
                last - 33,
                7,
                7,
                entries,
                128 << 32 | ENTRIES,
            ];
            image.put(header + 24, &fields.map(u64::to_le_bytes).concat());
            for (index, (first, last)) in [(50, 99), (100, 199)].into_iter().enumerate() {
                let entry = [1, 1, 2, index as u64, first, last, 4, 0x61].map(u64::to_le_bytes);
                image.put(entries as usize * 512 + index * 128, &entry.concat());
            }
            image.update_checksums(own);
        }
        image
    }

    pub(super) fn put(&mut self, offset: usize, bytes: &[u8]) {
        put(&mut self.0, offset, bytes).unwrap();
    }

    pub(super) fn field(&self, sector: u64, offset: usize) -> u64 {
        le64(&self.0, sector as usize * 512 + offset).unwrap()
    }

    /// Gives the GPT header at `sector` the right checksums.
    pub(super) fn update_checksums(&mut self, sector: u64) {
        let checksum = |bytes: &[u8]| {
            Crc::<u32>::new(&CRC_32_ISO_HDLC)
                .checksum(bytes)
                .to_le_bytes()
        };
        let header = sector as usize * 512;
        let entries = self.field(sector, 72).min(NEW_SECTORS) as usize * 512;
        let bytes = (self.field(sector, 80) as u32).min(128) as usize * 128;
        let bytes = bytes.min(self.0.len() - entries);
        self.put(header + 88, &checksum(&self.0[entries..][..bytes]));
        self.put(header + 16, &[0; 4]);
        self.put(header + 16, &checksum(&self.0[header..][..92]));
    }

    pub(super) fn table(&self) -> io::Result<Table> {
        let number = if self.is_logical() { 6 } else { KERNEL.number };
        Table::read(self, Bytes(NEW_SECTORS * 512), Extent { number, ..KERNEL })
    }

    fn is_logical(&self) -> bool {
        self.0[446 + 4] == 0x05
    }

    /// The single sectors that growing writes, in order.
    pub(super) fn writes(&self) -> io::Result<Vec<(u64, Vec<u8>)>> {
        let writes = self.table()?.resized(GROWN)?;
        let sectors = writes
            .iter()
            .flat_map(|(first, data)| (*first..).zip(data.chunks(512)));
        Ok(sectors
            .map(|(sector, data)| (sector, data.to_vec()))
            .collect())
    }

    pub(super) fn after(&self, writes: &[(u64, Vec<u8>)]) -> Self {
        let mut image = self.clone();
        for (sector, data) in writes {
            image.put(*sector as usize * 512, data);
        }
        image
    }
}
