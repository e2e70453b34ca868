//! When a volume is short of space, and how much to add.

use std::time::Duration;

use crate::agent::decide::Sample;
use crate::claim::settings::auto::DEFAULT_MIN_FREE;
use crate::claim::{AutoPolicy, Threshold};
use crate::model::{Bytes, FsStats, Percent, Rate};

const GIB: u64 = Bytes::gib(1).0;

/// Allowed for the space to arrive, on top of the headroom.
const EXPANSION: Duration = Duration::from_secs(30);

impl Threshold {
    pub(crate) fn is_crossed(self, sample: Sample) -> bool {
        self.is_nearly_full(sample.stats) || self.lacks_headroom(sample)
    }

    fn is_nearly_full(self, stats: FsStats) -> bool {
        stats.available < self.min_free.of(stats.total)
            || stats.free_inodes < self.min_free_inodes.of(stats.inodes)
    }

    fn lacks_headroom(self, Sample { stats, trend, .. }: Sample) -> bool {
        let needed = |headroom: Duration| trend.sustained.over(headroom.saturating_add(EXPANSION));
        (self.headroom).is_some_and(|headroom| stats.available < needed(headroom))
    }

    /// Whether what is running out would ever cross it. A threshold of zero is never crossed.
    pub(crate) fn guards(self, stats: FsStats) -> bool {
        let lacks_inodes = stats.free_inodes < DEFAULT_MIN_FREE.of(stats.inodes);
        match lacks_inodes {
            true => self.min_free_inodes != Percent(0),
            false => self.min_free.of(stats.total) > Bytes::ZERO || self.headroom.is_some(),
        }
    }

    /// How a warning begins. It does not depend on the sample, so that the report stays as it is.
    pub(crate) fn shortage(self) -> &'static str {
        match self.headroom {
            Some(_) => "The volume is running out of space",
            None => "The volume is nearly full",
        }
    }
}

impl AutoPolicy {
    /// What the fixed rule adds to `current`.
    pub(crate) fn step_from(self, current: Bytes) -> Bytes {
        self.as_step(self.step.of(current))
    }

    /// What to add to `current` for the headroom to outlast the cooldown, and at which rate. `None`
    /// unless headroom is lacking.
    pub(crate) fn forecast_step(self, current: Bytes, sample: Sample) -> Option<(Bytes, Rate)> {
        let (threshold, rate) = (self.threshold, sample.trend.present);
        let headroom = (threshold.headroom).filter(|_| threshold.lacks_headroom(sample))?;
        let time = headroom
            .saturating_add(self.cooldown)
            .saturating_add(EXPANSION);
        let missing = rate.over(time).saturating_sub(sample.stats.available);
        // A forecast can be wrong, and a volume cannot shrink. Less than the fixed step, though, would
        // spend the cooldown that the fixed rule needs.
        let step = self.as_step(missing).min(current);
        Some((step.max(self.step_from(current)), rate))
    }

    /// Whole GiB: at least one, and at most the largest step.
    fn as_step(self, wanted: Bytes) -> Bytes {
        let most = self.max_step.map_or(u64::MAX, |most| most.0 / GIB);
        Bytes(wanted.0.div_ceil(GIB).max(1).min(most).saturating_mul(GIB))
    }
}
