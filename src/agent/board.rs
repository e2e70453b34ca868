//! What is known of each volume right now, including how full it is.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

use super::pods::ClaimKey;
use crate::claim::Published;
use crate::model::Usage;
use crate::stack::{self, Mount};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(30);
/// An older sample is unknown, not current.
const SAMPLE_LIFETIME: Duration = Duration::from_secs(120);

/// One volume.
#[derive(Debug)]
pub(super) struct Entry {
    pub findings: Published,
    /// A filesystem of the volume's own, if it has one.
    filesystem: Option<Mount>,
    sample: Mutex<Option<(Instant, Usage)>>,
}

impl Entry {
    pub(super) fn usage(&self) -> Option<Usage> {
        lock(&self.sample)
            .filter(|(at, _)| at.elapsed() < SAMPLE_LIFETIME)
            .map(|(_, usage)| usage)
    }

    fn take_sample(&self) {
        let usage = self
            .filesystem
            .as_ref()
            .and_then(|mount| stack::usage(mount).ok());
        *lock(&self.sample) = usage.map(|usage| (Instant::now(), usage));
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
        filesystem: Option<(Mount, Usage)>,
    ) -> Arc<Entry> {
        let (filesystem, usage) = filesystem.unzip();
        let sample = Mutex::new(usage.map(|usage| (Instant::now(), usage)));
        let entry = Arc::new(Entry {
            findings,
            filesystem,
            sample,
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
    pub(super) fn start_sampling(&self) -> AbortOnDropHandle<()> {
        let board = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(SAMPLE_INTERVAL).await;
                let board = board.clone();
                if let Err(error) = tokio::task::spawn_blocking(move || board.sample()).await {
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
            entry.take_sample();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
