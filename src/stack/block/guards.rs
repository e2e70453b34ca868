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

/// The last look before a refresh, which takes no size and would follow the storage down.
pub(super) fn still_reaches(room: Bytes, planned: Bytes) -> io::Result<()> {
    if room < planned {
        return Err(io::Error::other(format!("its storage now has only {room}")));
    }
    Ok(())
}

/// The one device beneath a mapping, unless something else is built on it too.
pub(super) fn sole_lower(device: &Device) -> Result<Option<Device>, Error> {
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
