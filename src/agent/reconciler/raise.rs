//! The one path from a wanted size to a request. A StatefulSet and automatic growth are its sources.

use super::disk::Measurement;
use super::gate::{Gate, Write};
use super::request::{Call, Request};
use super::state::{ClaimState, Pass};
use crate::agent::decide::auto::{AutoGrowth, Earlier};
use crate::agent::decide::{RequestDecision, VolumeSpec, declared_size};
use crate::model::{Bytes, Finding, Reason};
use std::time::Duration;

/// Usage can hover at the threshold, and each warning that comes or goes is a write.
const BETWEEN_ALL_CLEARS: Duration = Duration::from_hours(1);

/// What a report and the metrics say of requests.
#[derive(Debug, Default)]
pub(super) struct Raising {
    pub warnings: Vec<Finding>,
    pub auto_reach: Option<Bytes>,
    pub auto_room: Bytes,
}

/// `poll` is the pause before another look at something that changes unannounced.
pub(super) fn reconcile(
    state: &mut ClaimState,
    spec: &VolumeSpec,
    Measurement { found, sample }: &Measurement,
    poll: Duration,
    pass: &mut Pass<'_>,
) -> Raising {
    // What a person has declared goes before what a rule would ask for.
    let declared = carry_out(
        declared_size::decide(spec, found),
        spec,
        &state.gate,
        poll,
        pass,
    );

    let (now, shortage) = (pass.now.time, &mut state.shortage_warning);
    let was_cleared = (shortage.last_cleared).is_some_and(|at| now.since(at) < BETWEEN_ALL_CLEARS);
    // Until the watch shows a request that was just made, it would look like one that gained nothing.
    let is_unseen = state.request_record.is_ahead_of_claim()
        && (state.gate).awaits_watch(&spec.claim, now, &mut pass.timer);
    let growth = AutoGrowth {
        spec,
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
        RequestDecision::Idle
    } else {
        growth.decide()
    };
    let is_idle = decision == RequestDecision::Idle;
    let warning = carry_out(decision, spec, &state.gate, poll, pass);
    if std::mem::replace(&mut shortage.is_shown, warning.is_some()) && is_idle {
        shortage.last_cleared = Some(now);
    }
    // A webhook that stays down is a refusal too, though no smaller request would pass it.
    let may_ask = !warning.iter().any(|it| it.is(Reason::AutoRequestRefused));
    Raising {
        warnings: declared
            .into_iter()
            .chain(warning)
            .chain(growth.clock_warning())
            .collect(),
        auto_reach: growth.reach().filter(|_| may_ask),
        auto_room: growth
            .room_in_time()
            .filter(|_| may_ask)
            .unwrap_or_default(),
    }
}

/// Returns the warning, if any.
fn carry_out(
    decision: RequestDecision,
    spec: &VolumeSpec,
    gate: &Gate,
    poll: Duration,
    pass: &mut Pass<'_>,
) -> Option<Finding> {
    let (warning, next_look) = match decision {
        RequestDecision::Idle => (None, None),
        // The sampler notifies only when the threshold is crossed.
        RequestDecision::NotAtRest => (None, Some(poll)),
        RequestDecision::Hold(warning) => {
            // A local disk grows unannounced.
            let lacks_room = matches!(
                warning.reason,
                Reason::AutoNoRoom | Reason::DeclaredSizeNoRoom
            );
            (
                Some(warning),
                (lacks_room && spec.is_local()).then_some(poll),
            )
        }
        RequestDecision::CoolDown(warning, left) => (Some(warning), Some(left)),
        RequestDecision::Ask(raise) => {
            let refused = gate
                .refusal(&Write::raising(&raise))
                .map(|why| raise.refused(spec, why));
            pass.requests
                .push(Request::new(&spec.claim, Call::Raise(raise)));
            (refused, None)
        }
    };
    if let Some(pause) = next_look {
        pass.timer.set(pass.now.time.plus(pause));
    }
    warning
}
