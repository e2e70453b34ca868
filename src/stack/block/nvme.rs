//! NVMe namespaces, with or without native multipath.

use std::io;
use std::io::ErrorKind::{InvalidData, NotFound};
use std::path::PathBuf;
use std::time::Duration;

use super::context::Context;
use super::guards;
use crate::model::{Bytes, LayerKind};
use crate::stack::Error;
use crate::stack::error::Measuring;
use crate::stack::node::{LayerOps, Node};
use crate::sys::{Device, capacity};

/// A rescan only queues work.
const RESCAN_TIMEOUT: Duration = Duration::from_secs(10);

struct Nvme {
    device: Device,
    rescans: Vec<PathBuf>,
}

impl Nvme {
    /// A rescan makes every namespace of the controller take its present size, also a smaller one.
    fn ensure_no_sibling_shrank(&self) -> io::Result<()> {
        let namespaces = Device::all_in(&self.device.path("device"))?;
        for sibling in namespaces
            .iter()
            .filter(|it| it.number != self.device.number)
        {
            let why = match capacity::of_nvme(sibling) {
                Ok(actual) if actual >= sibling.size()? => continue,
                Ok(actual) => format!("whose storage now has only {actual}"),
                // It has been detached, and has no data left to lose.
                Err(error) if [InvalidData, NotFound].contains(&error.kind()) => continue,
                Err(error) => format!("which does not give its size ({error})"),
            };
            let name = &sibling.name;
            return Err(io::Error::other(format!(
                "a rescan could shrink {name}, {why}; restore that first"
            )));
        }
        Ok(())
    }
}

impl LayerOps for Nvme {
    fn grow(&self, to: Bytes) -> io::Result<()> {
        guards::ensure_capacity(capacity::of_nvme(&self.device)?, to)?;
        self.ensure_no_sibling_shrank()?;
        // One controller that is down must not keep the others from being asked.
        let outcomes = self
            .rescans
            .iter()
            .map(|rescan| std::fs::write(rescan, "1"));
        outcomes.reduce(Result::or).unwrap_or(Ok(()))?;
        self.device.wait_for_size(to, RESCAN_TIMEOUT)
    }
}

pub(super) fn probe(device: &Device, size: Bytes, context: Context) -> Result<Option<Node>, Error> {
    if !device.has("nsid") {
        return Ok(None);
    }
    let name = &device.name;
    let actual = context
        .queries
        .nvme_capacity(device)
        .or_fail_to("ask for the size of", name)?;
    let rescans = rescans(device).or_fail_to("find the controllers of", name)?;

    let first = rescans.first().cloned().unwrap_or_default();
    let ops = Nvme {
        device: device.clone(),
        rescans,
    };
    let node = Node::new(LayerKind::Nvme, name, size, ops).needing_to_write(&first);
    Ok(Some(Node { actual, ..node }))
}

/// A namespace's parent is its controller or, with native multipath, a subsystem of them.
fn rescans(namespace: &Device) -> io::Result<Vec<PathBuf>> {
    let parent = namespace.path("device");
    let mut candidates = vec![parent.clone()];
    for entry in parent.read_dir()? {
        candidates.push(entry?.path());
    }
    let attributes = candidates.iter().map(|path| path.join("rescan_controller"));
    Ok(attributes.filter(|attribute| attribute.exists()).collect())
}
