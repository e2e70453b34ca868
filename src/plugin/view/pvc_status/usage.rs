//! What a report's usage means now.

use std::time::Duration;

use jiff::Timestamp;

use crate::claim::UsageReport;
use crate::claim::usage::{NEARLY_FULL, SOON};
use crate::model::{Finding, Reason};
use crate::plugin::cluster::snapshot::PvcInfo;
use crate::plugin::output::span;

impl PvcInfo {
    pub(crate) fn usage(&self) -> Option<UsageReport> {
        self.published()?.report.usage
    }

    /// A forecast holds only while an agent would correct it.
    pub(crate) fn full_in(&self) -> Option<Duration> {
        let usage = self.usage().filter(|_| self.is_watched())?;
        usage.full_in(self.now)
    }

    /// The same, but zero for a volume that is full or has outlasted its forecast.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        let usage = self.usage()?;
        let may_be_full = usage.is_full() || (self.is_watched() && usage.lasts().is_some());
        self.full_in().or(may_be_full.then_some(Duration::ZERO))
    }

    /// When a cooldown or the provider allows the next automatic request, unless that is now.
    pub(crate) fn next_request(&self) -> Option<Timestamp> {
        let next = self.published()?.report.auto.as_ref()?.next_request;
        next.filter(|&it| it > self.now)
    }

    pub(super) fn usage_warnings(&self) -> Vec<Finding> {
        let Some(usage) = self.usage() else {
            return Vec::new();
        };
        let over = |percent: Option<u8>| percent.filter(|&percent| percent > NEARLY_FULL);
        let bytes = over(usage.percent()).map(|percent| {
            let message = format!(
                "The filesystem is {percent}% full, with {} free.",
                usage.free
            );
            Finding::new(Reason::NearlyFull, message)
        });
        let inodes = over(usage.inodes_percent()).map(|percent| {
            let message = format!(
                "{percent}% of its inodes are in use, with {} free.",
                usage.inodes_free
            );
            Finding::new(Reason::InodesNearlyFull, message)
        });
        // A forecast that has run out is no all-clear: the agent would have written one if it could.
        let left = usage
            .lasts()
            .filter(|_| self.is_watched())
            .map(|_| self.full_in());
        let filling = left
            .filter(|&left| left <= Some(SOON))
            .zip(usage.bytes_per_second);
        let filling = filling.map(|(left, rate)| {
            let message = match left {
                Some(left) => format!("At {rate}, the filesystem is full in {}.", span(left)),
                None => {
                    format!("It was filling at {rate} when last reported, and may be full by now.")
                }
            };
            Finding::new(Reason::FillingUp, message)
        });
        [bytes, inodes, filling].into_iter().flatten().collect()
    }
}
