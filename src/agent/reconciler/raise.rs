//! The one path from a wanted size to a request. A StatefulSet and automatic growth are its sources.

use std::time::Duration;

use jiff::Timestamp;

use super::disk::Measurement;
use super::gate::Write;
use super::observed::Mounted;
use super::request::{Call, Request};
use super::running_out;
use super::state::{ClaimState, Pass};
use crate::agent::decide::auto::{AutoGrowth, Earlier, Outlook};
use crate::agent::decide::{Raise, RequestDecision, Siblings, VolumeSpec, declared_size};
use crate::claim::pod::Consumer;
use crate::model::{Bytes, Finding, Reason};

/// Usage can hover at the threshold, and each warning that comes or goes is a write.
const BETWEEN_ALL_CLEARS: Duration = Duration::from_hours(1);

/// What a report and the metrics say of requests.
#[derive(Debug, Default)]
pub(super) struct Raising {
    pub warnings: Vec<Finding>,
    pub auto_reach: Option<Bytes>,
    pub auto_room: Bytes,
    pub next_request: Option<Timestamp>,
    pub outlook: Option<Outlook>,
}

/// `poll` is the pause before another look at something that changes unannounced.
pub(super) fn reconcile(
    state: &mut ClaimState,
    Mounted {
        spec, consumers, ..
    }: &Mounted,
    Measurement { found, sample }: &Measurement,
    poll: Duration,
    pass: &mut Pass<'_>,
) -> Raising {
    // What a person has declared goes before what a rule would ask for.
    let declared = carry_out(declared_size::decide(spec, found), spec, state, poll, pass);

    let now = pass.now.time;
    if found.coverage.is_some_and(|it| spec.is_at_rest(it)) {
        state.expansion_time.at_rest(spec.claim.request, now);
    }
    // Until the watch shows a request that was just made, it would look like one that gained nothing.
    let is_unseen =
        state.request_record.is_ahead_of_claim() && state.gate.is_superseded(&spec.claim);
    let record = (state.request_record.text().filter(|_| !is_unseen)).map(String::from);
    let shortage = &state.shortage_warning;
    let was_cleared = (shortage.last_cleared).is_some_and(|at| now.since(at) < BETWEEN_ALL_CLEARS);
    let mut growth = AutoGrowth {
        spec,
        found,
        sample: *sample,
        earlier: Earlier {
            record: record.as_deref(),
            known_for: state.request_record.known_for(now),
            is_at_quota: false,
            sibling: state.owners.sibling(),
            is_controller_late: (state.expansion_time.controller_deadline())
                .is_some_and(|at| !pass.waits_for(at)),
            keeps_warning: shortage.is_shown && was_cleared,
        },
        expansion: state.expansion_time.usual(),
        now: pass.now.utc,
    };
    let warning = match is_unseen {
        true => None,
        false => grow_automatically(state, &growth, consumers, poll, pass),
    };
    growth.earlier.is_at_quota = state.admission.is_capped_at(spec.largest_declared(), now);
    // A webhook that stays down is a refusal too, though no smaller request would pass it.
    let may_ask = !warning.iter().any(|it| it.is(Reason::AutoRequestRefused));
    let outlook = growth.outlook().filter(|_| !is_unseen);
    let running_out = running_out::warn(state, &growth, outlook, pass);
    let routine = state.owners.routine_call(spec, pass);
    pass.requests
        .extend(routine.map(|call| Request::new(&spec.claim, call)));
    let warnings = [
        declared,
        warning,
        growth.owner_warning(),
        running_out,
        growth.clock_warning(),
    ];
    Raising {
        warnings: warnings.into_iter().flatten().collect(),
        auto_reach: growth.reach().filter(|_| may_ask),
        auto_room: (growth.room_in_time().filter(|_| may_ask)).unwrap_or_default(),
        next_request: growth.next_request(),
        outlook,
    }
}

/// Returns the warning, if any.
fn grow_automatically(
    state: &mut ClaimState,
    growth: &AutoGrowth<'_>,
    consumers: &[Consumer],
    poll: Duration,
    pass: &mut Pass<'_>,
) -> Option<Finding> {
    let (decision, spec, now) = (growth.decide(), growth.spec, pass.now.time);
    if let (RequestDecision::Ask(raise @ Raise::Automatic(wanted)), Some(coverage)) =
        (&decision, growth.found.coverage)
    {
        let siblings = Siblings::of(&spec.claim, consumers).filter(|_| growth.is_new());
        let first = state.owners.call_before_raise(spec, siblings, now);
        if let Some(call) = first.or_else(|| {
            state
                .admission
                .instead_of(wanted, growth.size(coverage), now)
        }) {
            let unproved = (state.gate.refusal(&Write::ProvePolicy)).map(|why| raise.refused(why));
            let unproved = unproved.filter(|_| matches!(call, Call::ProvePolicy));
            pass.requests.push(Request::new(&spec.claim, call));
            // Whether the refusal is the last word is not known yet, unless it was before.
            let is_capped = state.admission.is_capped_at(wanted.from, now);
            let refusal = state
                .admission
                .refusal()
                .filter(|_| is_capped && state.shortage_warning.is_shown);
            return unproved.or(refusal.map(|why| raise.refused(why)));
        }
    } else {
        state.admission.stop_searching();
        let ahead =
            (growth.size_if_soon_short()).and_then(|size| state.admission.look_ahead(size, pass));
        pass.requests
            .extend(ahead.map(|call| Request::new(&spec.claim, call)));
    }
    let is_idle = decision == RequestDecision::Idle;
    let (warning, shortage) = (
        carry_out(decision, spec, state, poll, pass),
        &mut state.shortage_warning,
    );
    if std::mem::replace(&mut shortage.is_shown, warning.is_some()) && is_idle {
        shortage.last_cleared = Some(now);
    }
    warning
}

/// Returns the warning, if any.
fn carry_out(
    decision: RequestDecision,
    spec: &VolumeSpec,
    state: &ClaimState,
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
            let first = state.owners.call_before_raise(spec, None, pass.now.time);
            let unproved = first.as_ref().and(state.gate.refusal(&Write::ProvePolicy));
            let refused = unproved
                .or(state.gate.refusal(&Write::raising(&raise)))
                .map(|why| raise.refused(why));
            pass.requests.push(Request::new(
                &spec.claim,
                first.unwrap_or(Call::Raise(raise)),
            ));
            (refused, None)
        }
    };
    if let Some(pause) = next_look {
        pass.timer.set(pass.now.time.plus(pause));
    }
    warning
}
