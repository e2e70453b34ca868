//! Whole-sector access to a disk that is in use.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::fcntl::OFlag;

use super::{Device, malformed};

/// Something to read sectors from: a disk, or its image in a test.
pub(crate) trait Sectors {
    /// The logical sector size in bytes.
    fn sector_size(&self) -> u64;
    /// Reads `count` sectors. The caller bounds `count`.
    fn read(&self, first: u64, count: u64) -> io::Result<Vec<u8>>;
}

/// A disk opened with `O_DIRECT`. A disk's page cache is not that of its partitions, so writing a
/// cached page back could put stale bytes over the start of a mounted filesystem.
pub(crate) struct DirectDisk {
    pub(crate) file: File,
    sector_size: u64,
}

impl DirectDisk {
    pub(crate) fn open(disk: &Device, access: OFlag) -> io::Result<Self> {
        // A partition has no queue of its own.
        let attribute = if disk.has("partition") {
            "../queue/logical_block_size"
        } else {
            "queue/logical_block_size"
        };
        Ok(Self {
            file: disk.open_with(access | OFlag::O_DIRECT)?,
            sector_size: disk.read(attribute)?,
        })
    }

    /// The sector that holds this byte.
    pub(crate) fn read_sector_at(&self, offset: u64) -> io::Result<Vec<u8>> {
        let sector = offset.checked_div(self.sector_size);
        self.read(sector.ok_or_else(|| malformed("sector size"))?, 1)
    }

    /// Writes whole sectors, and returns once they are on stable storage.
    pub(crate) fn write_durably(&self, first: u64, data: &[u8]) -> io::Result<()> {
        with_aligned_buffer(data.len(), |buffer| {
            buffer.copy_from_slice(data);
            self.file.write_all_at(buffer, self.bytes(first)?)
        })?;
        self.file.sync_all()
    }

    fn bytes(&self, sectors: u64) -> io::Result<u64> {
        let bytes = sectors.checked_mul(self.sector_size);
        bytes.ok_or_else(|| malformed("sector number"))
    }
}

impl Sectors for DirectDisk {
    fn sector_size(&self) -> u64 {
        self.sector_size
    }

    fn read(&self, first: u64, count: u64) -> io::Result<Vec<u8>> {
        let length = self.bytes(count)?.try_into().map_err(io::Error::other)?;
        with_aligned_buffer(length, |buffer| {
            self.file.read_exact_at(buffer, self.bytes(first)?)?;
            Ok(buffer.to_vec())
        })
    }
}

fn with_aligned_buffer<T>(
    length: usize,
    action: impl FnOnce(&mut [u8]) -> io::Result<T>,
) -> io::Result<T> {
    /// The largest logical sector that Linux supports.
    const ALIGNMENT: usize = 1 << 16;
    let mut storage = vec![0; length.saturating_add(ALIGNMENT)];
    let start = storage.as_ptr().align_offset(ALIGNMENT);
    let buffer = storage
        .get_mut(start..)
        .and_then(|rest| rest.get_mut(..length));
    action(buffer.ok_or(io::ErrorKind::OutOfMemory)?)
}
