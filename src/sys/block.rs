//! The ioctls of loop devices and partitions.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use linux_raw_sys::loop_device::{LOOP_GET_STATUS64, LOOP_SET_CAPACITY, loop_info64};

use crate::model::Bytes;

/// `struct blkpg_ioctl_arg`.
#[repr(C)]
struct PartitionRequest {
    operation: c_int,
    flags: c_int,
    length: c_int,
    data: *const c_void,
}

/// `struct blkpg_partition`.
#[repr(C)]
struct PartitionExtent {
    start: i64,
    length: i64,
    number: c_int,
    unused_names: [u8; 128],
}

mod raw {
    use super::*;

    nix::ioctl_read_bad!(loop_status, LOOP_GET_STATUS64, loop_info64);
    nix::ioctl_none_bad!(loop_refresh, LOOP_SET_CAPACITY);
    nix::ioctl_write_ptr_bad!(partition, linux_raw_sys::ioctl::BLKPG, PartitionRequest);
}

pub(crate) fn loop_status(device: &File) -> io::Result<loop_info64> {
    // SAFETY: the structure holds only integers, so zeroes are valid.
    let mut status = unsafe { std::mem::zeroed() };
    // SAFETY: the kernel fills one loop_info64; any bytes are valid in it.
    unsafe { raw::loop_status(device.as_raw_fd(), &mut status) }?;
    Ok(status)
}

/// Makes a loop device follow its file, up or down.
pub(crate) fn loop_refresh(device: &File) -> io::Result<()> {
    // SAFETY: the call takes no argument.
    unsafe { raw::loop_refresh(device.as_raw_fd()) }?;
    Ok(())
}

/// Changes the kernel's view of a partition, and nothing on the disk.
pub(crate) fn resize_partition(
    disk: &File,
    number: u16,
    start: Bytes,
    length: Bytes,
) -> io::Result<()> {
    const RESIZE: c_int = 3;
    let extent = PartitionExtent {
        start: start.0.try_into().map_err(io::Error::other)?,
        length: length.0.try_into().map_err(io::Error::other)?,
        number: number.into(),
        unused_names: [0; 128],
    };
    let request = PartitionRequest {
        operation: RESIZE,
        flags: 0,
        length: size_of_val(&extent).try_into().map_err(io::Error::other)?,
        data: (&raw const extent).cast(),
    };
    // SAFETY: the kernel reads the request and the extent it points to; both outlive the call.
    unsafe { raw::partition(disk.as_raw_fd(), &request) }?;
    Ok(())
}
