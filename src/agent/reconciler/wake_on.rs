//! Which samples the reconciler must hear of at once. It sees the rest at its next measurement.

use std::time::Duration;

use jiff::Timestamp;

use crate::agent::decide::auto::{Outlook, ShortageRule};
use crate::agent::decide::{Sample, UsageChange};
use crate::claim::UsageReport;
use crate::model::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WakeOn {
    /// For automatic growth.
    pub rule: Option<ShortageRule>,
    pub outlook: Option<Outlook>,
    /// The usage in this node's report.
    pub reported: Option<UsageReport>,
}

impl WakeOn {
    pub(crate) fn wakes(&self, before: Sample, sample: Sample, now: Timestamp) -> bool {
        if before == sample {
            return false;
        }
        let begins = |holds: &dyn Fn(Sample) -> bool| holds(sample) && !holds(before);
        let calls_for_request = |rule: ShortageRule| {
            // The last ends the default cooldown.
            rule.is_new_shortage(Some(before), sample)
                || begins(&|it| it.fills_within_the_hour(Bytes::ZERO).is_some())
                || (rule.is_short(sample) && begins(&|it| rule.cannot_wait(Duration::ZERO, it)))
        };
        let urgent_change = |sample| {
            let change = UsageReport::new(sample, now).change_from(self.reported?);
            change.filter(|&change| change != UsageChange::Routine)
        };
        self.rule.is_some_and(calls_for_request)
            || begins(&|sample| self.outlook.is_some_and(|it| it.runs_out(sample).is_some()))
            || before.hidden_shortage() != sample.hidden_shortage()
            || urgent_change(sample).is_some_and(|it| urgent_change(before) != Some(it))
    }
}
