//! How often a report may be rewritten for its usage alone. Each write wakes every watcher of claims.

use std::time::Duration;

use crate::agent::decide::UsageChange;
use crate::agent::time::Time;
use crate::claim::UsageReport;

const HOUR: Duration = Duration::from_hours(1);

/// The three writes of an hour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Allowance {
    Hourly,
    /// For any urgent change.
    Urgent,
    /// For crossing 90%, so that a forecast that wavers cannot use them all.
    Crossing,
}

/// When each allowance was last spent.
#[derive(Debug, Default)]
pub(super) struct UsageBudget(Vec<(Allowance, Time)>);

impl UsageBudget {
    /// The allowance under which to write `sampled` now, and whether that is urgent.
    pub(super) fn allows(
        &self,
        reported: UsageReport,
        sampled: UsageReport,
        now: Time,
    ) -> Option<(Allowance, bool)> {
        let change = sampled.change_from(reported)?;
        // The report's own date counts too, since it outlasts a restart.
        let is_recent = reported.age(sampled.at).is_some_and(|age| age < HOUR);
        let suitable = [
            (!is_recent).then_some(Allowance::Hourly),
            (change == UsageChange::Crossed).then_some(Allowance::Crossing),
            change.is_urgent().then_some(Allowance::Urgent),
        ];
        let is_left = |allowance: &Allowance| {
            !(self.0.iter()).any(|(spent, at)| spent == allowance && now.since(*at) < HOUR)
        };
        let allowance = suitable.into_iter().flatten().find(is_left)?;
        Some((allowance, change.is_urgent()))
    }

    pub(super) fn spend(&mut self, allowance: Allowance, now: Time) {
        self.0.retain(|(spent, _)| *spent != allowance);
        self.0.push((allowance, now));
    }
}

#[cfg(test)]
mod tests {
    use super::Allowance::Crossing;
    use super::Allowance::Hourly;
    use super::Allowance::Urgent;
    use super::*;
    use crate::claim::fixtures::usage;

    #[test]
    fn one_write_an_hour_and_two_more_for_what_is_urgent() {
        let (mut budget, mut reported) = (UsageBudget::default(), usage(50, None));
        for (minute, percent, hours_left, expected) in [
            (30, 70, None, None),
            (60, 70, None, Some(Hourly)),
            (61, 70, Some(10), Some(Urgent)),
            (62, 70, Some(1), None),
            (63, 91, None, Some(Crossing)),
            (64, 10, None, None),
            (121, 10, None, Some(Urgent)),
            (122, 40, None, None),
            (181, 40, None, Some(Hourly)),
            (999, 41, None, None),
        ] {
            let (mut sampled, time) = (usage(percent, hours_left), Duration::from_mins(minute));
            sampled.at += time;
            let allowed = budget.allows(reported, sampled, Time(time)).map(|it| it.0);
            assert_eq!(allowed, expected, "at minute {minute}");
            if let Some(allowance) = allowed {
                budget.spend(allowance, Time(time));
                reported = sampled;
            }
        }
    }

    #[test]
    fn a_date_in_the_future_neither_stops_the_writes_nor_lifts_the_budget() {
        let (mut budget, mut reported) = (UsageBudget::default(), usage(50, None));
        reported.at += HOUR * 100_000;
        let (sampled, now) = (usage(70, None), Time::default());
        assert_eq!(budget.allows(reported, sampled, now), Some((Hourly, false)));
        budget.spend(Hourly, now);
        assert_eq!(budget.allows(reported, sampled, now), None);
    }
}
