//! Turns a filesystem's samples into rates of filling. It does no I/O and reads no clock.
//! src/agent/README.md describes the windows.

#[cfg(test)]
mod tests;
mod window;

use std::time::Duration;

use super::decide::{Sample, Trend};
use super::time::Time;
use crate::model::{Bytes, DeviceNumber, FsStats, Rate};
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
/// A peak of usage is remembered for at least this many headrooms, and at most twice as many.
const PEAK_MEMORY: u32 = 10;
/// The present rate counts for at most this many times the sustained one.
const MOST_SURGE: u64 = 5;

#[derive(Debug)]
pub(crate) struct UsageHistory {
    device: Option<DeviceNumber>,
    shown: [Window; 4],
    forecast: Option<Forecast>,
}

impl Default for UsageHistory {
    fn default() -> Self {
        Self {
            device: None,
            shown: WINDOWS.map(Window::new),
            forecast: None,
        }
    }
}

impl UsageHistory {
    pub(crate) fn record(
        &mut self,
        device: DeviceNumber,
        headroom: Option<Duration>,
        stats: FsStats,
        now: Time,
    ) -> Sample {
        if self.device != Some(device) {
            *self = Self::default();
            self.device = Some(device);
        }
        if self.forecast.as_ref().map(|it| it.headroom) != headroom {
            self.forecast = headroom.map(|headroom| Forecast::new(headroom, now));
        }
        for window in &mut self.shown {
            window.record(now, stats.used);
        }
        let trend = self.forecast.as_mut().map(|it| it.record(stats.used, now));
        Sample {
            stats,
            rate: self.shown_rate(stats.available),
            trend: trend.unwrap_or_default(),
        }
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

/// Follows the peak of usage, not the usage: writing into space that was freed is no growth.
#[derive(Debug)]
struct Forecast {
    headroom: Duration,
    /// The peak in the period that began at `period_start`, and in the one before.
    peaks: [Bytes; 2],
    period_start: Time,
    window: Window,
}

impl Forecast {
    fn new(headroom: Duration, now: Time) -> Self {
        Self {
            headroom,
            peaks: [Bytes::ZERO; 2],
            period_start: now,
            window: Window::new(headroom.checked_div(2).unwrap_or_default()),
        }
    }

    fn record(&mut self, used: Bytes, now: Time) -> Trend {
        let [mut current, mut previous] = self.peaks;
        if now.since(self.period_start) >= self.headroom.saturating_mul(PEAK_MEMORY) {
            (current, previous, self.period_start) = (used, current, now);
        }
        self.peaks = [current.max(used), previous];
        let peak = current.max(used).max(previous);
        self.window.record(now, peak);

        let (sustained, [_, median, _]) = (self.window.lasting_rate(), self.window.thirds());
        let present = median.clamp(sustained, sustained.times(MOST_SURGE));
        Trend { sustained, present }
    }
}
