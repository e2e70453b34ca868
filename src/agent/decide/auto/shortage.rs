//! When a volume is short of space.

use std::time::Duration;

use crate::agent::decide::Sample;
use crate::claim::Threshold;
use crate::claim::settings::auto::DEFAULT_MIN_FREE;
use crate::model::{Amount, Bytes, Fill, FsStats, Percent, Rate};

/// What an expansion is taken to need until one has been timed. A headroom always allows this.
pub(crate) const UNTIMED_EXPANSION: Duration = Duration::from_secs(30);
/// For noticing a shortage.
const A_FEW_SAMPLES: Duration = Duration::from_secs(3);
const HALF: Percent = Percent(50);
/// With less than this free, writers may be meeting ENOSPC already, and so show no rate.
const NEXT_TO_NOTHING: Percent = Percent(1);

/// A claim's threshold, with what the agent has learnt of its storage system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ShortageRule {
    pub threshold: Threshold,
    /// From a request until its space is there, and another can follow.
    pub expansion: Duration,
    /// Whether a shortage may be checked by freeing XFS's preallocation.
    pub may_free_preallocation: bool,
}

impl ShortageRule {
    pub(crate) fn is_short(self, sample: Sample) -> bool {
        self.is_nearly_full(sample.stats)
            || self.is_filling_fast(sample)
            || self.lacks_headroom(sample)
    }

    /// Whether this sample shows one that the sample before did not, at this size.
    pub(crate) fn is_new_shortage(self, before: Option<Sample>, sample: Sample) -> bool {
        let was_short = |it: Sample| it.stats.total == sample.stats.total && self.is_short(it);
        self.is_short(sample) && !before.is_some_and(was_short)
    }

    /// How long before it is full a volume must ask.
    pub(crate) fn notice(self) -> Duration {
        self.expansion
            .saturating_mul(2)
            .saturating_add(A_FEW_SAMPLES)
    }

    pub(super) fn is_nearly_full(self, stats: FsStats) -> bool {
        let min_free = match self.threshold.min_free {
            // Else a size that suits a class's large volumes would raise its small ones while empty.
            Amount::Size(size) => size.min(Bytes(HALF.of(stats.total.0))),
            share => share.of(stats.total),
        };
        stats.available < min_free
            || stats
                .files()
                .has_less_free_than(self.threshold.min_free_inodes)
    }

    /// Nothing tells a burst from a restore. Waiting for half bounds what a burst can buy, and one
    /// of a few seconds, as into the page cache, counts only at the last moment.
    pub(super) fn is_filling_fast(self, Sample { stats, trend, .. }: Sample) -> bool {
        let fills = |fill: Fill, rate: Rate, time| {
            fill.has_less_free_than(HALF) && fill.free < rate.over(time).0
        };
        let last_moment = self.expansion.saturating_add(A_FEW_SAMPLES);
        let counts_files = self.threshold.min_free_inodes != Percent(0);
        self.threshold.follows_rate
            && (fills(stats.space(), trend.held, self.notice())
                || fills(stats.space(), trend.present, last_moment)
                || (counts_files && fills(stats.files(), trend.files, self.notice())))
    }

    pub(super) fn lacks_headroom(self, Sample { stats, trend, .. }: Sample) -> bool {
        let needed = |headroom: Duration| {
            trend
                .sustained
                .over(headroom.saturating_add(UNTIMED_EXPANSION))
        };
        (self.threshold.headroom).is_some_and(|headroom| stats.available < needed(headroom))
    }

    /// Whether the volume would fill if its request had to wait this long.
    pub(crate) fn cannot_wait(self, pause: Duration, sample: Sample) -> bool {
        let left = sample.lasts_at_present(Bytes::ZERO);
        sample.is_full() || left.is_some_and(|left| left < pause.saturating_add(self.notice()))
    }

    /// Whether the rise between two samples, if it went on, would soon call for a request.
    pub(crate) fn is_alarming(self, before: FsStats, after: FsStats, between: Duration) -> bool {
        [FsStats::space, FsStats::files].into_iter().any(|fill| {
            let rise = Bytes(fill(after).used.saturating_sub(fill(before).used));
            fill(after).free
                < Rate::of(rise, between)
                    .over(self.notice().saturating_mul(2))
                    .0
        })
    }

    /// Whether what is running out would ever count as short. A threshold of zero never does.
    pub(super) fn guards(self, stats: FsStats) -> bool {
        let it = self.threshold;
        match stats.files().has_less_free_than(DEFAULT_MIN_FREE) {
            true => it.min_free_inodes != Percent(0),
            false => it.min_free.of(stats.total) > Bytes::ZERO || it.follows_rate,
        }
    }
}

impl Sample {
    /// How long the space lasts, with this much added, by a rate that has held for a minute or more, if that is under an hour. Below half
    /// full, that is most often a job that will end.
    pub(crate) fn fills_within_the_hour(self, added: Bytes) -> Option<Duration> {
        let left = self
            .rate?
            .time_to_write(self.stats.available.saturating_add(added))?;
        (left < Duration::from_hours(1) && self.is_over_half_full()).then_some(left)
    }

    pub(super) fn is_over_half_full(self) -> bool {
        self.stats.space().has_less_free_than(HALF)
    }

    pub(super) fn is_full(self) -> bool {
        let fills = [self.stats.space(), self.stats.files()];
        fills
            .iter()
            .any(|it| it.has_less_free_than(NEXT_TO_NOTHING))
    }

    /// How long the space or the inodes last, with this much added to the volume. `None` if neither
    /// is filling.
    pub(crate) fn lasts_at_present(self, added: Bytes) -> Option<Duration> {
        let (stats, files) = (self.stats, self.stats.files());
        let rate = self.trend.present.max(self.rate.unwrap_or_default());
        let free_files = files
            .free
            .saturating_add(scaled(added.0, files.total(), stats.total.0));
        let of_space = rate.time_to_write(stats.available.saturating_add(added));
        let of_files = self.trend.files.time_to_write(Bytes(free_files));
        of_space.into_iter().chain(of_files).min()
    }

    /// The bytes by which the volume would have to grow each second. Inodes come in proportion.
    pub(super) fn demand(self) -> Rate {
        let (trend, stats) = (self.trend, self.stats);
        (trend.present).max(Rate(scaled(
            trend.files.0,
            stats.total.0,
            stats.files().total(),
        )))
    }
}

/// Zero if the denominator is.
fn scaled(value: u64, numerator: u64, denominator: u64) -> u64 {
    let product = u128::from(value).saturating_mul(numerator.into());
    let scaled = product.checked_div(denominator.into()).unwrap_or_default();
    scaled.try_into().unwrap_or(u64::MAX)
}
