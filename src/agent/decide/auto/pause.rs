//! How long the next request must wait: for a cooldown, or for a provider's ration.

use std::time::Duration;

use jiff::Timestamp;

use super::provider::Ration;
use super::{AutoGrowth, Obstacle};
use crate::agent::decide::Sample;
use crate::claim::settings::auto::DEFAULT_COOLDOWN;
use crate::claim::{AutoPolicy, LastRequest};

#[derive(Clone, Copy, Debug)]
pub(super) struct Pause {
    pub until: Timestamp,
    /// Zero once it is over.
    pub left: Duration,
    pub obstacle: Obstacle,
}

impl AutoGrowth<'_> {
    /// The pause that holds a request back now.
    pub(super) fn pause(&self, policy: AutoPolicy, sample: Sample) -> Option<Pause> {
        let firm = self.firm_pause(policy).filter(|it| !it.left.is_zero());
        firm.or_else(|| {
            let at = self.record().filter(|_| policy.cooldown.is_none())?.at;
            let usual = self.pause_after(at, DEFAULT_COOLDOWN, Obstacle::Cooldown);
            (!usual.left.is_zero() && !self.rule(policy).cannot_wait(usual.left, sample))
                .then_some(usual)
        })
    }

    /// The later to end of those that never yield.
    fn firm_pause(&self, policy: AutoPolicy) -> Option<Pause> {
        let last = self.record()?;
        let cooldown =
            (policy.cooldown).map(|it| self.pause_after(last.at, it, Obstacle::Cooldown));
        let ration = self.ration().and_then(|ration| {
            let oldest = nth_latest(&last, ration.count)?;
            Some(self.pause_after(oldest, ration.period, Obstacle::Ration))
        });
        cooldown
            .into_iter()
            .chain(ration)
            .max_by_key(|it| (it.left, it.until))
    }

    /// The same, with the time in which the provider is likely to refuse. That is an estimate, so it
    /// holds no request back: the resizer keeps trying.
    pub(super) fn expected_pause(&self, policy: AutoPolicy) -> Option<Pause> {
        let settling = (self.ration().zip(self.record())).map(|(ration, last)| {
            self.pause_after(last.at, ration.settling_of(last.to), Obstacle::Ration)
        });
        let pauses = self.firm_pause(policy).into_iter().chain(settling);
        pauses.max_by_key(|it| (it.left, it.until))
    }

    /// How long the ration would hold back the request after one that is made now.
    pub(super) fn ration_wait_after_request(&self, ration: Ration) -> Duration {
        match ration.count.saturating_sub(1) {
            0 => ration.period,
            others => (self.record().and_then(|last| nth_latest(&last, others)))
                .map_or(Duration::ZERO, |at| {
                    self.pause_after(at, ration.period, Obstacle::Ration).left
                }),
        }
    }

    /// The requests that the record of one more must keep.
    pub(super) fn rationed_requests(&self) -> Vec<Timestamp> {
        let (Some(ration), Some(last)) = (self.ration(), self.record()) else {
            return Vec::new();
        };
        // A date from a wrong clock would otherwise count for ever.
        let dates = (1..ration.count).map_while(|n| Some(nth_latest(&last, n)?.min(self.now)));
        let counts = |at: &Timestamp| {
            at.checked_add(ration.period)
                .is_ok_and(|end| self.now < end)
        };
        dates.filter(counts).collect()
    }

    pub(super) fn ration(&self) -> Option<Ration> {
        self.spec.provider?.ration
    }

    /// A date can come from a wrong clock, so no pause outlasts its length by the agent's own.
    fn pause_after(&self, at: Timestamp, length: Duration, obstacle: Obstacle) -> Pause {
        let until = at.checked_add(length).unwrap_or(Timestamp::MAX);
        let by_date = Duration::try_from(self.now.duration_until(until)).unwrap_or_default();
        let left = by_date.min(length.saturating_sub(self.earlier.known_for));
        Pause {
            until,
            left,
            obstacle,
        }
    }
}

/// The first is the last request itself.
fn nth_latest(last: &LastRequest, n: u32) -> Option<Timestamp> {
    let mut dates = [&last.at].into_iter().chain(&last.earlier);
    dates.nth(n.checked_sub(1)?.try_into().ok()?).copied()
}
