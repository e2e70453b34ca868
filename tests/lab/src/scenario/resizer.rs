//! A stand-in for external-resizer that acts on its own.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};

use super::controller::PRE_RESIZE_CAPACITY;
use super::{Claim, Failure, Mode, bytes_of};
use crate::Disk;

/// Expands one claim whenever its request rises, until dropped.
#[must_use]
pub struct Resizer {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Claim {
    /// Starts a resizer whose backend grows this disk.
    pub fn resizer(&self, mode: Mode, disk: &Arc<Disk>) -> Resizer {
        let disk = Arc::clone(disk);
        self.resizer_with(mode, move |bytes| {
            disk.resize(bytes);
            Ok(())
        })
    }

    /// Starts a resizer with any backend, which is given each new size. One that failed with
    /// [`Failure::Error`] is called again; an infeasible size is left until the request changes.
    pub fn resizer_with(
        &self,
        mode: Mode,
        mut backend: impl FnMut(u64) -> Result<(), Failure> + Send + 'static,
    ) -> Resizer {
        let claim = self.borrowed();
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut infeasible = None;
            while stopped.recv_timeout(Duration::from_millis(300)) == Err(RecvTimeoutError::Timeout)
            {
                if due(&claim, mode).is_none_or(|request| Some(request) == infeasible) {
                    continue;
                }
                let controller = claim.controller(mode);
                let bytes = controller.start();
                match backend(bytes) {
                    Ok(()) => controller.finish(),
                    Err(failure) => {
                        infeasible = (failure == Failure::Infeasible).then_some(bytes);
                        controller.fail(failure);
                    }
                }
            }
        });
        Resizer {
            stop,
            thread: Some(thread),
        }
    }
}

/// The request, if the controller should act on it. Also tidies up after a finished expansion.
fn due(claim: &Claim, mode: Mode) -> Option<u64> {
    let api = &claim.scope.api;
    let (object, volume) = (
        api.try_get(&claim.path()).ok()?,
        api.try_get(&claim.volume_path()).ok()?,
    );
    let request = bytes_of(&object["spec"]["resources"]["requests"]["storage"])?;
    let capacity = bytes_of(&volume["spec"]["capacity"]["storage"])?;
    let finished = bytes_of(&object["status"]["capacity"]["storage"])? >= capacity;
    if finished && !volume["metadata"]["annotations"][PRE_RESIZE_CAPACITY].is_null() {
        api.patch(
            &claim.volume_path(),
            &json!({"metadata": {"annotations": {PRE_RESIZE_CAPACITY: Value::Null}}}),
        );
    }
    let step = object["status"]["allocatedResourceStatuses"]["storage"].as_str();
    let node_at_work = mode == Mode::Recovery
        && matches!(step, Some("NodeResizePending" | "NodeResizeInProgress"));
    (request > capacity && !node_at_work).then_some(request)
}

impl Drop for Resizer {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let ended = self.thread.take().map(JoinHandle::join);
        assert!(
            thread::panicking() || matches!(ended, Some(Ok(()))),
            "the resizer failed"
        );
    }
}
