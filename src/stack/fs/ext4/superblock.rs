//! The ext4 superblock, and the sizes that follow from it. Pure.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
#[cfg(test)]
mod tests;

use std::num::NonZeroU64;

use crate::model::{Bytes, Finding, Reason};
use crate::stack::node::Ceiling;
use crate::sys::fields::{le16, le32};

// s_state
const CLEANLY_UNMOUNTED: u64 = 1;
const ERRORS: u64 = 2;
// s_first_error_errcode and s_last_error_errcode, since Linux 5.6: EIO, ENOSPC and EROFS
const IO_ERROR_CODES: [u8; 3] = [2, 6, 8];
// s_feature_compat
const HAS_JOURNAL: u64 = 0x4;
const RESIZE_INODE: u64 = 0x10;
const SPARSE_SUPER2: u64 = 0x200;
// s_feature_incompat
const NEEDS_RECOVERY: u64 = 0x4;
const META_BG: u64 = 0x10;
const IS_64BIT: u64 = 0x80;
const FLEX_BG: u64 = 0x200;
// s_feature_ro_compat
const SPARSE_SUPER: u64 = 0x1;
const BIGALLOC: u64 = 0x200;
const METADATA_CSUM: u64 = 0x400;

/// mke2fs and resize2fs drop a last group with fewer data blocks.
const MIN_LAST_GROUP_DATA_BLOCKS: u64 = 50;
const MAX_32_BIT: u64 = u32::MAX as u64;

/// The fields that growth depends on. Counts are in filesystem blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Superblock {
    pub(super) block_size: NonZeroU64,
    blocks: u64,
    first_block: u64,
    cluster_blocks: NonZeroU64,
    group_blocks: NonZeroU64,
    group_inodes: NonZeroU64,
    inode_table_blocks: u64,
    descriptors_per_block: NonZeroU64,
    reserved_descriptor_blocks: u64,
    first_meta_bg: u64,
    /// Groups in a flex group.
    flex_size: NonZeroU64,
    /// Zero for an external journal, which lies on `journal_device`.
    pub(super) journal_inode: u64,
    pub(super) journal_device: u64,
    state: u64,
    /// Whether the first or last error on record is an I/O error of the present mount.
    pub(super) io_error_since_mount: bool,
    compat: u64,
    incompat: u64,
    ro_compat: u64,
}

impl Superblock {
    /// `None` unless the bytes are a superblock with a possible geometry.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        const MAGIC: u64 = 0xef53;
        let (incompat, ro_compat) = (le32(bytes, 0x60)?, le32(bytes, 0x64)?);
        let wide = incompat & IS_64BIT != 0;
        let kibibytes = |at, most| {
            le32(bytes, at)
                .filter(|&log| log <= most)
                .map(|log| 1024 << log)
        };
        let block_size = NonZeroU64::new(kibibytes(0x18, 6)?)?;
        let cluster_size: u64 = match ro_compat & BIGALLOC {
            0 => block_size.get(),
            _ => kibibytes(0x1c, 20)?,
        };
        let inode_size = if le32(bytes, 0x4c)? == 0 {
            128
        } else {
            le16(bytes, 0x58)?
        };
        let descriptor_size = if wide { le16(bytes, 0xfe)? } else { 32 };
        let high_blocks = if wide { le32(bytes, 0x150)? } else { 0 };
        let group_inodes = NonZeroU64::new(le32(bytes, 0x28)?)?;
        let mount_time = le32(bytes, 0x2c)?;
        let is_recent_io_error = |time, code: usize| {
            Some(le32(bytes, time)? >= mount_time && IO_ERROR_CODES.contains(bytes.get(code)?))
        };
        let parsed = Self {
            block_size,
            blocks: (high_blocks << 32) | le32(bytes, 0x4)?,
            first_block: le32(bytes, 0x14)?,
            cluster_blocks: NonZeroU64::new(cluster_size / block_size)?,
            group_blocks: NonZeroU64::new(le32(bytes, 0x20)?)?,
            group_inodes,
            inode_table_blocks: (group_inodes.get().checked_mul(inode_size)?)
                .div_ceil(block_size.get()),
            descriptors_per_block: NonZeroU64::new(block_size.get().checked_div(descriptor_size)?)?,
            reserved_descriptor_blocks: le16(bytes, 0xce)?,
            first_meta_bg: le32(bytes, 0x104)?,
            flex_size: match (incompat & FLEX_BG, bytes.get(0x174)?) {
                (FLEX_BG, &log @ 1..=31) => NonZeroU64::new(1 << log)?,
                _ => NonZeroU64::MIN,
            },
            journal_inode: le32(bytes, 0xe0)?,
            journal_device: le32(bytes, 0xe4)?,
            state: le16(bytes, 0x3a)?,
            io_error_since_mount: is_recent_io_error(0x198, 0x27a)?
                || is_recent_io_error(0x1cc, 0x27b)?,
            compat: le32(bytes, 0x5c)?,
            incompat,
            ro_compat,
        };
        let possible = le16(bytes, 0x38)? == MAGIC
            && parsed.first_block <= 1
            && parsed.blocks > parsed.first_block
            && parsed.blocks.checked_mul(block_size.get()).is_some();
        possible.then_some(parsed)
    }

    pub(super) fn size(&self) -> Bytes {
        self.bytes(self.blocks)
    }

    pub(super) fn has_errors(&self) -> bool {
        self.state & ERRORS != 0
    }

    pub(super) fn is_clean(&self) -> bool {
        self.state == CLEANLY_UNMOUNTED && self.incompat & NEEDS_RECOVERY == 0
    }

    pub(super) fn has_journal(&self) -> bool {
        self.compat & HAS_JOURNAL != 0
    }

    /// Whether all changes are known to be on the disk, as after an orderly remount to read-only.
    pub(super) fn is_journal_flushed(&self) -> bool {
        self.has_journal() && self.incompat & NEEDS_RECOVERY == 0
    }

    pub(super) fn has_sparse_super2(&self) -> bool {
        self.compat & SPARSE_SUPER2 != 0
    }

    /// Reserved descriptor blocks need the resize inode, and that excludes meta_bg.
    pub(super) fn is_inconsistent(&self) -> bool {
        if self.compat & RESIZE_INODE == 0 {
            self.reserved_descriptor_blocks != 0
        } else {
            self.has_meta_bg()
        }
    }

    /// Whether the next group would be described in the contiguous table while meta_bg is on, as
    /// it is from the first growth without a resize inode. Unfixed kernels then write that
    /// table's backups over file data.
    pub(super) fn adds_plain_groups_under_meta_bg(&self) -> bool {
        self.compat & RESIZE_INODE == 0
            && self.groups(self.blocks) / self.descriptors_per_block < self.contiguous_table()
    }

    pub(super) fn is_small_block_bigalloc(&self) -> bool {
        self.ro_compat & BIGALLOC != 0 && self.block_size.get() == 1024
    }

    /// The size to grow to first, on the way to `to`. If the last group begins a flex group and the
    /// new last one lies in the next, Linux 6.8 to 6.11.2 hits a BUG (CVE-2024-49880), and again after
    /// the reboot. A version number cannot tell a vendor's fixed kernel, so none is trusted.
    pub(super) fn first_step(&self, to: Bytes) -> Option<Bytes> {
        let last_group = |blocks| self.groups(blocks).saturating_sub(1);
        let last = last_group(self.blocks);
        let added = last_group(to.0 / self.block_size).saturating_sub(last);
        let flex = self.flex_size;
        let is_exposed = flex > NonZeroU64::MIN && last % flex == 0 && added / flex == 1;
        is_exposed.then(|| self.size_with_groups(last.saturating_add(2)))
    }

    /// The size that the filesystem takes in `room`: whole clusters, less a useless last group.
    pub(super) fn fit(&self, room: Bytes) -> Bytes {
        let mut blocks = room.0 / self.block_size;
        // A device of exactly 2^32 blocks is common, and its last block is no shortfall.
        if !self.is_64bit() && blocks == 1 << 32 {
            blocks = MAX_32_BIT;
        }
        blocks = blocks.saturating_sub(blocks % self.cluster_blocks);
        let tail = blocks.saturating_sub(self.first_block) % self.group_blocks;
        if tail < self.smallest_last_group(self.groups(blocks)) {
            blocks = blocks.saturating_sub(tail);
        }
        self.bytes(blocks)
    }

    /// The fewest blocks that the last of `groups` groups must have, both for the kernel to keep
    /// it and for e2fsprogs to think it worthwhile. Growing does not change the answer.
    fn smallest_last_group(&self, groups: u64) -> u64 {
        let last = groups.saturating_sub(1);
        let table = self.contiguous_table();
        let backup = |table: u64| {
            if self.has_backup(last) {
                table.saturating_add(1)
            } else {
                0
            }
        };

        let kernel_copies = if last / self.descriptors_per_block < table {
            backup(table)
        } else {
            let (place, count) = (
                last % self.descriptors_per_block,
                self.descriptors_per_block,
            );
            let has_descriptors = place <= 1 || place.saturating_add(1) == count.get();
            backup(0).saturating_add(has_descriptors.into())
        };
        let for_kernel = kernel_copies
            .saturating_add(self.cluster_blocks.get())
            .saturating_add(1);
        let tool_copies = backup(table.max(self.descriptor_blocks(groups)));
        let for_tools = tool_copies.saturating_add(MIN_LAST_GROUP_DATA_BLOCKS);
        let bitmaps_and_inodes = self.inode_table_blocks.saturating_add(2);
        for_kernel.max(for_tools).saturating_add(bitmaps_and_inodes)
    }

    /// Adding groups is one journal transaction, which touches every reserved descriptor block. If
    /// that exceeds `largest_transaction`, the kernel gives ENOSPC. If it does so only with the
    /// journal's own blocks, kernels without commit 27ba5b67312a hang or hit a BUG. The last group
    /// can still be filled.
    pub(super) fn journal_ceiling(&self, largest_transaction: u64) -> Option<Ceiling> {
        let needed = (self.credits_to_add_groups())
            .saturating_add(self.journal_overhead(largest_transaction));
        (needed > largest_transaction).then(|| {
            let size = self.size_with_groups(self.groups(self.blocks));
            let message = format!(
                "The filesystem cannot grow past {size} while it is mounted: that takes {needed} \
                 blocks of its journal at once, and this kernel allows {largest_transaction}. \
                 Unmount it and run resize2fs, or give it a larger journal with tune2fs."
            );
            Ceiling {
                size,
                finding: Finding::new(Reason::JournalTooSmall, message),
            }
        })
    }

    /// What the kernel's `ext4_flex_group_add` asks of the journal.
    fn credits_to_add_groups(&self) -> u64 {
        const FIXED: u64 = 4;
        const REVOKED_CLUSTERS: u64 = 8;
        let revoke_space = self.block_size.get().saturating_sub(20);
        let revoked = self.cluster_blocks.get().saturating_mul(REVOKED_CLUSTERS);
        FIXED
            .saturating_add(self.descriptor_blocks(self.flex_size.get()))
            .saturating_add(self.reserved_descriptor_blocks)
            .saturating_add(revoked.div_ceil(revoke_space / 8))
    }

    /// The commit block and the descriptor blocks that every transaction keeps for itself.
    fn journal_overhead(&self, largest_transaction: u64) -> u64 {
        let (headers, tag_size) = match (self.ro_compat & METADATA_CSUM != 0, self.is_64bit()) {
            (true, _) => (48, 16),
            (false, true) => (44, 12),
            (false, false) => (44, 8),
        };
        let tags = self
            .block_size
            .get()
            .saturating_sub(headers)
            .checked_div(tag_size);
        (largest_transaction.div_ceil(tags.unwrap_or(1))).saturating_add(1)
    }

    /// The lowest of the limits on online growth.
    pub(super) fn ceiling(&self) -> Option<Ceiling> {
        let inodes = Some((
            self.size_with_groups(MAX_32_BIT / self.group_inodes),
            Reason::InodeCountLimit,
            "it would have more than 2^32 inodes. Copy the data to a filesystem made at the size \
             wanted",
        ));
        // The kernel does not check this one: the block count would wrap.
        let block_numbers = (!self.is_64bit()).then(|| {
            (
                self.fit(self.bytes(MAX_32_BIT)),
                Reason::BlockCountLimit,
                "it lacks the 64bit feature. Unmount it and convert it with `resize2fs -b`",
            )
        });
        // resize2fs stops here too. Growing turns meta_bg on, which must not move the ceiling.
        let made_with_meta_bg = self.has_meta_bg() && self.first_meta_bg == 0;
        let table_room = self.group_blocks.get().saturating_sub(self.first_block);
        let described =
            self.size_with_groups(table_room.saturating_mul(self.descriptors_per_block.get()));
        let descriptors = (!made_with_meta_bg && self.size() <= described).then_some((
            described,
            Reason::DescriptorLimit,
            "its group descriptors would outgrow one group. Copy the data to a filesystem made \
             at the size wanted",
        ));

        let limits = [block_numbers, inodes, descriptors].into_iter().flatten();
        let (size, reason, why) = limits.min_by_key(|&(size, ..)| size)?;
        let message = format!("The filesystem cannot grow past {size}: {why}.");
        Some(Ceiling {
            size,
            finding: Finding::new(reason, message),
        })
    }

    /// The blocks of the descriptor table that follows each superblock, reserve included. Groups
    /// beyond it keep their descriptors in meta_bg's way.
    fn contiguous_table(&self) -> u64 {
        if self.has_meta_bg() {
            return self.first_meta_bg;
        }
        let used = self.descriptor_blocks(self.groups(self.blocks));
        used.saturating_add(self.reserved_descriptor_blocks)
    }

    fn has_backup(&self, group: u64) -> bool {
        let is_power_of = |base: u64| {
            group
                .checked_ilog(base)
                .and_then(|log| base.checked_pow(log))
                == Some(group)
        };
        self.ro_compat & SPARSE_SUPER == 0 || group == 0 || [3, 5, 7].into_iter().any(is_power_of)
    }

    fn has_meta_bg(&self) -> bool {
        self.incompat & META_BG != 0
    }

    fn is_64bit(&self) -> bool {
        self.incompat & IS_64BIT != 0
    }

    fn groups(&self, blocks: u64) -> u64 {
        blocks
            .saturating_sub(self.first_block)
            .div_ceil(self.group_blocks.get())
    }

    fn size_with_groups(&self, groups: u64) -> Bytes {
        let blocks = groups.saturating_mul(self.group_blocks.get());
        self.bytes(blocks.saturating_add(self.first_block))
    }

    fn descriptor_blocks(&self, groups: u64) -> u64 {
        groups.div_ceil(self.descriptors_per_block.get())
    }

    fn bytes(&self, blocks: u64) -> Bytes {
        Bytes(blocks.saturating_mul(self.block_size.get()))
    }
}
