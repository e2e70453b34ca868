//! Power cuts that lose what a real disk's cache would.
//!
//! Killing QEMU loses nothing that the guest has sent, since the host still has it. So QEMU logs
//! each write and flush of a volatile disk, and the disk is rebuilt from that log.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempPath};

use crate::{Disk, DiskBuilder, Guest, eventually, host};

const SECTOR: usize = 512;
/// The unit that a disk writes whole or not at all.
const ATOM: u64 = 4096;
const FLUSH: u64 = 1;

/// What is left of a disk after a cut.
pub struct Remains {
    image: TempPath,
    /// How many of the blocks written since the last flush did not reach it.
    pub lost_blocks: usize,
}

impl Guest {
    /// Kills the machine at once.
    pub fn cut_power(&self) {
        host::signal(self.0.qemu_pid, rustix::process::Signal::KILL);
        eventually("QEMU to end", || {
            !Path::new(&format!("/proc/{}", self.0.qemu_pid)).exists()
        });
    }

    /// Where the host sees a file that the guest has under `/lab`. A write there outlasts a cut.
    pub fn shared_file(&self, name: &str) -> PathBuf {
        self.0.sandbox.path("share").join(name)
    }
}

impl DiskBuilder {
    /// Gives the disk a write cache that a cut empties. It cannot be resized.
    pub fn volatile(mut self) -> Self {
        self.volatile = true;
        self
    }

    pub fn holding(mut self, remains: Remains) -> Self {
        self.contents = Some(remains.image);
        self
    }
}

impl Disk {
    /// Slows the disk to this many requests a second, so that a cut can fall between any two.
    pub fn throttle(&self, requests: u32) {
        let device = format!("/machine/peripheral/{}/virtio-backend", self.drives[0]);
        let limits = json!({"id": device, "iops": requests, "iops_rd": 0, "iops_wr": 0, "bps": 0, "bps_rd": 0, "bps_wr": 0});
        self.guest.0.qmp.call("block_set_io_throttle", limits);
    }

    /// Whether a cut could lose something now.
    pub fn has_unflushed_writes(&self) -> bool {
        let log = std::fs::read(log_of(&self.image)).unwrap();
        let mut unflushed = entries(&log)
            .into_iter()
            .rev()
            .take_while(|it| !it.is_flush);
        unflushed.any(|entry| !entry.data.is_empty())
    }

    /// All that was written before the last flush, and a random half of the blocks written since.
    pub fn after_power_cut(&self, random: &mut Rng) -> Remains {
        let log = std::fs::read(log_of(&self.image)).unwrap();
        let entries = entries(&log);
        let flushed = entries
            .iter()
            .rposition(|entry| entry.is_flush)
            .unwrap_or(0);
        let image = NamedTempFile::new().unwrap();
        image
            .as_file()
            .set_len(self.image.metadata().unwrap().len())
            .unwrap();
        let mut lost_blocks = 0;
        for (
            index,
            &Entry {
                mut offset,
                mut data,
                ..
            },
        ) in entries.iter().enumerate()
        {
            while !data.is_empty() {
                let whole = if index < flushed {
                    u64::MAX
                } else {
                    ATOM - offset % ATOM
                };
                let block = data.split_off(..data.len().min(whole as usize)).unwrap();
                if index < flushed || random.bool() {
                    image.as_file().write_all_at(block, offset).unwrap();
                } else {
                    lost_blocks += 1;
                }
                offset += block.len() as u64;
            }
        }
        Remains {
            image: image.into_temp_path(),
            lost_blocks,
        }
    }
}

pub(crate) fn logged_drive(name: &str, image: &Path) -> Value {
    File::create(log_of(image)).unwrap();
    let file =
        |path: &Path| json!({"driver": "file", "filename": path, "cache": {"no-flush": true}});
    json!({"node-name": name, "driver": "blklogwrites", "file": file(image), "log": file(&log_of(image))})
}

fn log_of(image: &Path) -> PathBuf {
    image.with_extension("log")
}

struct Entry<'a> {
    offset: u64,
    data: &'a [u8],
    is_flush: bool,
}

/// The format is that of Linux's dm-log-writes: after a superblock, each request is a sector
/// followed by its data. A request that the cut overtook leaves zeros, which read as empty entries.
fn entries(log: &[u8]) -> Vec<Entry<'_>> {
    let (mut rest, mut entries) = (&log[SECTOR..], Vec::new());
    while let Some(header) = rest.split_off(..SECTOR) {
        let field = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
        let Some(data) = rest.split_off(..field(1) as usize * SECTOR) else {
            break;
        };
        entries.push(Entry {
            offset: field(0) * SECTOR as u64,
            data,
            is_flush: field(2) & FLUSH != 0,
        });
    }
    entries
}
