//! Time as a value, so that the same code runs on the real clock and on a simulated one.

use std::time::Duration;

use jiff::Timestamp;

/// A reading of the monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub Duration);

impl Time {
    pub(crate) const NEVER: Self = Self(Duration::MAX);

    pub(crate) fn plus(self, length: Duration) -> Self {
        Self(self.0.saturating_add(length))
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// Both clocks. The wall clock can jump, so it only dates what is stored in the API.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub time: Time,
    pub utc: Timestamp,
}

/// The earliest of the times at which something falls due.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timer(pub Option<Time>);

impl Timer {
    /// Whether `deadline` is still ahead. If it is, the timer fires by then.
    pub(crate) fn waits_for(&mut self, deadline: Time, now: Time) -> bool {
        if now < deadline {
            self.set(deadline);
        }
        now < deadline
    }

    pub(crate) fn set(&mut self, deadline: Time) {
        if deadline < self.0.unwrap_or(Time::NEVER) {
            self.0 = Some(deadline);
        }
    }
}

/// A pause that doubles with every attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Schedule {
    pub first: Duration,
    pub longest: Duration,
}

impl Schedule {
    pub(crate) const AT_ONCE: Self = Self::new(Duration::ZERO, Duration::ZERO);
    /// No second attempt.
    pub(crate) const ONCE: Self = Self::new(Duration::MAX, Duration::MAX);

    pub(crate) const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    pub(crate) fn pause_after(self, previous: Option<Duration>) -> Duration {
        previous.map_or(self.first, |pause| {
            pause.saturating_mul(2).min(self.longest)
        })
    }
}
