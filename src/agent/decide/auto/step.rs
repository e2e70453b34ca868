//! How much to ask for.

use std::time::Duration;

use super::AutoGrowth;
use super::provider::Ration;
use super::shortage::UNTIMED_EXPANSION;
use crate::agent::decide::Sample;
use crate::claim::AutoPolicy;
use crate::claim::settings::auto::DEFAULT_COOLDOWN;
use crate::model::{Bytes, Rate};

const GIB: u64 = Bytes::gib(1).0;
const MINUTE: Duration = Duration::from_mins(1);
/// Past a doubling, a step is at most this many times the last hour's rise, so that a minute's burst
/// is not projected over hours.
const HOURS_PROJECTED: u64 = 7;

impl AutoGrowth<'_> {
    /// The size to ask for, before the limit. A forecast can be wrong and a volume cannot shrink, so
    /// the rate alone at most doubles it.
    pub(super) fn wanted_size(&self, policy: AutoPolicy, origin: Bytes, sample: Sample) -> Bytes {
        let needed = self
            .for_writer(policy, sample)
            .max(self.for_headroom(policy, sample));
        let ration = self.ration().filter(|_| policy.threshold.follows_rate);
        let rationed =
            ration.map(|it| self.for_ration(it, self.pace(policy, sample), origin, sample));
        let needed =
            (policy.as_step(needed).min(origin)).max(policy.as_step(rationed.unwrap_or_default()));
        // A new replica must hold a copy of what the others have.
        let catching_up = self
            .earlier
            .sibling
            .filter(|_| self.is_new())
            .unwrap_or_default();
        let needed = needed.max(policy.as_step(catching_up.saturating_sub(origin)));
        let stepped = origin.saturating_add(needed.max(policy.step_from(origin)));
        if !self.spec.provider.is_some_and(|it| it.has_tiers) {
            return stepped;
        }
        // What is billed already comes first, if it is enough.
        let paid = tier(origin);
        let to = match paid >= origin.saturating_add(needed) {
            true if paid < stepped => paid,
            _ => tier(stepped),
        };
        to.min(origin.saturating_add(policy.as_step(Bytes(u64::MAX))))
    }

    /// Enough for two expansions, and to outlast a cooldown that someone has set.
    fn for_writer(&self, policy: AutoPolicy, sample: Sample) -> Bytes {
        if !policy.threshold.follows_rate {
            return Bytes::ZERO;
        }
        let (demand, expansions) = (sample.demand(), self.expansion.saturating_mul(2));
        let until_next = policy.cooldown.map_or(Bytes::ZERO, |cooldown| {
            // The last seconds say little about what comes after a minute.
            let at_first = demand.over(expansions.saturating_add(cooldown.min(MINUTE)));
            at_first.max(
                self.pace(policy, sample)
                    .over(expansions.saturating_add(cooldown)),
            )
        });
        (demand.over(expansions)).max(until_next.saturating_sub(sample.stats.available))
    }

    /// What the headroom lacks to outlast the cooldown.
    fn for_headroom(&self, policy: AutoPolicy, sample: Sample) -> Bytes {
        let headroom =
            (policy.threshold.headroom).filter(|_| self.rule(policy).lacks_headroom(sample));
        let beyond =
            (policy.cooldown.unwrap_or(DEFAULT_COOLDOWN)).saturating_add(UNTIMED_EXPANSION);
        let needed = headroom.map(|it| sample.trend.median.over(it.saturating_add(beyond)));
        needed
            .unwrap_or_default()
            .saturating_sub(sample.stats.available)
    }

    /// Enough to last until the provider allows the next.
    fn for_ration(&self, ration: Ration, mut rate: Rate, origin: Bytes, sample: Sample) -> Bytes {
        // A larger disk takes longer to settle, so no step outlasts a writer that is faster than that.
        if !ration.settling.is_zero() {
            rate = rate.min(Rate::of(Bytes::gib(1024), ration.settling));
        }
        // A writer that has waited at a full volume shows no rate. It did use up the last step.
        let last_step = self
            .record()
            .map(|last| last.to.saturating_sub(last.from).min(origin));
        let at_least = last_step.filter(|_| sample.is_full()).unwrap_or_default();
        let most = Bytes(sample.trend.last_hour.0.saturating_mul(HOURS_PROJECTED));
        (rate.over(self.until_next(ration, origin))).clamp(at_least, most.max(origin))
    }

    /// The rate to project over more than a minute. The last seconds count only if they are the cause.
    fn pace(&self, policy: AutoPolicy, sample: Sample) -> Rate {
        let hourly = Rate::of(sample.trend.last_hour, Duration::from_hours(1));
        let present = self
            .rule(policy)
            .is_filling_fast(sample)
            .then_some(sample.trend.present);
        hourly.max(sample.rate.max(present).unwrap_or_default())
    }

    /// How long a step must last: until the ration allows the next, and for its share of the period.
    /// A quarter is added, since the first steps for a new writer fall short.
    fn until_next(&self, ration: Ration, size: Bytes) -> Duration {
        let share = ration.period.checked_div(ration.count).unwrap_or_default();
        let wait = self
            .ration_wait_after_request(ration)
            .max(ration.settling_of(size));
        (share.mul_f64(1.25).max(wait)).saturating_add(self.expansion.saturating_mul(2))
    }
}

/// The size as which a disk is billed.
fn tier(size: Bytes) -> Bytes {
    const SMALLEST: Bytes = Bytes::gib(4);
    const LARGEST: Bytes = Bytes::gib(32_767);
    let power = Bytes(size.0.checked_next_power_of_two().unwrap_or(u64::MAX));
    power.clamp(SMALLEST, LARGEST).max(size)
}

impl AutoPolicy {
    /// The least that is added to `current`.
    pub(crate) fn step_from(self, current: Bytes) -> Bytes {
        self.as_step(self.step.of(current))
    }

    /// Whole GiB: at least one, and at most the largest step.
    fn as_step(self, wanted: Bytes) -> Bytes {
        let most = self.max_step.map_or(u64::MAX, |most| most.0 / GIB);
        Bytes(wanted.0.div_ceil(GIB).max(1).min(most).saturating_mul(GIB))
    }
}
