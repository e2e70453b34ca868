//! How long this claim's expansions take. It is kept in memory only.

use std::time::Duration;

use jiff::Timestamp;

use crate::agent::decide::auto::UNTIMED_EXPANSION;
use crate::agent::time::Time;
use crate::claim::{Claim, Phase};
use crate::model::Bytes;

const LONGEST: Duration = Duration::from_mins(5);
const REMEMBERED: usize = 3;

#[derive(Debug, Default)]
pub(super) struct ExpansionTime {
    /// Latest first.
    recent: Vec<Duration>,
    running: Option<Running>,
    /// Since when a request has been with the controller, whatever became of it.
    with_controller: Option<Time>,
}

#[derive(Debug)]
struct Running {
    to: Bytes,
    started: Time,
    first_attempt: Option<Timestamp>,
}

impl ExpansionTime {
    /// The median, and of two the longer.
    pub(super) fn usual(&self) -> Duration {
        let mut sorted = self.recent.clone();
        sorted.sort();
        let median = sorted.get(sorted.len() / 2);
        median.map_or(UNTIMED_EXPANSION, |&it| it.min(LONGEST))
    }

    pub(super) fn requested(&mut self, to: Bytes, now: Time) {
        self.running = Some(Running {
            to,
            started: now,
            first_attempt: None,
        });
    }

    /// An expansion that meets an error says nothing about the next. Some errors show only as a
    /// second attempt.
    pub(super) fn observe(&mut self, claim: &Claim, phase: Phase, now: Time) {
        let is_its_turn = matches!(phase, Phase::Requested | Phase::Controller);
        self.with_controller = self.with_controller.or(Some(now)).filter(|_| is_its_turn);
        let is_repeated = |running: &mut Running| {
            (claim.resizing_since).is_some_and(|at| *running.first_attempt.get_or_insert(at) != at)
        };
        let has_failed = claim.has_controller_failed() || claim.node_error.is_some();
        self.running.take_if(|it| has_failed || is_repeated(it));
    }

    /// When the controller that is at work counts as late.
    pub(super) fn controller_deadline(&self) -> Option<Time> {
        let twice = (!self.recent.is_empty()).then(|| self.usual().saturating_mul(2));
        Some(
            self.with_controller?
                .plus(twice.unwrap_or_default().max(UNTIMED_EXPANSION)),
        )
    }

    /// Its end may go unseen.
    pub(super) fn interrupted(&mut self) {
        self.running = None;
    }

    /// The volume has all that this request asked for, and another could follow.
    pub(super) fn at_rest(&mut self, request: Bytes, now: Time) {
        if let Some(running) = self.running.take_if(|it| it.to <= request) {
            self.recent.insert(0, now.since(running.started));
            self.recent.truncate(REMEMBERED);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_median_of_the_last_three_that_met_no_error() {
        let (mut time, size) = (ExpansionTime::default(), Bytes::gib(2));
        assert_eq!(time.usual().as_secs(), 30);
        // Seconds, the resizer's attempts, and the time after that.
        for (took, attempts, usual) in [
            (4, 1, 4),
            (9, 1, 9),
            (5, 1, 5),
            (99, 2, 5),
            (900, 1, 9),
            (900, 1, 300),
        ] {
            time.requested(size, Time::default());
            for second in 0..attempts {
                let resizing_since = Timestamp::from_second(second).ok();
                time.observe(
                    &Claim {
                        resizing_since,
                        ..Claim::default()
                    },
                    Phase::Controller,
                    Time::default(),
                );
            }
            time.at_rest(Bytes::gib(1), Time::default());
            time.at_rest(size, Time(Duration::from_secs(took)));
            assert_eq!(time.usual().as_secs(), usual, "after {took} s");
        }
    }
}
