//! SCSI disks: virtual ones, iSCSI and Fibre Channel.

use std::io;

use super::context::Context;
use super::guards;
use crate::model::{Bytes, LayerKind, Reason, printable};
use crate::stack::Error;
use crate::stack::error::Measuring;
use crate::stack::node::{Driver, Node};
use crate::sys::{Device, capacity};

/// The attribute of this one disk, never that of its host adapter.
const RESCAN: &str = "device/rescan";

struct Scsi(Device);

impl Driver for Scsi {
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
    let actual = context
        .queries
        .scsi_capacity(device)
        .or_fail_to("ask for the size of", name)?;
    let node = Node::new(LayerKind::Scsi, name, size, Scsi(device.clone()));
    Ok(Some(
        Node { actual, ..node }.needing_to_write(&device.path(RESCAN)),
    ))
}
