//! Block layers. To add one, write its file and list it in [`LAYERS`].

#[cfg(test)]
mod capture;
mod context;
pub(crate) mod crypt;
pub(crate) mod integrity;
mod loopback;
mod lvm;
mod multipath;
mod nvme;
pub(crate) mod partition;
mod scsi;
#[cfg(test)]
mod tests;

use std::io;

use self::context::Context;
use super::error::Measuring;
use super::node::{Fixed, Node};
use super::{Error, Options};
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::sys::Device;
use crate::sys::queries::{Live, Queries};

/// Describes a device of the given size and all beneath it, or says `None`: not of my kind.
type Recognise = fn(&Device, Bytes, Context) -> Result<Option<Node>, Error>;

const LAYERS: &[Recognise] = &[
    partition::recognise,
    loopback::recognise,
    scsi::recognise,
    nvme::recognise,
    multipath::recognise,
    crypt::recognise,
    integrity::recognise,
    lvm::recognise,
];

/// Describes `device` and all beneath it.
pub(super) fn discover(device: &Device, options: &Options) -> Result<Node, Error> {
    discover_with(device, options, &Live)
}

fn discover_with(device: &Device, options: &Options, queries: &dyn Queries) -> Result<Node, Error> {
    let context = Context {
        options,
        queries,
        walk,
    };
    context.discover(device)
}

/// A device of no known kind is the base, at the size that the kernel has.
fn walk(device: &Device, context: Context) -> Result<Node, Error> {
    let size = device.size().or_fail_to("read the size of", &device.name)?;
    if size == Bytes::ZERO {
        let message = format!("{} has no size. Check that it is attached.", device.name);
        return Err(Error::new(Reason::MeasurementFailed, message));
    }
    let known = (LAYERS.iter()).find_map(|recognise| recognise(device, size, context).transpose());
    known.unwrap_or_else(|| Ok(Node::new(LayerKind::Disk, &device.name, size, Fixed)))
}

pub(super) fn read_only(device: &Device) -> Finding {
    let message = format!(
        "The device {} is read-only. Attach it read-write.",
        device.name
    );
    Finding::new(Reason::ReadOnlyDevice, message)
}

/// The last look before a refresh, which takes no size and would follow the storage down.
fn still_reaches(room: Bytes, planned: Bytes) -> io::Result<()> {
    if room < planned {
        return Err(io::Error::other(format!("its storage now has only {room}")));
    }
    Ok(())
}

/// The one device beneath a mapping, unless something else is built on it too.
fn sole_lower(device: &Device) -> Result<Option<Device>, Error> {
    let lower = device.lower().or_fail_to("look beneath", &device.name)?;
    let Ok([lower]) = <[Device; 1]>::try_from(lower) else {
        return Ok(None);
    };
    let holders = lower
        .holders()
        .or_fail_to("list the users of", &lower.name)?;
    Ok((holders.len() == 1).then_some(lower))
}

/// Reloading a suspended mapping would resume it behind the back of whoever suspended it.
fn suspension(device: &Device) -> Option<Finding> {
    device
        .read::<u8>("dm/suspended")
        .is_ok_and(|flag| flag != 0)
        .then(|| {
            let message = format!(
                "{} is suspended; try again once it is resumed.",
                device.name
            );
            Finding::new(Reason::ResizeBusy, message)
        })
}
