//! A filesystem's usage as a report carries it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Bytes, Rate};

/// Past this percentage of its bytes or inodes, a filesystem is nearly full.
pub(crate) const NEARLY_FULL: u8 = 90;
/// A filesystem that fills within this time is a problem.
pub(crate) const SOON: Duration = Duration::from_hours(24);
/// Hours of samples say nothing about a later date.
const HORIZON: Duration = Duration::from_hours(90 * 24);
/// Writers meet ENOSPC with about this much shown as free.
const UNUSABLE: Bytes = Bytes::mib(1);

/// `usage` in a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UsageReport {
    pub used: Bytes,
    pub free: Bytes,
    /// Both zero where there is no fixed number.
    pub inodes_used: u64,
    pub inodes_free: u64,
    #[serde(default)]
    pub bytes_per_second: Option<Rate>,
    pub at: Timestamp,
}

impl UsageReport {
    pub(crate) fn percent(self) -> Option<u8> {
        percent(self.used.0, self.free.0)
    }

    pub(crate) fn inodes_percent(self) -> Option<u8> {
        percent(self.inodes_used, self.inodes_free)
    }

    pub(crate) fn is_full(self) -> bool {
        self.free < UNUSABLE && self.free < self.used
    }

    /// `None` if it is dated ahead of `now`.
    pub(crate) fn age(self, now: Timestamp) -> Option<Duration> {
        now.duration_since(self.at).try_into().ok()
    }

    /// How long the free space lasted when the sample was taken. `None` unless it was filling.
    pub(crate) fn lasts(self) -> Option<Duration> {
        let lasts = self.bytes_per_second?.time_to_write(self.free)?;
        (lasts <= HORIZON && !self.is_full()).then_some(lasts)
    }

    /// What is left of that. Once it has run out, the forecast says nothing.
    pub(crate) fn full_in(self, now: Timestamp) -> Option<Duration> {
        self.lasts()?.checked_sub(self.age(now).unwrap_or_default())
    }
}

/// Rounded up, as `df` shows it.
pub(crate) fn percent(used: u64, free: u64) -> Option<u8> {
    let whole = u128::from(used).saturating_add(free.into());
    let share = (whole > 0).then(|| u128::from(used).saturating_mul(100).div_ceil(whole))?;
    share.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_dfs() {
        for (used, free, shown) in [
            (0, 0, None),
            (0, 9, Some(0)),
            (900, 100, Some(90)),
            (901, 99, Some(91)),
            (u64::MAX, u64::MAX, Some(50)),
        ] {
            assert_eq!(percent(used, free), shown);
        }
    }
}
