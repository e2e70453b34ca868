//! Raises the claim's request when its volume is nearly full.

use std::time::Duration;

use jiff::Timestamp;

use super::inputs::Inputs;
use super::pace::Pace;
use super::{Measured, SLOWEST_RECHECK, Worker};
use crate::agent::api::{RequestError, Severity};
use crate::claim::auto::{self, Auto};
use crate::claim::{Cause, LastRequest, Note};
use crate::model::Bytes;

/// A quota changes when a person changes it.
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(5 * 60);
const RETRY_AFTER_FAILURE: Duration = Duration::from_millis(250);

/// A request that did not go through.
pub(super) struct Unanswered {
    to: Bytes,
    refusal: Option<Note>,
    pace: Pace,
}

pub(super) enum Asked {
    /// The claim has changed, and it is the controller's turn.
    Yes,
    No {
        warning: Option<Note>,
        again_in: Option<Duration>,
    },
}

fn is_nearly_full(Inputs { situation, .. }: &Inputs, measured: &Measured) -> bool {
    let policy = situation
        .settings
        .auto
        .filter(|_| situation.restriction.is_none());
    policy
        .zip(measured.usage)
        .is_some_and(|(policy, usage)| policy.threshold.is_crossed(usage))
}

impl Worker {
    pub(super) async fn ask_for_space(&mut self, inputs: &Inputs, measured: &Measured) -> Asked {
        let (warning, again_in) = match auto::decide(
            &inputs.situation,
            &measured.found,
            measured.usage,
            Timestamp::now(),
        ) {
            // The board rings once, so what holds a request back must be seen to pass.
            Auto::Idle if is_nearly_full(inputs, measured) => (None, Some(SLOWEST_RECHECK)),
            Auto::Idle => (None, None),
            // A local disk grows unannounced.
            Auto::Hold(note) if note.is(Cause::AutoNoRoom) => (Some(note), Some(SLOWEST_RECHECK)),
            Auto::Hold(note) => (Some(note), None),
            Auto::CoolDown(note, left) => (Some(note), Some(left)),
            Auto::Ask(request) => return self.request(inputs, &request).await,
        };
        Asked::No { warning, again_in }
    }

    async fn request(&mut self, inputs: &Inputs, request: &LastRequest) -> Asked {
        let (claim, LastRequest { from, to, .. }) = (&inputs.situation.claim, request);
        let earlier = self
            .memory
            .unanswered
            .as_ref()
            .filter(|earlier| earlier.to == *to);
        let paced = earlier.and_then(|earlier| earlier.pace.left());
        if let Some(pause) = paced.or(self.memory.superseded.wait(claim)) {
            return Asked::No {
                warning: earlier.and_then(|earlier| earlier.refusal.clone()),
                again_in: Some(pause),
            };
        }

        tracing::info!(%from, %to, "raising the request");
        let (refusal, first) = match self.context.api.raise_request(claim, request).await {
            Ok(()) => {
                tracing::info!(%to, "raised the request");
                self.context.metrics.count_request("raised");
                let message = format!(
                    "The volume is nearly full; volgrow raised the request from {from} to {to}."
                );
                self.emit(claim, Severity::Normal, Note::new("RequestRaised", message));
                self.memory.unanswered = None;
                self.memory.superseded.mark(claim);
                return Asked::Yes;
            }
            Err(error) => {
                if !matches!(error, RequestError::Outdated) {
                    tracing::warn!(error = error.to_string(), "could not raise the request");
                }
                if let RequestError::Refused(why) = error {
                    self.context.metrics.count_request("refused");
                    let message = format!(
                        "The volume is nearly full, and the request for {to} was refused: {why}"
                    );
                    (
                        Some(Note::new(Cause::AutoRequestRefused, message)),
                        RETRY_AFTER_REFUSAL,
                    )
                } else {
                    (None, RETRY_AFTER_FAILURE)
                }
            }
        };
        let same_kind = earlier.filter(|earlier| earlier.refusal.is_some() == refusal.is_some());
        let pace = Pace::after(same_kind.map(|earlier| earlier.pace), first);
        self.memory.unanswered = Some(Unanswered {
            to: *to,
            refusal: refusal.clone(),
            pace,
        });
        Asked::No {
            warning: refusal,
            again_in: Some(first),
        }
    }
}
