//! What the claim's annotations and Events should say, and what they have been told so far.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::{Timestamp, Unit};

use super::auto_growth::AutoFindings;
use super::disk::{Measurement, Operation};
use super::observed::Mounted;
use super::request::{Call, ReportWrite, Request, Severity, UsageWrite};
use super::time::{Now, Time};
use super::usage_budget::UsageBudget;
use crate::claim::{
    AutoSummary, Cause, Claim, Conclusion, LastGrowth, Note, Phase, Published, Report, Situation,
    State, UsageReport, annotation,
};
use crate::model::{Assessment, Growth};

/// A person may remove a report once or twice. More is a program's doing.
const REMOVALS_BY_HAND: u8 = 2;
/// A report that has stayed this long is no longer being removed.
const LEFT_IN_PLACE: Duration = Duration::from_hours(1);
/// While the API server is away, the oldest Events are dropped.
const MOST_QUEUED_EVENTS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Reporter {
    last_growth: Option<LastGrowth>,
    /// The troubles that have had their Event, even if their report was refused or removed.
    announced: Vec<Note>,
    /// The version of the claim that the last accepted report replaced.
    replaced: Option<String>,
    in_place_since: Option<Time>,
    /// How many reports in a row someone else has removed.
    removals: u8,
    events: VecDeque<Request>,
    pub usage_budget: UsageBudget,
}

impl Reporter {
    /// Notices that a report of this agent's has gone, or has lasted.
    pub(super) fn check_last_write(&mut self, claim: &Claim, now: Time) {
        if claim.annotations.contains_key(annotation::REPORT) {
            if now.since(*self.in_place_since.get_or_insert(now)) >= LEFT_IN_PLACE {
                self.removals = 0;
            }
            return;
        }
        self.in_place_since = None;
        // While the claim has the replaced version, the watch has not shown the write yet.
        if (self.replaced.as_ref()).is_some_and(|version| *version != claim.resource_version) {
            self.report_removed();
        }
    }

    fn report_removed(&mut self) {
        (self.replaced, self.removals) = (None, self.removals.saturating_add(1));
    }

    /// The report as it would be with no history. Its date and its usage are set when it is written.
    pub(super) fn findings(
        &self,
        node: &str,
        mounted: &Mounted,
        mut conclusion: Conclusion,
        measurement: Option<&Measurement>,
        auto: &AutoFindings,
    ) -> Published {
        let (situation, found) = (&mounted.situation, measurement.map(|it| &it.found));
        let coverage = found.and_then(|found| found.coverage);
        let mut layers = found.map(|found| found.layers.clone()).unwrap_or_default();
        // A mount point names a pod; the report should not change with the pod.
        if let Some(top) = layers.first_mut().filter(|top| top.kind.is_filesystem()) {
            top.name = mounted.mount.source.to_string_lossy().into_owned();
        }
        conclusion.warnings.extend_from_slice(&auto.warnings);
        if self.removals > REMOVALS_BY_HAND {
            conclusion.warnings.push(Note::new(
                Cause::AnnotationsRemoved,
                "Something keeps removing volgrow's annotations from the claim, so the report is \
                 rarely written again; have the operator or webhook that manages the claim keep \
                 the volgrow.io/ keys.",
            ));
        }
        let blockers = found.iter().flat_map(|found| &found.blockers);
        let report = Report {
            claim_uid: situation.claim.uid.clone(),
            node: node.into(),
            since: Timestamp::UNIX_EPOCH,
            policy: situation.settings.policy,
            class_policy: Some(situation.settings.class_policy)
                .filter(|&it| it != situation.settings.policy),
            target: situation.expansion.target,
            base: found.and_then(Assessment::present_base),
            in_use: coverage.map(|coverage| coverage.in_use),
            ceiling: found.and_then(|found| found.ceiling),
            pool_free: found.and_then(|found| found.pool_free),
            extends_to: found.and_then(|found| situation.extends_to(found)),
            layers,
            // What lies beneath a CSI volume is its driver's to manage.
            held_back: (found.filter(|_| !situation.volume.source.has_driver()))
                .and_then(|found| found.held_back.as_ref().map(Note::from)),
            blockers: blockers.map(Note::from).collect(),
            warnings: conclusion.warnings,
            last_growth: self.last_growth,
            auto: situation.settings.auto.map(|policy| AutoSummary {
                limit: policy.limit,
                rule: policy.to_string(),
                reach: auto.reach,
                cooldown_seconds: Some(policy.cooldown.as_secs()),
            }),
            stateful_set_limit: situation.settings.stateful_set_limit,
            usage: None,
        };
        Published::new(conclusion.state, conclusion.headline, report)
    }

    /// The write that would bring the claim's report up to date, unless it is.
    pub(super) fn write_for(
        &mut self,
        findings: &Arc<Published>,
        usage: Option<UsageReport>,
        stored: Option<&Published>,
        situation: &Situation,
        now: Timestamp,
    ) -> Option<ReportWrite> {
        let mut dated = Published::clone(findings).with_usage(usage);
        dated.report.since = now.round(Unit::Second).unwrap_or(now);
        let Some(report) = dated.replacing(stored, situation.volume.multi_node) else {
            let persists = |note: &Note| stored.into_iter().flat_map(troubles).any(|it| it == note);
            self.announced.retain(persists);
            return None;
        };
        Some(ReportWrite {
            findings: Arc::clone(findings),
            report: Arc::new(report),
            lost_record: None,
        })
    }

    /// The write that would bring the usage in this node's report up to date, if the budget allows.
    pub(super) fn usage_write_for(
        &self,
        usage: Option<UsageReport>,
        stored: Option<&Published>,
        now: Time,
    ) -> Option<UsageWrite> {
        let stored = stored?;
        let (allowance, is_urgent) = self
            .usage_budget
            .allows(stored.report.usage?, usage?, now)?;
        Some(UsageWrite {
            report: Arc::new(stored.clone().with_usage(usage)),
            allowance,
            is_urgent,
        })
    }

    /// The API server has taken a report, and given the claim this version.
    pub(super) fn report_accepted(&mut self, claim: &Claim, version: &str) {
        if version != claim.resource_version {
            self.replaced = Some(claim.resource_version.clone());
        } else {
            // A webhook has dropped the change.
            self.report_removed();
        }
    }

    pub(super) fn report_withdrawn(&mut self) {
        (self.replaced, self.announced) = (None, Vec::new());
    }

    /// Queues an Event for each trouble that is new. The stored report counts as announced, so a
    /// restart repeats nothing.
    pub(super) fn announce(&mut self, claim: &Claim, report: &Published) {
        let (stored, announced) = (stored_report(claim), std::mem::take(&mut self.announced));
        let known: Vec<&Note> = stored.iter().flat_map(troubles).chain(&announced).collect();
        // A refusal quotes a quota's use, which changes; each invalid setting is news of its own.
        let same =
            |a: &Note, b: &Note| a == b || (a.reason == b.reason && !a.is(Cause::InvalidSetting));
        for note in troubles(report).filter(|note| !known.iter().any(|old| same(old, note))) {
            self.queue_event(claim, Severity::Warning, note.clone());
        }
        self.announced = troubles(report).cloned().collect();
    }

    pub(super) fn grew(&mut self, operation: &Operation, growth: &Growth, now: Now) {
        let top = |assessment: &Assessment| {
            let layer = assessment.layers.first()?;
            Some((layer.kind, layer.bytes?))
        };
        let (Some((kind, from)), Some((_, to))) = (top(&growth.before), top(&growth.after)) else {
            return;
        };
        // Someone else may have grown the top layer meanwhile.
        if to <= from || !growth.steps.iter().any(|step| step.kind == kind) {
            return;
        }
        let took = now.time.since(operation.started);
        let milliseconds = took.as_millis().try_into().unwrap_or(u64::MAX);
        self.last_growth = Some(LastGrowth {
            at: now.utc,
            from,
            to,
            milliseconds,
        });

        let situation = &operation.volume.situation;
        let grew = format!("grew the {kind} layer from {from} to {to} in {milliseconds} ms.");
        let note = match situation.expansion.phase {
            Phase::Settled | Phase::Requested => {
                let declared = situation.expansion.target;
                Note::new(
                    "ShortfallHealed",
                    format!("The volume was short of its declared {declared}; volgrow {grew}"),
                )
            }
            _ => Note::new("VolumeGrown", format!("volgrow {grew}")),
        };
        self.queue_event(&situation.claim, Severity::Normal, note);
    }

    pub(super) fn queue_event(&mut self, claim: &Claim, severity: Severity, note: Note) {
        if self.events.len() == MOST_QUEUED_EVENTS {
            self.events.pop_front();
        }
        let event = Request::new(claim, Call::Event(severity, note));
        self.events.push_back(event);
    }

    pub(super) fn requeue_event(&mut self, event: Request) {
        if self.events.len() < MOST_QUEUED_EVENTS {
            self.events.push_front(event);
        }
    }

    pub(super) fn next_event(&self) -> Option<&Request> {
        self.events.front()
    }

    pub(super) fn event_sent(&mut self) {
        self.events.pop_front();
        self.events.shrink_to_fit();
    }
}

pub(super) fn stored_report(claim: &Claim) -> Option<Published> {
    Published::read(&claim.annotations, &claim.uid).ok()
}

/// What needs a person, and so gets an Event when it appears.
fn troubles(published: &Published) -> impl Iterator<Item = &Note> {
    let blocker = (published.state == State::Blocked).then_some(&published.headline);
    let is_announced = |note: &&Note| Cause::ANNOUNCED.into_iter().any(|cause| note.is(cause));
    let warnings = published.report.warnings.iter().filter(is_announced);
    blocker.into_iter().chain(warnings)
}
