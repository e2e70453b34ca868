//! Takes one step, measures everything again, and plans again.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::assess::{assess, step, unknown};
use super::error::SEE_KERNEL_LOG;
use super::node::{Node, Stack};
use super::plan::{Plan, Planned};
use super::{Error, Options, Volume, check};
use crate::model::{Assessment, DeviceNumber, Finding, Growth, LayerKind, Reason, Step};
use crate::sync::lock;
use crate::sys::queries::Live;

/// Bounds the loop if a disk keeps growing. No real stack has this many layers.
const MAX_STEPS: usize = 256;

/// Grows every layer that can grow, bottom first, and reports measured sizes.
///
/// It makes no call when nothing can be gained. It can block for as long as the kernel does: on
/// a frozen filesystem, until the thaw.
pub fn grow(volume: &Volume, options: &Options) -> Growth {
    grow_only(volume, options, &|_| true)
}

/// Like [`grow`], but stops at the first layer of a kind that is not allowed.
pub(crate) fn grow_only(
    volume: &Volume,
    options: &Options,
    is_allowed: &dyn Fn(LayerKind) -> bool,
) -> Growth {
    let Some(_lock) = GrowLock::try_acquire(volume.device()) else {
        let busy = "This volume is being grown already; try again later.";
        return unchanged(
            check(volume, options),
            Some(&Error::new(Reason::ResizeBusy, busy)),
        );
    };
    let mut system = Live::default();
    let mut stack = volume.discover(options, &system);
    let describe = |stack: &Result<Stack, Error>| match stack {
        Ok(stack) => assess(&Plan::new(stack, options)),
        Err(error) => unknown(volume, error),
    };
    let before = describe(&stack);
    let (mut steps, mut failure) = (Vec::new(), None);

    while let Ok(found) = &stack
        && failure.is_none()
        && steps.len() < MAX_STEPS
    {
        let plan = Plan::new(found, options);
        let Some(layer) = plan.steps().next().filter(|it| is_allowed(it.node.kind)) else {
            break;
        };
        let planned = step(layer);
        let Step {
            kind,
            name,
            from,
            to,
        } = &planned;
        tracing::info!(%kind, name, from = from.0, to = to.0, "growing");
        let called = call(layer);

        if matches!(kind, LayerKind::Lvm | LayerKind::PhysicalVolume) {
            system = Live::default();
        }
        // An error can come after the new size is live, and success without it.
        stack = volume.discover(options, &system);
        let node = stack.as_ref().ok().and_then(|it| find(it, &planned));
        failure = called.and_then(|()| confirm(volume, &planned, node)).err();
        let measured = node.map(|node| node.size);
        let (from, to) = (from.0, measured.map(|size| size.0));
        match &failure {
            None => tracing::info!(%kind, name, from, to, "grew"),
            Some(error) => tracing::info!(%kind, name, from, to, %error, "growth failed"),
        }
        if let Some(to) = measured.filter(|&size| size > planned.from) {
            steps.push(Step { to, ..planned });
        }
    }
    // Also when nothing grew, since an earlier run may have been killed before this.
    if let Ok(stack) = &stack {
        for Planned { node, .. } in Plan::new(stack, options).layers() {
            if let Err(error) = node.ops.after_growth() {
                tracing::warn!(name = node.name, %error, "could not finish after the growth");
            }
        }
    }
    Growth {
        before,
        steps,
        failure: failure.map(|error| error.finding().clone()),
        after: describe(&stack),
    }
}

pub(super) fn unchanged(before: Assessment, failure: Option<&Error>) -> Growth {
    Growth {
        after: before.clone(),
        before,
        steps: Vec::new(),
        failure: failure.map(|error| error.finding().clone()),
    }
}

fn call(layer: &Planned) -> Result<(), Error> {
    for lower in layer.below.iter().flat_map(Planned::layers) {
        let Node { name, ops, .. } = lower.node;
        (ops.flush()).map_err(|cause| Error::changing(format_args!("flush {name}"), &cause))?;
    }
    let (kind, to) = (layer.node.kind, layer.after_steps);
    (layer.node.ops.grow(to))
        .map_err(|cause| Error::changing(format_args!("grow the {kind} layer to {to}"), &cause))
}

fn find<'a>(stack: &'a Stack, step: &Step) -> Option<&'a Node> {
    let plan = Plan::new(stack, &Options::default());
    let mut nodes = plan.layers().map(|layer| layer.node);
    nodes.find(|node| node.kind == step.kind && node.name == step.name)
}

/// A step counts once the layer measures the planned size and, if a filesystem, is still healthy.
fn confirm(volume: &Volume, step: &Step, measured: Option<&Node>) -> Result<(), Error> {
    let Step { kind, from, to, .. } = step;
    let is_error = |blocker: &Finding| blocker.reason == Reason::FilesystemErrors;
    let outcome = match measured {
        None => "it can no longer be measured".to_owned(),
        Some(node) if kind.is_filesystem() && volume.is_read_only()? => {
            format!("it turned read-only, and measures {}", node.size)
        }
        // A rescan takes no size, and the kernel may count a sector less than the disk does.
        Some(node) if *kind == LayerKind::Scsi && node.size > *from && node.size == node.actual => {
            return Ok(());
        }
        Some(node) if node.size < *to => format!("it measures {}", node.size),
        Some(node) if node.blockers.iter().any(is_error) => "it recorded errors".to_owned(),
        Some(node) if node.size == *from && node.unfinished_growth.is_some() => {
            "its earlier growth is still unfinished".to_owned()
        }
        Some(_) => return Ok(()),
    };
    let message = format!("The {kind} layer was told to grow to {to}, but {outcome}.");
    Err(Error::new(
        Reason::GrowFailed,
        format!("{message} {SEE_KERNEL_LOG}"),
    ))
}

/// Keeps this process's other threads off a volume. Each layer guards against other processes.
struct GrowLock(DeviceNumber);

static GROWING: Mutex<BTreeSet<DeviceNumber>> = Mutex::new(BTreeSet::new());

impl GrowLock {
    fn try_acquire(device: DeviceNumber) -> Option<Self> {
        let is_free = lock(&GROWING).insert(device);
        is_free.then(|| Self(device))
    }
}

impl Drop for GrowLock {
    fn drop(&mut self) {
        lock(&GROWING).remove(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_volume_grows_once_at_a_time_and_delays_no_other() {
        let [busy, other] = [1, 2].map(|minor| DeviceNumber { major: 0, minor });
        let reason = |device| {
            let growth = grow(&Volume::Block(device), &Options::default());
            growth.failure.map(|failure| failure.reason)
        };
        let lock = GrowLock::try_acquire(busy);
        assert_eq!(reason(busy), Some(Reason::ResizeBusy));
        assert_eq!(reason(busy), Some(Reason::ResizeBusy));
        assert_eq!(reason(other), None);
        drop(lock);
        assert_eq!(reason(busy), None);
    }
}
