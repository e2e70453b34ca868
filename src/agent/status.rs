//! What is known of each volume right now, and the sampler that keeps its usage current.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::reconciler::VolumeStatus;
use crate::claim::pod::ClaimKey;
use crate::claim::{Published, Threshold};
use crate::model::Usage;
use crate::stack::{self, Mount};

/// For a volume that grows automatically.
const FAST_SAMPLING: Duration = Duration::from_secs(1);
/// For one that is only shown in the metrics.
const SLOW_SAMPLING: Duration = Duration::from_secs(30);
/// An older sample is unknown, not current.
const SAMPLE_LIFETIME: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug)]
struct Sample {
    taken: Instant,
    usage: Usage,
}

impl Sample {
    fn now(usage: Usage) -> Self {
        Self {
            taken: Instant::now(),
            usage,
        }
    }
}

/// A filesystem of a volume's own.
#[derive(Debug)]
struct Filesystem {
    mount: Mount,
    /// Whom to notify when it becomes nearly full.
    nearly_full: Option<(Threshold, Arc<Notify>)>,
    sample: Mutex<Sample>,
    /// Held during a `statfs`.
    sampling: Mutex<()>,
}

impl Filesystem {
    fn take_sample(&self) {
        let before = *lock(&self.sample);
        if self.nearly_full.is_none() && before.taken.elapsed() < SLOW_SAMPLING {
            return;
        }
        let Ok(_sampling) = self.sampling.try_lock() else {
            return;
        };
        let Ok(usage) = stack::usage(&self.mount) else {
            return;
        };
        *lock(&self.sample) = Sample::now(usage);
        // A size that changed was changed by someone else, and the reconciler should know that too.
        if let Some((threshold, task)) = &self.nearly_full
            && threshold.is_crossed(usage)
            && (!threshold.is_crossed(before.usage) || usage.total != before.usage.total)
        {
            task.notify_one();
        }
    }
}

/// One volume.
#[derive(Debug)]
pub(super) struct StatusEntry {
    pub findings: Arc<Published>,
    filesystem: Option<Filesystem>,
}

impl StatusEntry {
    pub(super) fn usage(&self) -> Option<Usage> {
        let sample = *lock(&self.filesystem.as_ref()?.sample);
        (sample.taken.elapsed() < SAMPLE_LIFETIME).then_some(sample.usage)
    }
}

/// An entry stays for as long as its claim's task holds it.
#[derive(Clone, Debug, Default)]
pub(super) struct VolumeStatusCache(Arc<Mutex<BTreeMap<ClaimKey, Weak<StatusEntry>>>>);

impl VolumeStatusCache {
    pub(super) fn insert(
        &self,
        claim: &ClaimKey,
        status: VolumeStatus,
        nearly_full: &Arc<Notify>,
    ) -> Arc<StatusEntry> {
        let filesystem = status.usage.map(|(mount, usage)| Filesystem {
            mount,
            nearly_full: status.threshold.map(|it| (it, Arc::clone(nearly_full))),
            sample: Mutex::new(Sample::now(usage)),
            sampling: Mutex::default(),
        });
        let entry = Arc::new(StatusEntry {
            findings: status.findings,
            filesystem,
        });
        lock(&self.0).insert(claim.clone(), Arc::downgrade(&entry));
        entry
    }

    pub(super) fn entries(&self) -> Vec<(ClaimKey, Arc<StatusEntry>)> {
        let entries = lock(&self.0);
        entries
            .iter()
            .filter_map(|(claim, entry)| Some((claim.clone(), entry.upgrade()?)))
            .collect()
    }

    /// Samples all volumes in one pass: a hop between threads costs more than a `statfs`.
    pub(super) fn start_sampling(&self, auto_grow: bool) -> AbortOnDropHandle<()> {
        let cache = self.clone();
        let interval = match auto_grow {
            true => FAST_SAMPLING,
            false => SLOW_SAMPLING,
        };
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(interval).await;
                let cache = cache.clone();
                // A pass that hangs on one volume is left behind, and the next skips that volume.
                let pass = tokio::task::spawn_blocking(move || cache.sample());
                if let Ok(Err(error)) = tokio::time::timeout(interval, pass).await {
                    tracing::error!(%error, "sampling stopped");
                }
            }
        }))
    }

    fn sample(&self) {
        let live: Vec<Weak<StatusEntry>> = {
            let mut entries = lock(&self.0);
            entries.retain(|_, entry| entry.strong_count() > 0);
            entries.values().cloned().collect()
        };
        for entry in live.iter().filter_map(Weak::upgrade) {
            entry.filesystem.iter().for_each(Filesystem::take_sample);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
