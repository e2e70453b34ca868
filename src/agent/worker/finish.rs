//! Lets Kubernetes finish an expansion whose space is there.

use std::time::{Duration, Instant};

use super::Worker;
use super::inputs::Inputs;
use super::pace::Pace;
use crate::agent::api::{RequestError, Severity};
use crate::claim::{Action, Cause, Conclusion, Expansion, Note, Situation, State};
use crate::model::Bytes;

const FIRST_RETRY: Duration = Duration::from_millis(250);

/// The writes that the API server turned down, each with the target that it was for.
#[derive(Default)]
pub(super) struct Refusals {
    nudge: Option<(Bytes, Note)>,
    capacity: Option<(Bytes, Note)>,
    pace: Option<(Bytes, Pace)>,
}

impl Refusals {
    /// Adds to a conclusion what became of its action.
    pub(super) fn amend(&self, situation: &Situation, conclusion: &mut Conclusion) {
        let current = |refusal: &Option<(Bytes, Note)>| {
            refusal
                .clone()
                .filter(|(target, _)| *target == situation.expansion.target)
                .map(|(_, note)| note)
        };
        if situation.expansion.is_pending() {
            conclusion.warnings.extend(current(&self.nudge));
        }
        if let (Some(Action::RaiseCapacity), Some(note)) =
            (conclusion.action, current(&self.capacity))
        {
            (conclusion.state, conclusion.headline) = (State::Blocked, note);
        }
    }
}

impl Worker {
    /// Returns when to look again, if the action is still to be taken or to be reported.
    pub(super) async fn finish(&mut self, inputs: &Inputs, action: Action) -> Option<Duration> {
        if action == Action::Nudge && (self.context.args.no_nudge || !self.memory.turns.may_nudge())
        {
            return None;
        }
        let target = inputs.situation.expansion.target;
        let pace = self
            .memory
            .refusals
            .pace
            .filter(|&(of, _)| of == target)
            .map(|(_, pace)| pace);
        if let Some(pause) = pace.and_then(Pace::left) {
            return Some(pause);
        }
        let Err(error) = self.attempt(inputs, action).await else {
            self.memory.refusals.pace = None;
            return None;
        };
        self.memory.refusals.pace = Some((target, Pace::after(pace, FIRST_RETRY)));

        let refusals = &mut self.memory.refusals;
        match (&error, action) {
            (RequestError::Outdated, _) => return Some(FIRST_RETRY),
            (RequestError::Busy(_) | RequestError::Failed(_), _) => {}
            (RequestError::Refused(why), Action::Nudge) => {
                let message = format!(
                    "The pod could not be nudged, so kubelet finishes at its next periodic sync: {why}"
                );
                refusals.nudge = Some((target, Note::new(Cause::NudgeRefused, message)));
                self.memory.turns.nudge_refused();
            }
            (RequestError::Refused(why), Action::RaiseCapacity) => {
                let message = format!(
                    "The space is there, but the PV's capacity must be raised by hand: {why}"
                );
                refusals.capacity = Some((target, Note::new(Cause::CapacityRefused, message)));
            }
        }
        tracing::warn!(?action, error = error.to_string(), "a write failed");
        Some(FIRST_RETRY)
    }

    async fn attempt(&mut self, inputs: &Inputs, action: Action) -> Result<(), RequestError> {
        let (api, expansion) = (&self.context.api, inputs.situation.expansion);
        // Kubelet acts on the objects as they are, which a lagging watch may not have shown yet.
        // Had the target risen since, it would declare a size that nobody measured.
        let (claim, volume) = api.reread(&inputs.situation.claim).await?;
        if claim.uid != inputs.situation.claim.uid
            || Expansion::of(&claim, &volume, self.context.args.expand_local) != expansion
        {
            return Err(RequestError::Outdated);
        }
        let target = expansion.target;
        match action {
            Action::Nudge => {
                let writers = inputs.users.iter().filter(|user| !user.read_only);
                let user = writers
                    .max_by_key(|user| user.running)
                    .ok_or(RequestError::Outdated)?;
                tracing::info!(pod = user.pod_name, to = %target, "nudging kubelet");
                api.nudge(&claim, target, user).await?;
                self.memory.turns.nudged(&claim, Instant::now());
                tracing::info!(pod = user.pod_name, "nudged kubelet");
            }
            Action::RaiseCapacity => {
                tracing::info!(pv = volume.name, from = %volume.capacity, to = %target, "raising the capacity");
                api.raise_capacity(&volume, target).await?;
                tracing::info!(pv = volume.name, "raised the capacity");
                let message = format!(
                    "volgrow raised the PV's capacity from {} to {target}.",
                    volume.capacity
                );
                self.emit(
                    &claim,
                    Severity::Normal,
                    Note::new("CapacityRaised", message),
                );
            }
        }
        Ok(())
    }
}
