//! Block layers. To add one, write its file and list it in [`LAYERS`].

#[cfg(test)]
mod capture;
mod context;
pub(crate) mod crypt;
mod guards;
pub(crate) mod integrity;
mod loopback;
pub(super) mod lvm;
mod md;
mod multipath;
mod nvme;
mod other;
pub(crate) mod partition;
pub(super) mod scsi;
#[cfg(test)]
mod tests;
mod zvol;

use self::context::Context;
pub(super) use self::guards::{is_suspended_at_any_depth, read_only};
use super::error::Measuring;
use super::node::Node;
use super::{Error, Options};
use crate::model::{Bytes, Reason};
use crate::sys::Device;
use crate::sys::queries::Queries;

/// Describes a device of the given size and all beneath it, or gives `None` for another kind.
type Probe = fn(&Device, Bytes, Context) -> Result<Option<Node>, Error>;

const LAYERS: &[Probe] = &[
    partition::probe,
    partition::mapped::probe,
    loopback::probe,
    scsi::probe,
    nvme::probe,
    multipath::probe,
    crypt::probe,
    integrity::probe,
    lvm::probe,
    md::probe,
    zvol::probe,
];

/// Describes `device` and all beneath it.
pub(super) fn discover(
    device: &Device,
    options: &Options,
    queries: &dyn Queries,
) -> Result<Node, Error> {
    let context = Context {
        options,
        queries,
        walk,
    };
    context.discover(device)
}

fn walk(device: &Device, context: Context) -> Result<Node, Error> {
    let size = device.size().or_fail_to("read the size of", &device.name)?;
    if size == Bytes::ZERO {
        let message = format!("{} has no size. Check that it is attached.", device.name);
        return Err(Error::new(Reason::MeasurementFailed, message));
    }
    let known = (LAYERS.iter()).find_map(|probe| probe(device, size, context).transpose());
    let node = known.unwrap_or_else(|| Ok(other::describe(device, size, context)))?;
    Ok(Node {
        path: Some(device.path_for_people()),
        hides_below: node.below.is_empty()
            && (device.has("loop")
                || device.has("dm")
                || device.lower().is_ok_and(|it| !it.is_empty())),
        ..node
    })
}
