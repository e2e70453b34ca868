//! A stand-in for external-resizer, which follows its source. Like the real one it reads the claim
//! once for an operation, so a write by anyone else fails that, and the driver is called again.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::controller::{Mark, PRE_RESIZE_CAPACITY};
use super::{Claim, Failure, Mode, bytes_of};
use crate::model::{self, ControllerOutcome, RESIZER};
use crate::{Disk, unique};

const FAILED: &str = "VolumeResizeFailed";
/// client-go lets this many through for one object, and then one in five minutes.
const MOST_EVENTS: usize = 25;
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// Also the pause after a size that is infeasible.
const SLOWEST_RETRY: Duration = Duration::from_mins(5);

/// Expands one claim whenever its request rises, until dropped.
#[must_use]
pub struct Resizer {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

/// The last operation, which failed.
struct Retry {
    failure: Failure,
    request: u64,
    pause: Duration,
    since: Instant,
}

impl Claim {
    /// Starts a resizer whose backend gives this disk the very size that is asked for.
    pub fn resizer(&self, mode: Mode, disk: &Arc<Disk>) -> Resizer {
        let disk = Arc::clone(disk);
        self.resizer_with(mode, move |size| {
            disk.resize(size);
            ControllerOutcome::Done {
                size,
                node_step: true,
            }
        })
    }

    /// Starts a resizer with any ControllerExpandVolume.
    pub fn resizer_with(
        &self,
        mode: Mode,
        mut driver: impl FnMut(u64) -> ControllerOutcome + Send + 'static,
    ) -> Resizer {
        let claim = self.borrowed();
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut retry = None;
            while stopped.recv_timeout(Duration::from_millis(300)) == Err(RecvTimeoutError::Timeout)
            {
                claim.sync(mode, &mut retry, &mut driver);
            }
        });
        Resizer {
            stop,
            thread: Some(thread),
        }
    }

    fn sync(
        &self,
        mode: Mode,
        retry: &mut Option<Retry>,
        driver: impl FnOnce(u64) -> ControllerOutcome,
    ) {
        let api = &self.scope.api;
        let (Ok(claim), Ok(volume)) = (api.try_get(&self.path()), api.try_get(&self.volume_path()))
        else {
            return;
        };
        let Some(objects) = model::objects(&claim, &volume) else {
            return;
        };
        let is_marked = !volume["metadata"]["annotations"][PRE_RESIZE_CAPACITY].is_null();
        if is_marked && objects.status.capacity >= objects.volume_capacity {
            let unmarked = json!({"metadata": {"annotations": {PRE_RESIZE_CAPACITY: Value::Null}}});
            api.patch(&self.volume_path(), &unmarked);
        }
        let failure = retry.as_ref().map(|it| it.failure);
        retry.take_if(|it| it.request != objects.request);
        let mut model = model::Resizer::new(mode == Mode::Recovery);
        model.has_final_error = failure.is_some_and(|it| it != Failure::Uncertain);
        let size = model.due(&objects);
        let is_held = failure == Some(Failure::InUse) && self.is_in_use();
        let driver = |size| (!is_held).then(|| driver(size));
        let Some(size) = size.filter(|_| {
            retry
                .as_ref()
                .is_none_or(|it| it.since.elapsed() >= it.pause)
        }) else {
            return;
        };
        let pause = retry
            .as_ref()
            .map_or(FIRST_RETRY, |it| SLOWEST_RETRY.min(it.pause * 2));
        *retry = self
            .expand_once(mode, &claim, size, driver)
            .err()
            .map(|failure| Retry {
                failure,
                request: objects.request,
                pause: if failure == Failure::Infeasible {
                    SLOWEST_RETRY
                } else {
                    pause
                },
                since: Instant::now(),
            });
    }

    /// One attempt of a resizer's, with none of its pauses.
    pub fn fail_to_expand(&self, mode: Mode, outcome: ControllerOutcome) {
        let claim = self.get();
        let size = bytes_of(&claim["spec"]["resources"]["requests"]["storage"]).unwrap();
        self.expand_once(mode, &claim, size, |_| Some(outcome))
            .unwrap_err();
    }

    fn is_in_use(&self) -> bool {
        let pods = self
            .scope
            .api
            .get(&format!("/api/v1/namespaces/{}/pods", self.scope.name));
        pods["items"]
            .to_string()
            .contains(&format!(r#""claimName":"{}""#, self.name()))
    }

    /// `driver` gives `None` if it is not to be called while a pod uses the claim.
    fn expand_once(
        &self,
        mode: Mode,
        read: &Value,
        size: u64,
        driver: impl FnOnce(u64) -> Option<ControllerOutcome>,
    ) -> Result<(), Failure> {
        let controller = self.controller(mode);
        let read = &(controller.write(read, Mark::InProgress(size))).map_err(|_| Failure::Error)?;
        self.event(read, "Resizing", "External resizer is resizing the volume");
        let Some(outcome) = driver(size) else {
            self.event(
                read,
                FAILED,
                "the driver only supports offline expansion, and the volume is in use",
            );
            return Err(Failure::InUse);
        };
        let failure = match outcome {
            ControllerOutcome::Done { size, node_step } => {
                controller.set_capacity(size, node_step);
                let (mark, reason, message) = match node_step {
                    true => (
                        Mark::NodePending,
                        "FileSystemResizeRequired",
                        "The node has yet to resize the volume",
                    ),
                    false => (
                        Mark::Complete(size),
                        "VolumeResizeSuccessful",
                        "The volume was resized",
                    ),
                };
                let written = controller.write(read, mark);
                match &written {
                    Ok(_) => self.event(read, reason, message),
                    Err(conflict) => self.event(read, FAILED, &conflict.message),
                }
                return written.map(drop).map_err(|_| Failure::Error);
            }
            ControllerOutcome::Failed => Failure::Error,
            ControllerOutcome::Uncertain => Failure::Uncertain,
            ControllerOutcome::InUse => Failure::InUse,
            ControllerOutcome::Infeasible => Failure::Infeasible,
        };
        controller.fail(failure);
        self.event(read, FAILED, &failure.message());
        Err(failure)
    }

    fn event(&self, claim: &Value, reason: &str, message: &str) {
        let (namespace, uid) = (&self.scope.name, &claim["metadata"]["uid"]);
        let own = format!(
            "fieldSelector=involvedObject.name={},source={RESIZER}",
            self.name()
        );
        let events = (self.scope.api).get(&format!("/api/v1/namespaces/{namespace}/events?{own}"));
        if events["items"].as_array().map_or(0, Vec::len) >= MOST_EVENTS {
            return;
        }
        self.scope.api.create(&json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": namespace, "name": unique(self.name())},
            "involvedObject": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": namespace, "name": self.name(), "uid": uid},
            "type": if reason == FAILED { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "source": {"component": RESIZER},
            "lastTimestamp": jiff::Timestamp::now().strftime("%FT%TZ").to_string(),
        }));
    }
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
