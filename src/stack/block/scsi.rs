//! SCSI disks: virtual ones, iSCSI and Fibre Channel.

use std::io;

use super::context::Context;
use super::{guards, multipath};
use crate::model::{Bytes, LayerKind, Reason, printable};
use crate::stack::Error;
use crate::stack::error::Measuring;
use crate::stack::node::{LayerOps, Node};
use crate::sys::{Device, capacity};

/// The attribute of this one disk, never that of its host adapter.
const RESCAN: &str = "device/rescan";

struct Scsi(Device);

impl LayerOps for Scsi {
    fn grow(&self, to: Bytes) -> io::Result<()> {
        guards::ensure_capacity(capacity::of_scsi(&self.0)?, to)?;
        std::fs::write(self.0.path(RESCAN), "1")
    }
}

pub(super) fn probe(device: &Device, size: Bytes, context: Context) -> Result<Option<Node>, Error> {
    if !device.has("device/scsi_disk") {
        return Ok(None);
    }
    let name = &device.name;
    // A command to a blocked disk would wait for its transport to recover.
    let state: String = device
        .read("device/state")
        .or_fail_to("read the state of", name)?;
    if state != "running" {
        let message = format!("{name} is {}. Restore its connection.", printable(&state));
        return Err(Error::new(Reason::MeasurementFailed, message));
    }
    let node = Node::new(LayerKind::Scsi, name, size, Scsi(device.clone()));
    let node = match context.queries.scsi_capacity(device) {
        Err(error) if is_standby_path(device, &error) => Node {
            is_on_standby: true,
            ..node
        },
        answer => Node {
            actual: as_kernel_counts(
                device,
                size,
                answer.or_fail_to("ask for the size of", name)?,
            ),
            ..node
        },
    };
    Ok(Some(node.needing_to_write(&device.path(RESCAN))))
}

/// One read of sysfs, cheap enough for every sample.
pub(crate) fn is_offline(name: &str) -> bool {
    std::fs::read(format!("/sys/block/{name}/device/state"))
        .is_ok_and(|state| state != b"running\n")
}

/// Without a map above it that has other paths, a disk on standby is of no use.
fn is_standby_path(device: &Device, error: &io::Error) -> bool {
    error
        .get_ref()
        .is_some_and(|cause| cause.is::<capacity::Standby>())
        && multipath::is_path(device)
}

/// The kernel does not take every disk at its word, and a rescan would not change its mind.
fn as_kernel_counts(device: &Device, size: Bytes, reported: Bytes) -> Bytes {
    // It adds up a zoned disk's zones, of which the answer may cover only the first.
    let is_zoned = device
        .read::<String>("queue/zoned")
        .is_ok_and(|model| model != "none");
    // Some USB bridges count one sector too many.
    let sector = device
        .read("queue/logical_block_size")
        .map_or(Bytes::ZERO, Bytes);
    match is_zoned || reported == size.saturating_add(sector) {
        true => size,
        false => reported,
    }
}
