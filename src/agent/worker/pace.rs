//! Keeps a repeated attempt from becoming a storm.

use std::time::{Duration, Instant};

/// A pause that doubles with every attempt.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    attempted: Instant,
    pause: Duration,
}

impl Pace {
    const LONGEST: Duration = Duration::from_secs(30 * 60);

    /// After an attempt. One that follows a long calm starts again from `first`.
    pub(super) fn after(earlier: Option<Self>, first: Duration) -> Self {
        let recent = earlier
            .filter(|pace| pace.attempted.elapsed() < pace.pause.saturating_add(Self::LONGEST));
        let pause = recent.map_or(first, |pace| {
            pace.pause.saturating_mul(2).min(Self::LONGEST)
        });
        Self {
            attempted: Instant::now(),
            pause,
        }
    }

    /// How long until the next attempt may be made.
    pub(super) fn left(self) -> Option<Duration> {
        self.pause
            .checked_sub(self.attempted.elapsed())
            .filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_half_an_hour() {
        let first = Duration::from_secs(600);
        let paces = std::iter::successors(Some(Pace::after(None, first)), |&p| {
            Some(Pace::after(Some(p), first))
        });
        let pauses: Vec<u64> = paces.take(4).map(|pace| pace.pause.as_secs()).collect();
        assert_eq!(pauses, [600, 1200, 1800, 1800]);
    }
}
