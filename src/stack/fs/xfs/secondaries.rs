//! XFS's secondary superblocks. The kernel updates them after it has committed a growth, and does
//! not log that. xfs_repair takes the size that most of them have.

use std::io;
use std::os::unix::fs::FileExt;

use nix::fcntl::{OFlag, PosixFadviseAdvice, posix_fadvise};

use crate::model::Bytes;
use crate::sys::fields::array;
use crate::sys::{Device, DirectDisk};

/// Enough to find a stale majority, however many groups there are.
const MOST_READ: u64 = 32;

/// Whether one of them has fewer than `blocks` data blocks.
pub(super) fn are_stale(
    device: &Device,
    blocks: u64,
    groups: u64,
    group_size: Bytes,
) -> io::Result<bool> {
    let offsets = || sample(groups).map(|group| group.saturating_mul(group_size.0));
    let cached = device.open()?;
    posix_fadvise(&cached, 0, 0, PosixFadviseAdvice::POSIX_FADV_RANDOM)?;
    let mut all_match = true;
    for offset in offsets() {
        let mut start = [0; 16];
        cached.read_exact_at(&mut start, offset)?;
        all_match = data_blocks(&start) == Some(blocks);
        if !all_match {
            break;
        }
    }
    if all_match {
        return Ok(false);
    }

    // XFS writes past the device's page cache, which may be all that is stale.
    posix_fadvise(&cached, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    let disk = DirectDisk::open(device, OFlag::O_RDONLY)?;
    for offset in offsets() {
        let start = disk.read_sector_at(offset)?;
        if data_blocks(&start).is_some_and(|found| found < blocks) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Groups spread evenly, from the last, which the kernel also writes last. Group 0 has the primary.
fn sample(groups: u64) -> impl Iterator<Item = u64> {
    let step = usize::try_from(groups.div_ceil(MOST_READ)).unwrap_or(usize::MAX);
    (1..groups).rev().step_by(step.max(1))
}

fn data_blocks(superblock: &[u8]) -> Option<u64> {
    let blocks = array(superblock, 8).map(u64::from_be_bytes);
    blocks.filter(|_| superblock.starts_with(b"XFSB"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_is_bounded_and_starts_at_the_last_group() {
        assert_eq!(sample(1).count(), 0);
        assert_eq!(Vec::from_iter(sample(4)), [3, 2, 1]);
        assert_eq!(sample(100_000).count(), 32);
    }
}
