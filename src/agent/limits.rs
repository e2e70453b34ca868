//! How fast one node may send requests. All its reconcilers and watches share this. It reads no clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::time::Time;
use crate::sync::lock;

/// Kubelet's own limit: 50 requests a second, after a burst of 100.
const REQUESTS: Pace = Pace(Duration::from_millis(20), 100);
/// Waking up costs more than a request does, so those that wait go in batches.
const BATCH_MILLISECONDS: u128 = 400;
const ROUTINE_USAGE: Pace = Pace(Duration::from_mins(1), 10);
const URGENT_USAGE: Pace = Pace(Duration::from_secs(30), 30);
/// A proxy's mistake must not silence the agent for hours.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// One in each interval, after a burst of this many.
#[derive(Clone, Copy)]
struct Pace(Duration, u32);

impl Pace {
    /// When `count` more may go, and until when the pace is then booked.
    fn book(self, booked_until: Time, count: u32, now: Time) -> (Time, Time) {
        let booked = booked_until.max(now).plus(self.0.saturating_mul(count));
        (
            Time(booked.0.saturating_sub(self.0.saturating_mul(self.1))).max(now),
            booked,
        )
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RateLimits(Arc<Mutex<Booked>>);

#[derive(Debug, Default)]
struct Booked {
    requests: Time,
    routine_usage: Time,
    urgent_usage: Time,
    /// The server counts all agents as one user, so its pause holds for all of the node's requests.
    paused: Time,
}

impl RateLimits {
    /// Returns when these requests may be sent.
    pub(crate) fn reserve(&self, count: u32, now: Time) -> Time {
        let mut booked = lock(&self.0);
        let (at, until) = REQUESTS.book(booked.requests, count, now.max(booked.paused));
        booked.requests = until;
        let batch = at.0.as_millis().next_multiple_of(BATCH_MILLISECONDS);
        match at == now {
            true => now,
            false => Time(Duration::from_millis(batch.try_into().unwrap_or(u64::MAX))).max(at),
        }
    }

    /// Takes one of the node's writes of usage, if any is left.
    pub(crate) fn take_usage_write(&self, is_urgent: bool, now: Time) -> bool {
        let booked = &mut *lock(&self.0);
        let (pace, booked) = match is_urgent {
            true => (URGENT_USAGE, &mut booked.urgent_usage),
            false => (ROUTINE_USAGE, &mut booked.routine_usage),
        };
        let (at, until) = pace.book(*booked, 1, now);
        if at == now {
            *booked = until;
        }
        at == now
    }

    /// The server has answered with `Retry-After`.
    pub(crate) fn pause(&self, length: Duration, now: Time) {
        let mut booked = lock(&self.0);
        booked.paused = booked.paused.max(now.plus(length.min(LONGEST_PAUSE)));
    }

    pub(crate) fn paused_until(&self) -> Time {
        lock(&self.0).paused
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(Duration::from_secs(100));

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_fifty_a_second() {
        let limits = RateLimits::default();
        let waits = Vec::from_iter((0..200).map(|_| limits.reserve(1, NOW).since(NOW).as_millis()));
        assert_eq!(
            [waits[99], waits[100], waits[119], waits[199]],
            [0, 400, 400, 2000]
        );
        assert_eq!(
            (0..99)
                .filter(|_| limits.take_usage_write(false, NOW))
                .count(),
            10
        );
        assert!(limits.take_usage_write(true, NOW));
    }

    #[test]
    fn the_longest_pause_of_a_busy_server_holds_up_to_a_minute() {
        for (pauses, seconds) in [([8, 2], 8), ([86_400, 1], 60)] {
            let limits = RateLimits::default();
            pauses
                .into_iter()
                .for_each(|it| limits.pause(Duration::from_secs(it), NOW));
            assert_eq!(limits.reserve(1, NOW).since(NOW).as_secs(), seconds);
        }
    }
}
