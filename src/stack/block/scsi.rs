//! SCSI disks: virtual ones, iSCSI and Fibre Channel.

use std::io;
use std::path::PathBuf;

use nix::fcntl::OFlag;

use crate::model::{Bytes, LayerKind, Reason, printable};
use crate::stack::error::Measuring;
use crate::stack::node::{Driver, Node};
use crate::stack::{Error, Options};
use crate::sys::{Device, capacity};

struct Scsi {
    /// The attribute of this one disk, never that of its host adapter.
    rescan: PathBuf,
}

impl Driver for Scsi {
    fn grow(&self, _: Bytes) -> io::Result<()> {
        std::fs::write(&self.rescan, "1")
    }
}

pub(super) fn recognise(device: &Device, size: Bytes, _: &Options) -> Result<Option<Node>, Error> {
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
    let actual = (device.open_with(OFlag::O_RDONLY | OFlag::O_NONBLOCK))
        .and_then(|disk| capacity::of_scsi(&disk))
        .or_fail_to("ask for the size of", name)?;

    let rescan = device.path("device/rescan");
    let driver = Scsi {
        rescan: rescan.clone(),
    };
    let node = Node::new(LayerKind::Scsi, name, size, driver).needing_to_write(&rescan);
    Ok(Some(Node { actual, ..node }))
}
