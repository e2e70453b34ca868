//! The ioctls of ext4, XFS and Btrfs. Each takes any open file of the filesystem.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use linux_raw_sys::btrfs::{btrfs_ioctl_dev_info_args, btrfs_ioctl_fs_info_args};
use nix::errno::Errno;

use super::{fields, malformed};
use crate::model::Bytes;

/// `struct xfs_fsop_geom_v4`, which every kernel in use knows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct XfsGeometry {
    pub(crate) block_size: u32,
    realtime_extent_size: u32,
    pub(crate) group_blocks: u32,
    group_count: u32,
    log_blocks: u32,
    sector_size: u32,
    inode_size: u32,
    max_inode_percent: u32,
    pub(crate) data_blocks: u64,
    pub(crate) realtime_blocks: u64,
    unused: [u32; 11],
    flags: u32,
    rest: [u32; 4],
}

/// `struct xfs_fsop_geom`, which goes on where the older one ends.
#[repr(C)]
#[derive(Default)]
struct XfsFullGeometry {
    older: XfsGeometry,
    health: [u32; 2],
    realtime_group_extents: u32,
    realtime_group_count: u32,
    realtime_start: u64,
    rest: [u64; 15],
}

/// A realtime section on the data section's device. Both figures are in blocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct XfsZones {
    pub(crate) start: u64,
    pub(crate) zone_blocks: u32,
}

/// `struct xfs_growfs_data`.
#[repr(C)]
struct XfsGrowData {
    blocks: u64,
    max_inode_percent: u32,
}

/// `struct xfs_fs_eofblocks`.
#[repr(C)]
struct XfsEofBlocks {
    version: u32,
    flags: u32,
    filters: [u64; 15],
}

/// `struct btrfs_ioctl_space_info`: the chunks of one type and RAID profile.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BtrfsSpace {
    pub(crate) flags: u64,
    pub(crate) total: u64,
    pub(crate) used: u64,
}

/// `struct btrfs_ioctl_space_args`, with more slots than there are types and profiles.
#[repr(C)]
struct BtrfsSpaces {
    slots: u64,
    count: u64,
    spaces: [BtrfsSpace; 40],
}

/// `struct btrfs_ioctl_vol_args`.
#[repr(C)]
struct BtrfsVolumeArguments {
    unused: i64,
    text: [u8; 4088],
}

const _: () = assert!(size_of::<XfsGeometry>() == 112);
const _: () = assert!(size_of::<XfsFullGeometry>() == 256);
const _: () = assert!(size_of::<XfsEofBlocks>() == 128);
const _: () = assert!(size_of::<BtrfsVolumeArguments>() == 4096);

mod raw {
    use super::*;

    nix::ioctl_write_ptr!(ext4_resize, b'f', 16, u64);
    nix::ioctl_read!(xfs_geometry, b'X', 124, XfsGeometry);
    nix::ioctl_read!(xfs_full_geometry, b'X', 126, XfsFullGeometry);
    nix::ioctl_write_ptr!(xfs_grow, b'X', 110, XfsGrowData);
    nix::ioctl_read!(xfs_free_eofblocks, b'X', 58, XfsEofBlocks);
    // The request has the size of the header alone.
    nix::ioctl_readwrite_bad!(
        btrfs_spaces,
        nix::request_code_readwrite!(0x94, 20, 16),
        BtrfsSpaces
    );
    nix::ioctl_write_ptr!(btrfs_resize, 0x94, 3, BtrfsVolumeArguments);
    nix::ioctl_readwrite!(btrfs_member, 0x94, 30, btrfs_ioctl_dev_info_args);
    nix::ioctl_read!(btrfs_info, 0x94, 31, btrfs_ioctl_fs_info_args);
}

pub(crate) fn ext4_resize(file: &File, blocks: u64) -> io::Result<()> {
    // SAFETY: the kernel reads one u64, which outlives the call.
    unsafe { raw::ext4_resize(file.as_raw_fd(), &blocks) }?;
    Ok(())
}

/// The most blocks that one transaction may have, in the journal that jbd2 calls `journal`.
pub(crate) fn largest_transaction(journal: &str) -> io::Result<u64> {
    let info = std::fs::read_to_string(format!("/proc/fs/jbd2/{journal}/info"))?;
    let blocks = (info.split_once("each up to ")).and_then(|(_, rest)| rest.split(' ').next());
    (blocks.and_then(|it| it.parse().ok())).ok_or_else(|| malformed("journal statistics"))
}

/// Returns once the filesystem is not frozen. No call asks that, so this one waits for write access
/// and then fails: no filesystem has attributes in this namespace.
pub(crate) fn wait_for_thaw(file: &File) {
    // SAFETY: the name is a C string that outlives the call.
    unsafe { nix::libc::fremovexattr(file.as_raw_fd(), c"volgrow.none".as_ptr()) };
}

pub(crate) fn xfs_geometry(file: &File) -> io::Result<XfsGeometry> {
    let mut geometry = XfsGeometry::default();
    // SAFETY: the kernel fills a structure of the size in the request; any bytes are valid in it.
    unsafe { raw::xfs_geometry(file.as_raw_fd(), &mut geometry) }?;
    Ok(geometry)
}

pub(crate) fn xfs_internal_zones(
    file: &File,
    geometry: &XfsGeometry,
) -> io::Result<Option<XfsZones>> {
    const ZONED: u32 = 1 << 27;
    // Only kernels that know the full structure have zones.
    if geometry.flags & ZONED == 0 {
        return Ok(None);
    }
    let mut full = XfsFullGeometry::default();
    // SAFETY: the kernel fills a structure of the size in the request; any bytes are valid in it.
    unsafe { raw::xfs_full_geometry(file.as_raw_fd(), &mut full) }?;
    Ok((full.realtime_start != 0).then_some(XfsZones {
        start: full.realtime_start,
        zone_blocks: full.realtime_group_extents,
    }))
}

/// Sets the size of the data section. The call always sets the inode share too, so the present
/// one is passed back.
pub(crate) fn xfs_resize(file: &File, present: &XfsGeometry, blocks: u64) -> io::Result<()> {
    let request = XfsGrowData {
        blocks,
        max_inode_percent: present.max_inode_percent,
    };
    // SAFETY: the kernel reads a structure of the size in the request, which outlives the call.
    unsafe { raw::xfs_grow(file.as_raw_fd(), &request) }?;
    Ok(())
}

/// Frees what XFS has set aside past the ends of files, as it does itself when it runs short. What
/// a program has allocated stays. The call waits for each file's lock.
pub(crate) fn xfs_free_preallocation(file: &File) -> io::Result<()> {
    // Otherwise it skips files with unwritten data, which are those that have preallocation.
    const SYNC: u32 = 1;
    let mut request = XfsEofBlocks {
        version: 1,
        flags: SYNC,
        filters: [0; 15],
    };
    // SAFETY: the kernel reads a structure of the size in the request, which outlives the call.
    unsafe { raw::xfs_free_eofblocks(file.as_raw_fd(), &mut request) }?;
    Ok(())
}

pub(crate) fn btrfs_spaces(file: &File) -> io::Result<Vec<BtrfsSpace>> {
    let mut answer = BtrfsSpaces {
        slots: 40,
        count: 0,
        spaces: [BtrfsSpace::default(); 40],
    };
    // SAFETY: the kernel fills at most `slots` entries after the header; any bytes are valid in them.
    unsafe { raw::btrfs_spaces(file.as_raw_fd(), &mut answer) }?;
    let count = answer.count.try_into().unwrap_or(usize::MAX);
    Ok(answer.spaces.into_iter().take(count).collect())
}

pub(crate) fn btrfs_info(file: &File) -> io::Result<btrfs_ioctl_fs_info_args> {
    // SAFETY: the structure holds only integers, so zeroes are valid.
    let mut info = unsafe { std::mem::zeroed() };
    // SAFETY: the kernel fills a structure of the size in the request; any bytes are valid in it.
    unsafe { raw::btrfs_info(file.as_raw_fd(), &mut info) }?;
    Ok(info)
}

/// How much of the member device `id` the filesystem spans.
pub(crate) fn btrfs_member_size(file: &File, id: u64) -> io::Result<Bytes> {
    // SAFETY: the structure holds only integers, so zeroes are valid.
    let mut member: btrfs_ioctl_dev_info_args = unsafe { std::mem::zeroed() };
    member.devid = id;
    // SAFETY: the kernel fills a structure of the size in the request; any bytes are valid in it.
    unsafe { raw::btrfs_member(file.as_raw_fd(), &mut member) }?;
    Ok(Bytes(member.total_bytes))
}

/// Adds to a member. Unlike a new total, a gain cannot shrink it, whoever resized it meanwhile.
pub(crate) fn btrfs_extend(file: &File, id: u64, gain: Bytes) -> io::Result<()> {
    let mut request = BtrfsVolumeArguments {
        unused: 0,
        text: [0; 4088],
    };
    fields::put(&mut request.text, 0, format!("{id}:+{}", gain.0).as_bytes())
        .ok_or_else(|| malformed("resize request"))?;
    // SAFETY: the kernel reads a structure of the size in the request, which outlives the call.
    match unsafe { raw::btrfs_resize(file.as_raw_fd(), &request) }? {
        0 => Ok(()),
        // Btrfs reports a running balance or replace with a positive number, not an errno.
        _ => Err(Errno::EBUSY.into()),
    }
}
