//! Puts a conclusion on the claim, when that is news and nobody else's turn.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::{Timestamp, Unit};
use tracing::Instrument;

use super::inputs::Inputs;
use super::pace::Pace;
use super::superseded::WATCH_LAG;
use super::{Measured, Worker};
use crate::agent::api::{RequestError, Severity};
use crate::agent::board::{Filesystem, Sample};
use crate::claim::{
    AutoSummary, Cause, Claim, Conclusion, Note, Phase, Published, Report, Restriction, State,
};

const FIRST_REWRITE: Duration = Duration::from_secs(1);

/// What the worker has written, or tried to.
#[derive(Default)]
pub(super) struct Pen {
    /// Writing the same again means that the write failed, or that something keeps undoing it.
    last: Option<(State, Vec<Note>, Pace)>,
}

impl Pen {
    /// After the worker has itself removed the report, writing it again is no repetition.
    pub(super) fn forget(&mut self) {
        self.last = None;
    }
}

impl Worker {
    /// Returns when to try again, if the report is still to be written.
    pub(super) async fn publish(
        &mut self,
        inputs: &Inputs,
        conclusion: Conclusion,
        measured: Option<&Measured>,
    ) -> Option<Duration> {
        let (situation, claim) = (&inputs.situation, &inputs.situation.claim);
        let findings = self.compose(inputs, conclusion, measured);
        let usage = measured
            .and_then(|m| m.usage)
            .filter(|_| situation.restriction != Some(Restriction::Shared));
        let key = (claim.namespace.clone(), claim.name.clone());
        let filesystem = usage.map(|usage| Filesystem {
            mount: inputs.mount.clone(),
            alarm: situation
                .settings
                .auto
                .map(|auto| (auto.threshold, Arc::clone(&self.filling))),
            sample: Sample::of(usage),
            asking: Mutex::default(),
        });
        self.memory.entry = Some(self.context.board.post(key, findings.clone(), filesystem));

        let standing = Published::read(&claim.annotations, &claim.uid).ok();
        let next = findings.succeed(standing.as_ref(), situation.volume.multi_node)?;
        let pen = &mut self.memory.pen;
        if situation.expansion.phase == Phase::Controller {
            return None;
        }
        let notes: Vec<Note> = next.notes().cloned().collect();
        let repeated = pen
            .last
            .as_ref()
            .filter(|(state, said, _)| (*state, said) == (next.state, &notes));
        let repeated = repeated.map(|&(_, _, pace)| pace);
        if let Some(pause) = self
            .memory
            .turns
            .quiet_for(Instant::now())
            .or(self.memory.superseded.wait(claim))
            .or(repeated.and_then(Pace::left))
        {
            return Some(pause);
        }

        let annotations = next.to_annotations().ok()?;
        let written = self.context.api.report(claim, Some(&annotations)).await;
        if !matches!(written, Err(RequestError::Outdated)) {
            pen.last = Some((next.state, notes, Pace::after(repeated, FIRST_REWRITE)));
        }
        match written {
            // An unchanged version means that a webhook dropped the change.
            Ok(version) if version == claim.resource_version => Some(FIRST_REWRITE),
            Ok(_) => {
                self.memory.superseded.mark(claim);
                self.announce(claim, &next, standing.as_ref());
                None
            }
            Err(RequestError::Outdated) => {
                self.memory.superseded.mark(claim);
                Some(WATCH_LAG)
            }
            Err(error) => {
                tracing::warn!(error = error.to_string(), "could not write the report");
                Some(FIRST_REWRITE)
            }
        }
    }

    fn compose(
        &self,
        inputs: &Inputs,
        conclusion: Conclusion,
        measured: Option<&Measured>,
    ) -> Published {
        let (situation, found) = (&inputs.situation, measured.map(|measured| &measured.found));
        let coverage = found.and_then(|found| found.coverage);
        let mut layers = found.map(|found| found.layers.clone()).unwrap_or_default();
        // A mount point names a pod; the report should not change with the pod.
        if let Some(top) = layers
            .first_mut()
            .filter(|layer| layer.kind.is_filesystem())
        {
            top.name = inputs.mount.source.to_string_lossy().into_owned();
        }
        let now = Timestamp::now();
        let report = Report {
            claim_uid: situation.claim.uid.clone(),
            node: self.context.args.node_name.clone(),
            since: now.round(Unit::Second).unwrap_or(now),
            policy: situation.settings.policy,
            target: situation.expansion.target,
            base: coverage.map(|coverage| coverage.base),
            in_use: coverage.map(|coverage| coverage.in_use),
            ceiling: found.and_then(|found| found.ceiling),
            layers,
            blockers: found
                .iter()
                .flat_map(|found| &found.blockers)
                .map(Note::from)
                .collect(),
            warnings: conclusion.warnings,
            last_growth: self.memory.last_growth,
            auto: situation.settings.auto.map(|auto| AutoSummary {
                limit: auto.limit,
                rule: auto.to_string(),
            }),
        };
        Published::new(conclusion.state, conclusion.headline, report)
    }

    /// Events follow the report's changes, so each is emitted once, also across restarts.
    fn announce(&self, claim: &Claim, written: &Published, before: Option<&Published>) {
        let headline = &written.headline;
        tracing::info!(state = %written.state, reason = headline.reason, detail = headline.message, "reported");
        let was_blocked =
            before.is_some_and(|b| b.state == State::Blocked && b.headline.is(&headline.reason));
        if written.state == State::Blocked && !was_blocked {
            self.emit(claim, Severity::Warning, headline.clone());
        }
        // A refusal quotes a quota's use, which changes; each invalid setting is news of its own.
        let same =
            |a: &Note, b: &Note| a == b || (a.reason == b.reason && !a.is(Cause::InvalidSetting));
        let is_new = |note| {
            before.is_none_or(|before| !before.report.warnings.iter().any(|old| same(old, note)))
        };
        let is_announced = |note: &Note| Cause::ANNOUNCED.into_iter().any(|cause| note.is(cause));
        for warning in written
            .report
            .warnings
            .iter()
            .filter(|w| is_announced(w) && is_new(w))
        {
            self.emit(claim, Severity::Warning, warning.clone());
        }
    }

    pub(super) fn emit(&self, claim: &Claim, severity: Severity, note: Note) {
        let (context, claim) = (Arc::clone(&self.context), claim.clone());
        let emit = async move { context.api.event(&claim, severity, &note).await };
        self.context.workers.spawn(emit.in_current_span());
    }
}
