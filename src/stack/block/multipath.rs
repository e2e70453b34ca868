//! dm-multipath. multipathd owns the table and would undo a reload, so it is asked to resize.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::context::Context;
use super::guards;
use crate::model::{Bytes, LayerKind, Reason, printable};
use crate::stack::Error;
use crate::stack::error::Measuring;
use crate::stack::node::{LayerOps, Node};
use crate::sys::{Device, multipathd};

/// How long the map may take to show its new size.
const TIMEOUT: Duration = Duration::from_secs(2);

struct Multipath {
    device: Device,
    host_root: Option<PathBuf>,
}

impl LayerOps for Multipath {
    fn grow(&self, to: Bytes) -> io::Result<()> {
        for path in self.device.lower()? {
            guards::ensure_capacity(path.size()?, to)?;
        }
        let socket = multipathd::connect(self.host_root.as_deref())?;
        let command = format!("resize map dm-{}", self.device.number.minor);
        match multipathd::request(socket, &command)?.as_str() {
            "ok" => self.device.wait_for_size(to, TIMEOUT),
            reply => Err(io::Error::other(format!(
                "multipathd said: {}",
                printable(reply)
            ))),
        }
    }
}

/// Whether a multipath map lies on it.
pub(super) fn is_path(device: &Device) -> bool {
    device.holders().unwrap_or_default().iter().any(is_map)
}

fn is_map(device: &Device) -> bool {
    device.dm_uuid().starts_with("mpath-")
}

pub(super) fn probe(device: &Device, size: Bytes, context: Context) -> Result<Option<Node>, Error> {
    if !is_map(device) {
        return Ok(None);
    }
    let name = &device.name;
    let ops = Multipath {
        device: device.clone(),
        host_root: context.options.host_root.clone(),
    };
    let mut node = Node::new(LayerKind::Multipath, name, size, ops);

    let mut first_error = None;
    for path in device.lower().or_fail_to("list the paths of", name)? {
        match context.discover(&path) {
            Ok(measured) => node.below.push(measured),
            Err(error) => {
                let message = format!(
                    "The path {} of {name} does not answer, and all paths must agree on a new \
                     size. Restore or remove it.",
                    path.name
                );
                node.block(Reason::PathDown, message);
                first_error.get_or_insert(error);
            }
        }
    }
    if node.below.is_empty() {
        let message = format!("{name} has no paths. Restore its connection.");
        return Err(first_error.unwrap_or_else(|| Error::new(Reason::MeasurementFailed, message)));
    }
    let host_root = context.options.host_root.as_deref();
    if !context.queries.is_multipathd_reachable(host_root) {
        let message = format!(
            "Only multipathd can resize {name}, and its socket is out of reach. Check that it \
             runs; in a pod, set the chart value `multipath.socket=true` if the node has \
             /run/multipathd.socket, else `hostNetwork=true`."
        );
        node.block(Reason::MultipathdUnreachable, message);
    }
    node.blockers.extend(guards::suspension(device));
    Ok(Some(node))
}
