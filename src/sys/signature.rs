//! What libblkid finds on a device. Only the calls that return owned values are used: the
//! binding's other types can outlive what they point into.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use blkid::prober::{ProbeState, Prober};

/// The one signature on a device.
pub(crate) struct Signature {
    pub(crate) kind: String,
    pub(crate) uuid: String,
}

/// `None` when there is no signature, or more than one.
pub(crate) fn probe(device: &File) -> io::Result<Option<Signature>> {
    let mut prober = Prober::new().map_err(io::Error::other)?;
    prober
        .set_device(device.as_raw_fd(), 0, None)
        .map_err(io::Error::other)?;
    if prober.do_safe_probe().map_err(io::Error::other)? != ProbeState::Success {
        return Ok(None);
    }
    Ok(prober.lookup_value("TYPE").ok().map(|kind| Signature {
        kind,
        uuid: prober.lookup_value("UUID").unwrap_or_default(),
    }))
}
