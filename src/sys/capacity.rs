//! Asks SCSI and NVMe devices for their size, which leaves the kernel's view of them alone.
//!
//! A command that times out starts the kernel's error recovery, which can reset a controller and
//! all its disks. So no timeout here is shorter than the kernel's own.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use nix::fcntl::OFlag;

use super::fields::{array, le64};
use super::{Device, malformed};
use crate::model::Bytes;

/// What the kernel gives an SG_IO request that names no timeout.
const DEFAULT_SCSI_TIMEOUT_SECONDS: u32 = 60;
/// Leaves it to `nvme_core.admin_timeout`.
const DEFAULT_NVME_TIMEOUT: u32 = 0;

/// `struct sg_io_hdr`.
#[repr(C)]
struct ScsiRequest {
    interface: c_int,
    direction: c_int,
    command_length: u8,
    sense_capacity: u8,
    vector_count: u16,
    data_length: u32,
    data: *mut u8,
    command: *const u8,
    sense: *mut u8,
    timeout_ms: u32,
    flags: u32,
    pack_id: c_int,
    user_pointer: *mut c_void,
    statuses: [u8; 8],
    residue: c_int,
    duration_ms: u32,
    info: u32,
}

/// `struct nvme_passthru_cmd`.
#[repr(C)]
#[derive(Default)]
struct NvmeRequest {
    opcode: u8,
    flags: [u8; 3],
    namespace: u32,
    unused: [u64; 2],
    data: u64,
    metadata_length: u32,
    data_length: u32,
    arguments: [u32; 6],
    timeout_ms: u32,
    result: u32,
}

const _: () = assert!(size_of::<NvmeRequest>() == 72);

mod raw {
    use super::*;

    nix::ioctl_readwrite_bad!(scsi, 0x2285, ScsiRequest);
    nix::ioctl_readwrite!(nvme_admin, b'N', 0x41, NvmeRequest);
}

/// A healthy path that the array keeps in reserve, and that answers little but whether it is there.
#[derive(Debug, thiserror::Error)]
#[error("the path is on standby")]
pub(crate) struct Standby;

/// The answer to READ CAPACITY. The error can be [`Standby`].
pub(crate) fn of_scsi(device: &Device) -> io::Result<Bytes> {
    const READ_CAPACITY_10: [u8; 10] = [0x25, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    const READ_CAPACITY_16: [u8; 16] = [0x9e, 0x10, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 32, 0, 0];
    let be32 = |reply: &[u8], at| array(reply, at).map(|field| u32::from_be_bytes(field).into());

    let disk = device.open_with(OFlag::O_RDONLY | OFlag::O_NONBLOCK)?;
    let timeout_ms = scsi_timeout_ms(device.read("device/timeout")?);

    // Every disk knows the short form, and says so when it is too large for it.
    let short = scsi_read::<8>(&disk, &READ_CAPACITY_10, timeout_ms)?;
    let (last_block, block_size) = if be32(&short, 0) == Some(u64::from(u32::MAX)) {
        let long = scsi_read::<32>(&disk, &READ_CAPACITY_16, timeout_ms)?;
        (array(&long, 0).map(u64::from_be_bytes), be32(&long, 8))
    } else {
        (be32(&short, 0), be32(&short, 4))
    };
    last_block
        .and_then(|last| last.checked_add(1)?.checked_mul(block_size?))
        .filter(|&bytes| bytes != 0)
        .map(Bytes)
        .ok_or_else(|| malformed("READ CAPACITY reply"))
}

fn scsi_timeout_ms(disk_timeout_seconds: u32) -> u32 {
    let seconds = disk_timeout_seconds.max(DEFAULT_SCSI_TIMEOUT_SECONDS);
    // The kernel converts it as a signed number.
    seconds.saturating_mul(1000).min(i32::MAX.unsigned_abs())
}

fn scsi_read<const N: usize>(disk: &File, command: &[u8], timeout_ms: u32) -> io::Result<[u8; N]> {
    const FROM_DEVICE: c_int = -3;
    const FAILED: u32 = 1;
    // A disk that was just resized first reports a unit attention, and may have more queued.
    const ATTEMPTS: usize = 5;
    const CHECK_CONDITION: u8 = 2;
    const SENSE_LENGTH: u8 = 32;

    for _ in 0..ATTEMPTS {
        let (mut reply, mut sense) = ([0; N], [0; SENSE_LENGTH as usize]);
        let mut request = ScsiRequest {
            interface: b'S'.into(),
            direction: FROM_DEVICE,
            command_length: command.len().try_into().map_err(io::Error::other)?,
            sense_capacity: SENSE_LENGTH,
            vector_count: 0,
            data_length: N.try_into().map_err(io::Error::other)?,
            data: reply.as_mut_ptr(),
            command: command.as_ptr(),
            sense: sense.as_mut_ptr(),
            timeout_ms,
            flags: 0,
            pack_id: 0,
            user_pointer: null_mut(),
            statuses: [0; 8],
            residue: 0,
            duration_ms: 0,
            info: 0,
        };
        // SAFETY: the buffers outlive the call and have the lengths that the request states.
        unsafe { raw::scsi(disk.as_raw_fd(), &mut request) }?;
        if request.info & FAILED == 0 {
            return Ok(reply);
        }
        if request.statuses[0] != CHECK_CONDITION {
            break;
        } else if says_standby(&sense) {
            return Err(io::Error::other(Standby));
        }
    }
    Err(io::Error::other("READ CAPACITY failed"))
}

/// Whether sense data, in either format, is NOT READY with "target port in standby state".
fn says_standby(sense: &[u8]) -> bool {
    let (key, code) = match *sense {
        [0x70 | 0xf0, _, key, ..] => (key, array(sense, 12)),
        [0x72, key, ..] => (key, array(sense, 2)),
        _ => return false,
    };
    (key & 0x0f, code) == (2, Some([0x04, 0x0b]))
}

/// The answer to Identify Namespace.
pub(crate) fn of_nvme(device: &Device) -> io::Result<Bytes> {
    const IDENTIFY: u8 = 6;
    let file = device.open()?;
    let mut reply = [0_u8; 4096];
    let mut request = NvmeRequest {
        opcode: IDENTIFY,
        namespace: device.read("nsid")?,
        data: reply.as_mut_ptr().expose_provenance() as u64,
        data_length: 4096,
        timeout_ms: DEFAULT_NVME_TIMEOUT,
        ..NvmeRequest::default()
    };
    // SAFETY: the buffer outlives the call and has the length that the request states.
    match unsafe { raw::nvme_admin(file.as_raw_fd(), &mut request) }? {
        0 => namespace_size(&reply).ok_or_else(|| malformed("Identify reply")),
        status => Err(io::Error::other(format!(
            "Identify gave status {status:#x}"
        ))),
    }
}

fn namespace_size(identity: &[u8]) -> Option<Bytes> {
    let selector = identity.get(26)?;
    let format = (selector & 0x0f) | ((selector & 0x60) >> 1);
    let shift = identity.get(128..)?.chunks(4).nth(format.into())?.get(2)?;
    let bytes = le64(identity, 0)?.checked_mul(1_u64.checked_shl((*shift).into())?)?;
    (bytes != 0).then_some(Bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn standby_is_told_from_other_failures_in_both_formats_of_sense_data() {
        let fixed = |key, qualifier| [0x70, 0, key, 0, 0, 0, 0, 10, 0, 0, 0, 0, 4, qualifier];
        assert!(says_standby(&fixed(2, 0x0b)) && says_standby(&[0x72, 2, 4, 0x0b]));
        let (unavailable, unit_attention) = (fixed(2, 0x0c), fixed(6, 0x0b));
        for other in [&unavailable[..], &unit_attention, &[0x70, 0, 2], &[0; 32]] {
            assert!(!says_standby(other), "{other:?}");
        }
    }

    #[test]
    fn a_scsi_timeout_is_never_below_the_disks_or_the_default() {
        let timeouts = [0, 30, 180, u32::MAX].map(scsi_timeout_ms);
        assert_eq!(timeouts, [60_000, 60_000, 180_000, 0x7fff_ffff]);
    }
}
