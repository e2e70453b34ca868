//! Which samples the reconciler must hear of at once. It sees the rest at its next measurement.

use std::time::Duration;

use jiff::Timestamp;

use crate::agent::decide::Sample;
use crate::claim::{Threshold, UsageReport};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WakeOn {
    /// For automatic growth.
    pub threshold: Option<Threshold>,
    /// The usage in this node's report.
    pub reported: Option<UsageReport>,
}

impl WakeOn {
    pub(crate) fn headroom(self) -> Option<Duration> {
        self.threshold?.headroom
    }

    pub(crate) fn wakes(self, before: Sample, sample: Sample, now: Timestamp) -> bool {
        let is_short = |sample| self.threshold.is_some_and(|it| it.is_crossed(sample));
        // A size that changed was changed by someone else, and the reconciler should know that too.
        let was_resized = sample.stats.total != before.stats.total;
        let urgent_change = |sample| {
            let change = UsageReport::new(sample, now).change_from(self.reported?);
            change.filter(|change| change.is_urgent())
        };
        (is_short(sample) && (!is_short(before) || was_resized))
            || urgent_change(sample).is_some_and(|it| urgent_change(before) != Some(it))
    }
}
