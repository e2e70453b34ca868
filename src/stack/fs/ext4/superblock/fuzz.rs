//! What must hold for any superblock.
#![allow(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    clippy::unwrap_used
)]

use super::*;
use crate::sys::fields::{le64, put};

/// Eight bytes give the device's size. Each five after them change one field.
pub(crate) fn run(data: &[u8]) {
    Superblock::parse(data);
    let Some(room) = le64(data, 0) else { return };
    let change = |piece: &[u8]| (usize::from(piece[0]) * 4, le32(piece, 1).unwrap());
    let changes: Vec<_> = data[8..].chunks_exact(5).map(change).collect();
    if let Some(superblock) = Superblock::parse(&image(&changes)) {
        check_geometry(&superblock, Bytes(room));
    }
}

pub(super) fn check_geometry(superblock: &Superblock, room: Bytes) {
    assert!(superblock.fit(room) <= room, "{superblock:?} in {room:?}");
    let most = superblock.ceiling().unwrap().size.0 / superblock.block_size;
    assert!(superblock.is_64bit() || most < 1 << 32, "{superblock:?}");
    let inodes = superblock.groups(most) * superblock.group_inodes.get();
    assert!(inodes < 1 << 32, "{superblock:?}");
    superblock.adds_plain_groups_under_meta_bg();
    superblock.journal_ceiling(room.0);
}

/// What mke2fs makes of 1 GiB by default, with some 32-bit fields changed.
pub(super) fn image(changes: &[(usize, u64)]) -> Vec<u8> {
    let defaults = [
        (0x4, 262_144),
        (0x18, 2),
        (0x20, 32768),
        (0x28, 8192),
        (0x38, 0x0001_ef53),
        (0x4c, 1),
        (0x58, 256),
        (0x5c, RESIZE_INODE),
        (0x60, IS_64BIT),
        (0x64, SPARSE_SUPER),
        (0xcc, 127 << 16),
        (0xfc, 64 << 16),
    ];
    let mut bytes = vec![0; 1024];
    for (offset, value) in defaults.iter().chain(changes) {
        put(&mut bytes, *offset, &value.to_le_bytes()[..4]).unwrap();
    }
    bytes
}
