//! Carries out the decision on automatic growth, and gathers what there is to say about it.

use std::time::Duration;

use super::disk::Measurement;
use super::gate::Write;
use super::request::{Call, Request};
use super::state::{ClaimState, Pass};
use super::time::Time;
use crate::claim::auto::{Auto, AutoGrowth, Earlier};
use crate::claim::{Cause, Note, Situation};
use crate::model::Bytes;

/// Usage can hover at the threshold, and each warning that comes or goes is a write.
const BETWEEN_ALL_CLEARS: Duration = Duration::from_hours(1);

/// What a report and the metrics say of automatic growth.
#[derive(Debug, Default)]
pub(super) struct AutoFindings {
    pub warnings: Vec<Note>,
    pub reach: Option<Bytes>,
    pub room: Bytes,
}

#[derive(Debug, Default)]
pub(super) struct ShortageWarning {
    is_shown: bool,
    last_cleared: Option<Time>,
}

/// `poll` is the pause before another look at something that changes unannounced.
pub(super) fn reconcile(
    state: &mut ClaimState,
    situation: &Situation,
    Measurement { found, sample }: &Measurement,
    poll: Duration,
    pass: &mut Pass<'_>,
) -> AutoFindings {
    let (now, shortage) = (pass.now.time, &mut state.shortage_warning);
    let was_cleared = (shortage.last_cleared).is_some_and(|at| now.since(at) < BETWEEN_ALL_CLEARS);
    // Until the watch shows a request that was just made, it would look like one that gained nothing.
    let is_unseen = state.request_record.is_ahead_of_claim()
        && (state.gate).awaits_watch(&situation.claim, now, &mut pass.timer);
    let growth = AutoGrowth {
        situation,
        found,
        sample: *sample,
        earlier: Earlier {
            record: state.request_record.text().filter(|_| !is_unseen),
            known_for: state.request_record.known_for(now),
            was_refused: state.gate.was_request_refused(now),
            keeps_warning: shortage.is_shown && was_cleared,
        },
        now: pass.now.utc,
    };
    let decision = if is_unseen {
        Auto::Idle
    } else {
        growth.decide()
    };
    let is_idle = decision == Auto::Idle;
    let warning = match decision {
        Auto::Idle => None,
        // The sampler notifies only when the threshold is crossed.
        Auto::NotAtRest => {
            pass.timer.set(now.plus(poll));
            None
        }
        Auto::Hold(note) => {
            // A local disk grows unannounced.
            if note.is(Cause::AutoNoRoom) {
                pass.timer.set(now.plus(poll));
            }
            Some(note)
        }
        Auto::CoolDown(note, left) => {
            pass.timer.set(now.plus(left));
            Some(note)
        }
        Auto::Ask(request) => {
            let to = request.to;
            let raise = Request::new(&situation.claim, Call::RaiseRequest(request));
            pass.requests.push(raise);
            let refusal = state.gate.refusal(&Write::StorageRequest(to));
            refusal.zip(situation.settings.auto).map(|(why, policy)| {
                let shortage = policy.threshold.shortage();
                let message = format!("{shortage}, and the request for {to} was refused: {why}");
                Note::new(Cause::AutoRequestRefused, message)
            })
        }
    };
    if std::mem::replace(&mut shortage.is_shown, warning.is_some()) && is_idle {
        shortage.last_cleared = Some(now);
    }
    // A webhook that stays down is a refusal too, though no smaller request would pass it.
    let may_ask = !warning.iter().any(|it| it.is(Cause::AutoRequestRefused));
    AutoFindings {
        warnings: warning.into_iter().chain(growth.clock_warning()).collect(),
        reach: growth.reach().filter(|_| may_ask),
        room: (growth.room_in_time().filter(|_| may_ask)).unwrap_or_default(),
    }
}
