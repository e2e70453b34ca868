//! What is known of each volume right now. Its task, the sampler and the metrics share this.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::Notify;

use super::clock::Clock;
use crate::agent::decide::Sample;
use crate::agent::reconciler::VolumeStatus;
use crate::agent::time::Time;
use crate::agent::usage_history::UsageHistory;
use crate::claim::pod::ClaimKey;
use crate::stack::{self, Mount};
use crate::sync::lock;

/// An older sample is unknown, not current.
const SAMPLE_LIFETIME: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub(crate) struct WatchedVolume {
    pub claim: ClaimKey,
    /// Wakes its task.
    pub wake: Notify,
    clock: Clock,
    history: Mutex<UsageHistory>,
    /// With the time of its sample.
    status: Mutex<Option<(VolumeStatus, Time)>>,
    /// Held during the sampler's `statfs`.
    sampling: Mutex<()>,
}

impl WatchedVolume {
    pub(crate) fn show(&self, status: Option<VolumeStatus>) {
        *lock(&self.status) = status.map(|it| (it, self.clock.now().time));
    }

    pub(crate) fn status(&self) -> Option<VolumeStatus> {
        let (mut status, sampled) = lock(&self.status).clone()?;
        status
            .sample
            .take_if(|_| self.clock.now().time.since(sampled) >= SAMPLE_LIFETIME);
        Some(status)
    }

    /// Blocks for as long as the filesystem does.
    pub(crate) fn sample(&self, mount: &Mount, headroom: Option<Duration>) -> Option<Sample> {
        let stats = stack::fs_stats(mount).ok()?;
        Some(lock(&self.history).record(mount.device, headroom, stats, self.clock.now().time))
    }

    /// Samples it if `is_due`, and wakes its task if that must hear of the result.
    pub(super) fn refresh(&self, is_due: impl Fn(&VolumeStatus) -> bool) -> Option<()> {
        let _sampling = self.sampling.try_lock().ok()?;
        let (mount, wake_on) = match &*lock(&self.status) {
            Some((status, _)) if is_due(status) => {
                (Arc::clone(&status.sample.as_ref()?.0), status.wake_on)
            }
            _ => return None,
        };
        let (sample, now) = (self.sample(&mount, wake_on.headroom()), self.clock.now());
        let mut status = lock(&self.status);
        let (status, sampled) = status.as_mut()?;
        let (_, latest) = status.sample.as_mut()?;
        // After a failure, a measurement names the cause.
        if sample.is_none_or(|sample| status.wake_on.wakes(*latest, sample, now.utc)) {
            self.wake.notify_one();
        }
        (*latest, *sampled) = (sample?, now.time);
        Some(())
    }
}

/// A task's hold on its volume. A sampler that hangs may outlast it.
pub(crate) struct Registered(pub Arc<WatchedVolume>);

impl Drop for Registered {
    fn drop(&mut self) {
        self.0.show(None);
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Volumes(Arc<Mutex<BTreeMap<ClaimKey, Weak<WatchedVolume>>>>);

impl Volumes {
    pub(crate) fn register(&self, claim: &ClaimKey, clock: Clock) -> Registered {
        let volume = Arc::new(WatchedVolume {
            claim: claim.clone(),
            wake: Notify::new(),
            clock,
            history: Mutex::default(),
            status: Mutex::default(),
            sampling: Mutex::default(),
        });
        lock(&self.0).insert(claim.clone(), Arc::downgrade(&volume));
        Registered(volume)
    }

    pub(crate) fn all(&self) -> Vec<Arc<WatchedVolume>> {
        let mut volumes = lock(&self.0);
        volumes.retain(|_, volume| volume.strong_count() > 0);
        volumes.values().filter_map(Weak::upgrade).collect()
    }
}
