//! What is known of each volume right now. Its task, the sampler and the metrics share this.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::Notify;

use super::clock::Clock;
use super::meter::Meter;
use crate::agent::decide::Sample;
use crate::agent::decide::auto::ShortageRule;
use crate::agent::reconciler::VolumeStatus;
use crate::agent::time::Time;
use crate::claim::pod::ClaimKey;
use crate::stack::{self, Mount};
use crate::sync::lock;

/// An older sample is unknown, not current.
const SAMPLE_LIFETIME: Duration = Duration::from_secs(120);
/// How long a volume is sampled closely after an alarming rise.
const ALARM: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct WatchedVolume {
    pub claim: ClaimKey,
    /// Wakes its task.
    pub wake: Notify,
    clock: Clock,
    meter: Mutex<Meter>,
    /// With the time of its sample.
    status: Mutex<Option<(VolumeStatus, Time)>>,
    /// Until when it is sampled closely. Held during the sampler's `statfs`.
    alarmed_until: Mutex<Time>,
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
    pub(crate) fn sample(&self, mount: &Mount, rule: Option<ShortageRule>) -> Option<Sample> {
        let stats = stack::fs_stats(mount).ok()?;
        lock(&self.meter).record(mount, rule, stats, self.clock.now().time)
    }

    /// Samples it if that is due at this pace, and wakes its task if that must hear of the result.
    /// Returns whether it is to be sampled closely.
    pub(super) fn refresh(&self, pace: Pace) -> Option<bool> {
        let mut alarmed_until = self.alarmed_until.try_lock().ok()?;
        let (mount, rule) = {
            let status = lock(&self.status);
            let (status, _) = status.as_ref()?;
            (Arc::clone(&status.sample.as_ref()?.0), status.wake_on.rule)
        };
        let is_due = match pace {
            Pace::Slow => rule.is_none(),
            Pace::Fast => rule.is_some(),
            Pace::Close => self.clock.now().time < *alarmed_until,
        };
        if !is_due {
            return None;
        }
        let (sample, now) = (self.sample(&mount, rule), self.clock.now());
        let mut status = lock(&self.status);
        let (status, sampled) = status.as_mut()?;
        let (_, latest) = status.sample.as_mut()?;
        // After a failure, a measurement names the cause.
        if sample.is_none_or(|sample| status.wake_on.wakes(*latest, sample, now.utc)) {
            self.wake.notify_one();
        }
        let sample = sample?;
        if rule
            .is_some_and(|it| it.is_alarming(latest.stats, sample.stats, now.time.since(*sampled)))
        {
            *alarmed_until = now.time.plus(ALARM);
        }
        (*latest, *sampled) = (sample, now.time);
        Some(now.time < *alarmed_until)
    }
}

/// Which volumes a pass of the sampler takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    /// Those without automatic growth.
    Slow,
    /// Those with it.
    Fast,
    /// Those of the latter whose usage has just leapt.
    Close,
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
            meter: Mutex::default(),
            status: Mutex::default(),
            alarmed_until: Mutex::default(),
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
