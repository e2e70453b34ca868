//! What is known of each volume right now, including how full it is.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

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
pub(super) struct Sample {
    taken: Instant,
    usage: Usage,
}

impl Sample {
    pub(super) fn of(usage: Usage) -> Mutex<Self> {
        Mutex::new(Self {
            taken: Instant::now(),
            usage,
        })
    }
}

/// A filesystem of a volume's own.
#[derive(Debug)]
pub(super) struct Filesystem {
    pub mount: Mount,
    /// Whom to wake when it becomes nearly full.
    pub alarm: Option<(Threshold, Arc<Notify>)>,
    pub sample: Mutex<Sample>,
    /// Held while the kernel is being asked.
    pub asking: Mutex<()>,
}

impl Filesystem {
    fn take_sample(&self) {
        let before = *lock(&self.sample);
        if self.alarm.is_none() && before.taken.elapsed() < SLOW_SAMPLING {
            return;
        }
        let Ok(_asking) = self.asking.try_lock() else {
            return;
        };
        let Ok(usage) = stack::usage(&self.mount) else {
            return;
        };
        *lock(&self.sample) = Sample {
            taken: Instant::now(),
            usage,
        };
        // A size that changed was changed by someone else, and the worker should know that too.
        if let Some((threshold, worker)) = &self.alarm
            && threshold.is_crossed(usage)
            && (!threshold.is_crossed(before.usage) || usage.total != before.usage.total)
        {
            worker.notify_one();
        }
    }
}

/// One volume.
#[derive(Debug)]
pub(super) struct Entry {
    pub findings: Published,
    filesystem: Option<Filesystem>,
}

impl Entry {
    pub(super) fn usage(&self) -> Option<Usage> {
        let sample = *lock(&self.filesystem.as_ref()?.sample);
        (sample.taken.elapsed() < SAMPLE_LIFETIME).then_some(sample.usage)
    }
}

/// An entry stays for as long as its worker holds it.
#[derive(Clone, Debug, Default)]
pub(super) struct Board(Arc<Mutex<BTreeMap<ClaimKey, Weak<Entry>>>>);

impl Board {
    pub(super) fn post(
        &self,
        claim: ClaimKey,
        findings: Published,
        filesystem: Option<Filesystem>,
    ) -> Arc<Entry> {
        let entry = Arc::new(Entry {
            findings,
            filesystem,
        });
        lock(&self.0).insert(claim, Arc::downgrade(&entry));
        entry
    }

    pub(super) fn entries(&self) -> Vec<(ClaimKey, Arc<Entry>)> {
        let entries = lock(&self.0);
        entries
            .iter()
            .filter_map(|(claim, entry)| Some((claim.clone(), entry.upgrade()?)))
            .collect()
    }

    /// Samples all volumes in one pass: a hop between threads costs more than a `statfs`.
    pub(super) fn start_sampling(&self, auto_grow: bool) -> AbortOnDropHandle<()> {
        let (board, interval) = (
            self.clone(),
            if auto_grow {
                FAST_SAMPLING
            } else {
                SLOW_SAMPLING
            },
        );
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(interval).await;
                let board = board.clone();
                // A pass that hangs on one volume is left behind, and the next skips that volume.
                let pass = tokio::task::spawn_blocking(move || board.sample());
                if let Ok(Err(error)) = tokio::time::timeout(interval, pass).await {
                    tracing::error!(%error, "sampling stopped");
                }
            }
        }))
    }

    fn sample(&self) {
        let live: Vec<Weak<Entry>> = {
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
