//! Keeps the usage of each filesystem current between its reconciler's measurements.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::clock::Clock;
use super::reconciler::{Time, WakeOn};
use super::status::VolumeStatusCache;
use super::usage_history::UsageHistory;
use crate::claim::Sample;
use crate::model::{Layer, LayerKind};
use crate::stack::{self, Mount};
use crate::sync::lock;

/// For a volume that grows automatically.
const FAST_SAMPLING: Duration = Duration::from_secs(1);
/// For the others. Crossing 90% has to show within 30 s.
const SLOW_SAMPLING: Duration = Duration::from_secs(15);
/// An older sample is unknown, not current.
const SAMPLE_LIFETIME: Duration = Duration::from_secs(120);

/// What a claim's task shares with the sampler for as long as it runs.
#[derive(Debug)]
pub(super) struct Sampler {
    clock: Clock,
    history: Mutex<UsageHistory>,
    /// Wakes the task.
    pub wake: Notify,
}

impl Sampler {
    pub(super) fn new(clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            clock,
            history: Mutex::default(),
            wake: Notify::new(),
        })
    }

    /// Blocks for as long as the filesystem does.
    pub(super) fn sample(&self, mount: &Mount, headroom: Option<Duration>) -> Option<Sample> {
        let stats = stack::fs_stats(mount).ok()?;
        let mut history = lock(&self.history);
        Some(history.record(mount.device, headroom, stats, self.clock.now().time))
    }
}

/// A filesystem of a volume's own.
#[derive(Debug)]
pub(super) struct SampledFilesystem {
    mount: Mount,
    wake_on: WakeOn,
    latest: Mutex<(Time, Sample)>,
    /// Held during a `statfs`.
    sampling: Mutex<()>,
}

impl SampledFilesystem {
    pub(super) fn new(mount: Mount, sample: Sample, wake_on: WakeOn, sampler: &Sampler) -> Self {
        Self {
            mount,
            wake_on,
            latest: Mutex::new((sampler.clock.now().time, sample)),
            sampling: Mutex::default(),
        }
    }

    pub(super) fn latest(&self, sampler: &Sampler) -> Option<Sample> {
        let (taken, sample) = *lock(&self.latest);
        (sampler.clock.now().time.since(taken) < SAMPLE_LIFETIME).then_some(sample)
    }

    fn take_sample(&self, sampler: &Sampler) {
        let Ok(_sampling) = self.sampling.try_lock() else {
            return;
        };
        let Some(sample) = sampler.sample(&self.mount, self.wake_on.headroom()) else {
            // A measurement names the cause, and its result replaces this entry.
            sampler.wake.notify_one();
            return;
        };
        let now = sampler.clock.now();
        let (_, before) = std::mem::replace(&mut *lock(&self.latest), (now.time, sample));
        if self.wake_on.wakes(before, sample, now.utc) {
            sampler.wake.notify_one();
        }
    }
}

/// Samples the volumes in passes: a hop between threads costs more than a `statfs`.
pub(super) fn start(statuses: &VolumeStatusCache, auto_grow: bool) -> Vec<AbortOnDropHandle<()>> {
    let fast = auto_grow.then(|| start_passes(statuses.clone(), FAST_SAMPLING, true));
    let slow = start_passes(statuses.clone(), SLOW_SAMPLING, false);
    fast.into_iter().chain([slow]).collect()
}

fn start_passes(
    statuses: VolumeStatusCache,
    pause: Duration,
    auto_grow: bool,
) -> AbortOnDropHandle<()> {
    let pass = move || {
        for entry in statuses.live_entries() {
            let filesystem = entry.filesystem.iter();
            let due = filesystem.filter(|it| it.wake_on.threshold.is_some() == auto_grow);
            due.for_each(|it| it.take_sample(&entry.sampler));
            if !auto_grow && has_offline_disk(&entry.findings.report.layers) {
                entry.sampler.wake.notify_one();
            }
        }
    };
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut next = tokio::time::sleep(pause);
        loop {
            next.await;
            next = tokio::time::sleep(pause);
            // A pass that hangs on one volume is left behind, and the next skips that volume.
            let running = tokio::task::spawn_blocking(pass.clone());
            if let Ok(Err(error)) = tokio::time::timeout(pause, running).await {
                tracing::error!(%error, "sampling stopped");
            }
        }
    }))
}

/// The kernel announces nothing when a disk goes offline, and `statfs` answers from memory.
fn has_offline_disk(layers: &[Layer]) -> bool {
    let mut disks = layers.iter().filter(|layer| layer.kind == LayerKind::Scsi);
    disks.any(|disk| stack::is_scsi_disk_offline(&disk.name))
}
