//! Keeps a repeated attempt from becoming a storm.

use std::time::Duration;

use crate::agent::time::{Schedule, Time};

/// When an operation may be tried again on the same input. Another input is news, and never waits.
#[derive(Debug)]
pub(super) struct Backoff<I>(Option<Attempt<I>>);

#[derive(Debug)]
struct Attempt<I> {
    input: I,
    schedule: Schedule,
    pause: Duration,
    retry_at: Time,
}

impl<I> Default for Backoff<I> {
    fn default() -> Self {
        Self(None)
    }
}

impl<I: PartialEq> Backoff<I> {
    /// Notes an attempt. The pause starts again after another kind of outcome, or a long calm.
    pub(super) fn record(&mut self, input: I, schedule: Schedule, now: Time) {
        let previous = self
            .on(&input)
            .filter(|last| last.schedule == schedule && now < last.retry_at.plus(schedule.longest));
        let pause = schedule.pause_after(previous.map(|last| last.pause));
        self.0 = Some(Attempt {
            input,
            schedule,
            pause,
            retry_at: now.plus(pause),
        });
    }

    /// `None` unless the last attempt was on this input.
    pub(super) fn retry_at(&self, input: &I) -> Option<Time> {
        Some(self.on(input)?.retry_at)
    }

    pub(super) fn is_first_pause(&self, input: &I) -> bool {
        self.on(input)
            .is_some_and(|last| last.pause == last.schedule.first)
    }

    fn on(&self, input: &I) -> Option<&Attempt<I>> {
        self.0.as_ref().filter(|last| last.input == *input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::time::Schedule;

    const SLOW: Schedule = Schedule::new(Duration::from_secs(10), Duration::from_secs(30));
    const FAST: Schedule = Schedule::new(Duration::from_secs(1), Duration::from_secs(30));

    #[test]
    fn the_pause_doubles_until_the_input_or_the_outcome_changes_or_all_is_calm() {
        let mut backoff = Backoff::default();
        for (second, input, schedule, pause) in [
            (0, 'a', SLOW, 10),
            (10, 'a', SLOW, 20),
            (30, 'a', SLOW, 30),
            (60, 'a', SLOW, 30),
            (61, 'b', SLOW, 10),
            (71, 'b', FAST, 1),
            (72, 'b', FAST, 2),
            (104, 'b', FAST, 1),
        ] {
            let now = Time(Duration::from_secs(second));
            backoff.record(input, schedule, now);
            let retry_at = backoff.retry_at(&input).unwrap();
            assert_eq!(retry_at.since(now).as_secs(), pause, "at {second} s");
        }
        assert_eq!(backoff.retry_at(&'a'), None);
    }
}
