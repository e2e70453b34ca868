//! Turns a conclusion into the report on the claim.

use std::path::Path;

use jiff::Timestamp;

use super::{Conclusion, VolumeSpec};
use crate::claim::settings::auto::DEFAULT_COOLDOWN;
use crate::claim::{AutoSummary, LastGrowth, Report, ReportAnnotations, State};
use crate::model::{Assessment, Bytes};

/// What a report says besides its conclusion.
pub(crate) struct ReportDetails<'a> {
    pub node: &'a str,
    /// What is mounted. A mount point would name a pod, and the report should not change with that.
    pub source: &'a Path,
    pub found: Option<&'a Assessment>,
    pub last_growth: Option<LastGrowth>,
    pub auto_reach: Option<Bytes>,
    pub next_request: Option<Timestamp>,
}

impl VolumeSpec {
    /// The report as it would be with no history. Its date and its usage are set when it is written.
    pub(crate) fn report(
        &self,
        conclusion: Conclusion,
        details: &ReportDetails<'_>,
    ) -> ReportAnnotations {
        let Conclusion {
            state,
            mut headline,
            warnings,
            ..
        } = conclusion;
        let (found, settings) = (details.found, &self.settings);
        let mut layers = found.map(|found| found.layers.clone()).unwrap_or_default();
        if let Some(top) = layers.first_mut().filter(|top| top.kind.is_filesystem()) {
            top.name = details.source.to_string_lossy().into_owned();
        }
        let blockers = found
            .map(|found| found.blockers.clone())
            .unwrap_or_default();
        // An admin who reads only the message must learn of trouble ahead.
        if let (State::Ok, Some(ahead)) = (state, blockers.first().or(warnings.first())) {
            headline.message = format!("{} Note: {}", headline.message, ahead.message);
        }
        let report = Report {
            claim_uid: self.claim.uid.clone(),
            node: details.node.into(),
            since: Timestamp::UNIX_EPOCH,
            policy: settings.policy,
            class_policy: Some(settings.class_policy).filter(|&it| it != settings.policy),
            target: self.expansion.target,
            base: found.and_then(Assessment::present_base),
            in_use: found.and_then(|found| Some(found.coverage?.in_use)),
            ceiling: found.and_then(|found| found.ceiling),
            pool_free: found.and_then(|found| found.pool_free),
            extends_to: found.and_then(|found| self.extends_to(found)),
            layers,
            // What lies beneath a CSI volume is its driver's to manage.
            held_back: found
                .and_then(|it| it.held_back.clone())
                .filter(|_| !self.volume.source.has_driver()),
            blockers,
            warnings,
            last_growth: details.last_growth,
            auto: settings.auto.map(|policy| AutoSummary {
                limit: policy.limit,
                rule: match self.provider {
                    Some(provider) => format!("{policy} {}", provider.describe()),
                    None => policy.to_string(),
                },
                reach: details.auto_reach,
                cooldown_seconds: Some(policy.cooldown.unwrap_or(DEFAULT_COOLDOWN).as_secs()),
                next_request: details.next_request,
            }),
            stateful_set_limit: settings.stateful_set_limit,
            usage: None,
        };
        ReportAnnotations {
            state,
            headline,
            report,
        }
        .bounded()
    }
}
