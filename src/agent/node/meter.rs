//! Records one filesystem's usage, and keeps XFS's preallocation from passing for a shortage.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::agent::decide::Sample;
use crate::agent::decide::auto::ShortageRule;
use crate::agent::time::Time;
use crate::agent::usage_history::{Freed, UsageHistory};
use crate::model::FsStats;
use crate::stack::{self, Mount};

/// A writer can hold a file's lock for long, and then the space is wanted all the more.
const FREEING_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Meter {
    history: UsageHistory,
    freed: Option<Freed>,
    freeing: Option<JoinHandle<()>>,
}

impl Meter {
    pub(super) fn record(
        &mut self,
        mount: &Mount,
        rule: Option<ShortageRule>,
        raw: FsStats,
        now: Time,
    ) -> Option<Sample> {
        let (before, threshold) = (self.history.latest(), rule.map(|it| it.threshold));
        let stats = self.freed.map_or(raw, |it| it.discount(raw, now));
        let sample = self.history.record(mount.device, threshold, stats, now);
        let is_in_doubt = |rule: ShortageRule| {
            rule.may_free_preallocation && rule.is_new_shortage(before, sample)
        };
        if mount.fs_type != "xfs" || !rule.is_some_and(is_in_doubt) {
            return Some(sample);
        }
        self.free_preallocation(mount.clone());
        let stats = stack::fs_stats(mount).ok()?;
        self.freed = Some(Freed::new(self.freed, raw, stats, now));
        Some(self.history.record(mount.device, threshold, stats, now))
    }

    /// If it fails or takes long, the preallocation counts as used.
    fn free_preallocation(&mut self, mount: Mount) {
        if self.freeing.as_ref().is_some_and(|it| !it.is_finished()) {
            return;
        }
        let (done, result) = mpsc::channel();
        let free = move || drop(done.send(stack::free_xfs_preallocation(&mount)));
        self.freeing = thread::Builder::new().spawn(free).ok();
        if let Ok(outcome) = result.recv_timeout(FREEING_TIMEOUT) {
            self.freeing = None;
            if let Err(error) = outcome {
                tracing::debug!(%error, "preallocation counts as used");
            }
        }
    }
}
