//! Turns a filesystem's samples into rates of filling. It does no I/O and reads no clock.
//! src/agent/README.md describes the windows.

mod preallocation;
#[cfg(test)]
mod tests;
mod trend;
mod window;

use std::time::Duration;

use super::decide::Sample;
use super::time::Time;
use crate::claim::Threshold;
use crate::model::{Bytes, DeviceNumber, FsStats, Rate};
pub(crate) use preallocation::Freed;
use trend::TrendHistory;
use window::Window;

/// For the rate that is shown.
const WINDOWS: [Duration; 4] = [
    Duration::from_mins(1),
    Duration::from_mins(10),
    Duration::from_hours(1),
    Duration::from_hours(6),
];
/// A window's rate is shown if it fills the volume within this many of the window's lengths.
const LOOKS_AHEAD: u32 = 60;

#[derive(Debug)]
pub(crate) struct UsageHistory {
    device: Option<DeviceNumber>,
    shown: [Window; 4],
    /// Only under automatic growth.
    trend: Option<Box<TrendHistory>>,
    latest: Option<Sample>,
}

impl Default for UsageHistory {
    fn default() -> Self {
        Self {
            device: None,
            shown: WINDOWS.map(Window::new),
            trend: None,
            latest: None,
        }
    }
}

impl UsageHistory {
    /// A second sample at the same instant corrects the first.
    pub(crate) fn record(
        &mut self,
        device: DeviceNumber,
        threshold: Option<Threshold>,
        stats: FsStats,
        now: Time,
    ) -> Sample {
        if self.device != Some(device) {
            *self = Self::default();
            self.device = Some(device);
        }
        let headroom = threshold.map(|it| it.headroom);
        if self.trend.as_ref().map(|it| it.headroom()) != headroom {
            self.trend = headroom.map(|it| Box::new(TrendHistory::new(it, now)));
        }
        for window in &mut self.shown {
            window.record(now, stats.used);
        }
        let trend = self.trend.as_mut().map(|it| it.record(stats, now));
        *self.latest.insert(Sample {
            stats,
            rate: self.shown_rate(stats.available),
            trend: trend.unwrap_or_default(),
        })
    }

    pub(crate) fn latest(&self) -> Option<Sample> {
        self.latest
    }

    /// A fast writer shows within a minute; a date that is weeks away rests on hours.
    fn shown_rate(&self, free: Bytes) -> Option<Rate> {
        let mut longest = None;
        for window in self.shown.iter().filter(|window| window.is_covered()) {
            let rate = window.lasting_rate();
            if rate.over(window.length.saturating_mul(LOOKS_AHEAD)) > free {
                return Some(rate);
            }
            longest = Some(rate);
        }
        longest
    }
}
