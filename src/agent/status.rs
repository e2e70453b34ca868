//! What is known of each volume right now.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use super::reconciler::VolumeStatus;
use super::sampler::{SampledFilesystem, Sampler};
use crate::claim::pod::ClaimKey;
use crate::claim::{Published, Sample};
use crate::model::Bytes;
use crate::sync::lock;

/// One volume.
#[derive(Debug)]
pub(super) struct StatusEntry {
    pub findings: Arc<Published>,
    pub auto_room: Bytes,
    pub filesystem: Option<SampledFilesystem>,
    pub sampler: Arc<Sampler>,
}

impl StatusEntry {
    pub(super) fn sample(&self) -> Option<Sample> {
        self.filesystem.as_ref()?.latest(&self.sampler)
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
        sampler: &Arc<Sampler>,
    ) -> Arc<StatusEntry> {
        let sampled =
            |(mount, sample)| SampledFilesystem::new(mount, sample, status.wake_on, sampler);
        let entry = Arc::new(StatusEntry {
            filesystem: status.sample.map(sampled),
            findings: status.findings,
            auto_room: status.auto_room,
            sampler: Arc::clone(sampler),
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

    /// Holds one entry at a time, so that a caller that hangs on one keeps no other in the cache.
    pub(super) fn live_entries(&self) -> impl Iterator<Item = Arc<StatusEntry>> + use<> {
        let mut entries = lock(&self.0);
        entries.retain(|_, entry| entry.strong_count() > 0);
        let live: Vec<_> = entries.values().cloned().collect();
        live.into_iter().filter_map(|entry| entry.upgrade())
    }
}
