//! Time as a value, so that the same code runs on the real clock and on a simulated one.

use std::time::Duration;

use jiff::Timestamp;

/// A reading of the monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::agent) struct Time(pub Duration);

impl Time {
    pub(super) const NEVER: Self = Self(Duration::MAX);

    pub(in crate::agent) fn plus(self, length: Duration) -> Self {
        Self(self.0.saturating_add(length))
    }

    pub(in crate::agent) fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// Both clocks. The wall clock can jump, so it only dates what is stored in the API.
#[derive(Clone, Copy, Debug)]
pub(in crate::agent) struct Now {
    pub time: Time,
    pub utc: Timestamp,
}

/// The earliest of the times at which something falls due.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timer(pub Option<Time>);

impl Timer {
    /// Whether `deadline` is still ahead. If it is, the timer fires by then.
    pub(super) fn waits_for(&mut self, deadline: Time, now: Time) -> bool {
        if now < deadline {
            self.set(deadline);
        }
        now < deadline
    }

    pub(super) fn set(&mut self, deadline: Time) {
        if deadline < self.0.unwrap_or(Time::NEVER) {
            self.0 = Some(deadline);
        }
    }
}
