//! What is known of XFS's preallocation from freeing it. Files take it again at once, and freeing it
//! at every sample would break them into pieces.

use std::time::Duration;

use crate::agent::time::Time;
use crate::model::{Bytes, FsStats, Percent, Rate};

const LONGEST: Duration = Duration::from_mins(5);
/// Writers can use up preallocation unseen. They are expected to use this much of what is free.
const UNSEEN: Percent = Percent(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Freed {
    at: Time,
    amount: Bytes,
    used_after: Bytes,
    /// Until then, as much is taken to be preallocated again.
    until: Time,
}

impl Freed {
    /// It holds twice as long each time, as long as the true usage rises slowly.
    pub(crate) fn new(earlier: Option<Self>, before: FsStats, after: FsStats, now: Time) -> Self {
        let holds = earlier.map(|it| {
            let between = now.since(it.at);
            let rate = Rate::of(after.used.saturating_sub(it.used_after), between);
            let safe = rate.time_to_write(Bytes(UNSEEN.of(after.available.0)));
            between
                .saturating_mul(2)
                .min(safe.unwrap_or(LONGEST))
                .min(LONGEST)
        });
        Self {
            at: now,
            amount: before.used.saturating_sub(after.used),
            used_after: after.used,
            until: now.plus(holds.unwrap_or_default()),
        }
    }

    pub(crate) fn discount(self, mut stats: FsStats, now: Time) -> FsStats {
        if now < self.until {
            let again = stats.used.saturating_sub(self.used_after).min(self.amount);
            stats.used = stats.used.saturating_sub(again);
            stats.available = stats.available.saturating_add(again);
        }
        stats
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often it is freed in an hour, of 100Gi that is 85Gi full and has 8Gi preallocated.
    fn times_freed(rate: u64) -> usize {
        let stats = |used| FsStats {
            used,
            available: Bytes::gib(100).saturating_sub(used),
            ..FsStats::default()
        };
        let mut freed: Option<Freed> = None;
        let seconds = (0..3600).map(Duration::from_secs).filter(|&second| {
            let used = Bytes::gib(85)
                .saturating_add(Rate(rate).over(second))
                .min(Bytes::gib(99));
            let (raw, now) = (stats(used.saturating_add(Bytes::gib(8))), Time(second));
            let is_due = freed.is_none_or(|it| it.discount(raw, now) == raw);
            if is_due {
                freed = Some(Freed::new(freed, raw, stats(used), now));
            }
            is_due && used < Bytes::gib(99)
        });
        seconds.count()
    }

    #[test]
    fn it_is_freed_rarely_under_a_slow_writer_and_at_each_sample_under_a_fast_one() {
        assert!(times_freed(10_000) < 25);
        assert_eq!(times_freed(300 << 20), 48);
    }
}
