//! Device-mapper tables. A table can hold a key, so every copy is wiped, and none can be printed.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use nix::sys::stat::makedev;
use zeroize::Zeroizing;

use super::fields::{array, c_text, put};
use super::{SECTOR, malformed};
use crate::model::{Bytes, DeviceNumber};

// Commands.
const RESUME: u8 = 6;
const LOAD: u8 = 9;
const CLEAR: u8 = 10;
const STATUS: u8 = 12;

// Flags.
const READ_ONLY: u32 = 1;
const WANT_TABLE: u32 = 1 << 4;
const BUFFER_FULL: u32 = 1 << 8;
const SKIP_FREEZE: u32 = 1 << 10;
const NO_FLUSH: u32 = 1 << 11;
const WIPE_BUFFERS: u32 = 1 << 15;

// Offsets in `struct dm_ioctl`.
const DATA_SIZE: usize = 12;
const DATA_START: usize = 16;
const TARGET_COUNT: usize = 20;
const FLAGS: usize = 28;
const UDEV_COOKIE: usize = 32;
const DEVICE: usize = 40;
const HEADER: u16 = 312;

// Offsets in the `struct dm_target_spec` that follows it.
const LENGTH: usize = 8;
const TARGET_TYPE: usize = 24;
const PARAMETERS: usize = 40;

const BUFFER: u16 = 16 << 10;

/// The live table of a device that has exactly one target.
pub(crate) struct Table {
    device: DeviceNumber,
    read_only: bool,
    target: Zeroizing<Vec<u8>>,
}

impl Table {
    /// `None` when the device has no target, or several.
    pub(crate) fn read(device: DeviceNumber) -> io::Result<Option<Self>> {
        let reply = call(STATUS, device, WANT_TABLE, &[])?;
        let word = |at| array(&reply, at).map_or(0, u32::from_ne_bytes);
        if word(TARGET_COUNT) != 1 || word(FLAGS) & BUFFER_FULL != 0 {
            return Ok(None);
        }
        let target = reply.get(word(DATA_START) as usize..);
        Ok(Some(Self {
            device,
            read_only: word(FLAGS) & READ_ONLY != 0,
            target: Zeroizing::new(target.ok_or_else(|| malformed("table"))?.to_vec()),
        }))
    }

    /// The table that `dmsetup table` prints as `0 sectors target_type parameters`.
    #[cfg(test)]
    pub(crate) fn from_line(device: DeviceNumber, line: &str) -> Option<Self> {
        let (sectors, rest) = line.strip_prefix("0 ")?.split_once(' ')?;
        let (target_type, parameters) = rest.split_once(' ')?;
        let mut target = vec![0; BUFFER.into()];
        put(
            &mut target,
            LENGTH,
            &sectors.parse::<u64>().ok()?.to_ne_bytes(),
        )?;
        put(&mut target, TARGET_TYPE, target_type.as_bytes())?;
        put(&mut target, PARAMETERS, parameters.as_bytes())?;
        Some(Self {
            device,
            read_only: false,
            target: Zeroizing::new(target),
        })
    }

    pub(crate) fn size(&self) -> Bytes {
        let sectors = array(&self.target, LENGTH).map_or(0, u64::from_ne_bytes);
        Bytes(sectors.saturating_mul(SECTOR))
    }

    pub(crate) fn target_type(&self) -> &str {
        self.text(TARGET_TYPE)
    }

    /// The target's parameters, keys included.
    pub(crate) fn parameters(&self) -> &str {
        self.text(PARAMETERS)
    }

    fn text(&self, at: usize) -> &str {
        self.target.get(at..).and_then(c_text).unwrap_or_default()
    }

    /// Swaps in the same table with another length. Resuming suspends by itself, so the device
    /// is never left suspended, whenever this process dies.
    pub(crate) fn reload(mut self, size: Bytes) -> io::Result<()> {
        put(&mut self.target, LENGTH, &(size.0 / SECTOR).to_ne_bytes())
            .ok_or_else(|| malformed("table"))?;
        let flags = if self.read_only { READ_ONLY } else { 0 };
        call(LOAD, self.device, flags, &self.target)?;
        let resumed = call(RESUME, self.device, SKIP_FREEZE | NO_FLUSH, &[]);
        if resumed.is_err()
            && let Err(error) = call(CLEAR, self.device, 0, &[])
        {
            tracing::warn!(device = %self.device, %error, "left an inactive table loaded");
        }
        resumed.map(drop)
    }
}

fn call(
    command: u8,
    device: DeviceNumber,
    flags: u32,
    target: &[u8],
) -> io::Result<Zeroizing<Vec<u8>>> {
    const VERSION: u32 = 4;
    /// Tells udev's rules that the event comes from a real change, as libdevmapper does.
    const PRIMARY_SOURCE: u32 = 0x40 << 16;

    let mut buffer = Zeroizing::new(vec![0; BUFFER.into()]);
    let words = [
        (0, VERSION),
        (DATA_SIZE, BUFFER.into()),
        (DATA_START, HEADER.into()),
        (TARGET_COUNT, (!target.is_empty()).into()),
        (FLAGS, flags | WIPE_BUFFERS),
        (
            UDEV_COOKIE,
            if command == RESUME { PRIMARY_SOURCE } else { 0 },
        ),
    ];
    let number = makedev(device.major.into(), device.minor.into());
    words
        .into_iter()
        .try_for_each(|(at, word)| put(&mut buffer, at, &word.to_ne_bytes()))
        .and_then(|()| put(&mut buffer, DEVICE, &number.to_ne_bytes()))
        .and_then(|()| put(&mut buffer, HEADER.into(), target))
        .ok_or_else(|| malformed("table"))?;

    let control = File::open("/dev/mapper/control")?;
    let request = nix::request_code_readwrite!(0xfd, command, HEADER);
    // SAFETY: the kernel reads and writes at most DATA_SIZE bytes, which is the buffer's length.
    let status = unsafe { nix::libc::ioctl(control.as_raw_fd(), request, buffer.as_mut_ptr()) };
    nix::errno::Errno::result(status)?;
    Ok(buffer)
}
