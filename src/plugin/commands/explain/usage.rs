//! How full the filesystem is, and how fast it fills. Pure.

use super::chain::bar;
use crate::claim::UsageReport;
use crate::model::Rate;
use crate::plugin::cluster::snapshot::PvcInfo;
use crate::plugin::output::span;

/// Labels and lines that are not to be wrapped.
pub(super) fn bars(usage: UsageReport) -> Vec<(&'static str, String)> {
    let line = |percent: u8, used: String, free: String| {
        format!(
            "{} {percent:>3}%  {used} used, {free} free",
            bar(percent.into(), 100)
        )
    };
    let space = usage.percent().map(|it| {
        (
            "Space",
            line(it, usage.used.to_string(), usage.free.to_string()),
        )
    });
    let inodes = (usage.inodes_percent()).map(|it| {
        (
            "Inodes",
            line(
                it,
                usage.inodes_used.to_string(),
                usage.inodes_free.to_string(),
            ),
        )
    });
    space.into_iter().chain(inodes).collect()
}

pub(super) fn sample(pvc: &PvcInfo, usage: UsageReport) -> String {
    let age = match usage.age(pvc.now) {
        Some(age) => format!("{} ago", span(age)),
        None => format!("At {}, by a clock that is ahead of this one", usage.at),
    };
    let trend = match (usage.bytes_per_second, pvc.full_in()) {
        _ if !pvc.is_watched() => "no agent samples it now, so there is no forecast".into(),
        _ if usage.is_full() => "it was full".into(),
        (Some(rate), Some(left)) => format!("filling at {rate}, full in {}", span(left)),
        (Some(rate), None) if rate > Rate(0) => format!("it was filling at {rate}"),
        _ => "no steady filling has been reported".into(),
    };
    format!("{age}; {trend}.")
}
