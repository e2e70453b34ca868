//! The safety checks that several layers share.

use std::io;

use crate::model::{Bytes, Finding, Reason};
use crate::stack::Error;
use crate::stack::error::Measuring;
use crate::sys::Device;

pub(in crate::stack) fn read_only(device: &Device) -> Finding {
    let message = format!(
        "The device {} is read-only. Attach it read-write.",
        device.name
    );
    Finding::new(Reason::ReadOnlyDevice, message)
}

/// A rescan takes no size and shrinks the device if its storage shrank, so check just before.
pub(super) fn ensure_capacity(room: Bytes, planned: Bytes) -> io::Result<()> {
    if room < planned {
        return Err(io::Error::other(format!("its storage now has only {room}")));
    }
    Ok(())
}

/// The one device beneath a mapping, unless something else is built on it too.
pub(super) fn exclusive_lower(device: &Device) -> Result<Option<Device>, Error> {
    let lower = device.lower().or_fail_to("look beneath", &device.name)?;
    let Ok([lower]) = <[Device; 1]>::try_from(lower) else {
        return Ok(None);
    };
    let holders = lower
        .holders()
        .or_fail_to("list the users of", &lower.name)?;
    Ok((holders.len() == 1).then_some(lower))
}

/// Reloading a suspended mapping would resume it, which is for whoever suspended it to do.
pub(super) fn suspension(device: &Device) -> Option<Finding> {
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

pub(in crate::stack) fn is_suspended_at_any_depth(device: &Device) -> bool {
    let lower = || device.lower().unwrap_or_default();
    suspension(device).is_some() || lower().iter().any(is_suspended_at_any_depth)
}
