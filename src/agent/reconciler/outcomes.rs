//! Takes in what came of a disk operation or a request.

use super::disk::Measurement;
use super::observed::Observed;
use super::request::{Call, Request, RequestError, Response, Severity};
use super::state::{ClaimState, Pass};
use crate::agent::decide::Action;
use crate::agent::time::Now;
use crate::claim::{BoundVolume, Claim, Expansion, Policy};
use crate::model::{Finding, Growth, Reason};

pub(super) fn measured(state: &mut ClaimState, outcome: Result<Measurement, Finding>, now: Now) {
    if let Some(operation) = state.disk.take_running() {
        state.disk.record_measurement(operation, outcome, now.time);
    }
}

pub(super) fn grown(state: &mut ClaimState, outcome: Result<Growth, Finding>, now: Now) {
    let Some(operation) = state.disk.take_running() else {
        return;
    };
    if let Some(growth) = outcome.as_ref().ok().filter(|it| !it.steps.is_empty()) {
        state.reporter.grew(&operation, growth, now);
        state.quiet.grew(now.time);
    }
    state.disk.record_growth(operation.steps, outcome, now.time);
}

pub(super) fn answered(
    state: &mut ClaimState,
    observed: &Observed,
    mut outcome: Result<Response, RequestError>,
    pass: &mut Pass<'_>,
) {
    use RequestError::{Busy, Failed, Outdated, Refused, WebhookDown};

    let request = state.gate.take_in_flight();
    let Some(request) = request.filter(|request| request.claim.uid == state.uid) else {
        return;
    };
    let (claim, now) = (&request.claim, pass.now.time);
    if let (Call::Reread(action, expansion), Ok(Response::Read(read))) = (&request.call, &outcome) {
        let (claim, volume) = &**read;
        // Kubelet acts on the objects as they are, which a lagging watch may not have shown yet.
        // Had the target risen since, it would declare a size that nobody measured.
        let is_current = claim.uid == state.uid
            && Expansion::of(claim, volume, pass.config.expand_local) == *expansion
            && !state.disk.is_growing();
        match act(*action, *expansion, observed, claim, volume).filter(|_| is_current) {
            Some(request) => return pass.requests.push(request),
            None => outcome = Err(Outdated),
        }
    }
    state.gate.record(&request, outcome.as_ref(), now);

    match &outcome {
        Ok(_) => state.admission.answered(&request.call, None, now),
        Err(Refused(why)) => state.admission.answered(&request.call, Some(why), now),
        Err(_) => {}
    }
    state.owners.answered(&request.call, &outcome, now);
    let reporter = &mut state.reporter;
    match (&request.call, &outcome) {
        // A later version of the claim may have another node's report, and its Events.
        (Call::WriteReport(_), Err(Outdated)) => {}
        (Call::WriteReport(write), outcome) => {
            if let Ok(Response::Written(version)) = outcome {
                reporter.report_accepted(claim, version);
            }
            reporter.announce(claim, &write.report);
        }
        (Call::WriteUsage(write), Ok(_)) => reporter.usage_budget.spend(write.charge, now),
        (Call::RemoveReport, Ok(_) | Err(Busy(_) | Failed(_))) => reporter.report_withdrawn(),
        (Call::Raise(raise), Ok(_)) => {
            if let Some(record) = raise.record() {
                state.request_record.requested(record, now);
            }
            state.expansion_time.requested(raise.to(), now);
            reporter.queue_event(claim, Severity::Normal, raise.event(claim));
        }
        (Call::Nudge(..), Ok(_)) => state.quiet.nudged(claim.capacity, now),
        (Call::Nudge(..), Err(Failed(_))) => state.quiet.perhaps_nudged(claim.capacity, now),
        (Call::Event(..), Err(Busy(_) | Failed(_) | WebhookDown(_))) => {
            reporter.requeue_event(request.clone())
        }
        (Call::RaiseCapacity(volume, to), Ok(_)) => {
            let from = volume.capacity;
            let message = format!("volgrow raised the PV's capacity from {from} to {to}.");
            let note = Finding::new(Reason::CapacityRaised, message);
            reporter.queue_event(claim, Severity::Normal, note);
        }
        _ => {}
    }
}

/// The write that takes an action, unless the watches have shown a reason not to since it was chosen.
fn act(
    action: Action,
    expansion: Expansion,
    observed: &Observed,
    claim: &Claim,
    volume: &BoundVolume,
) -> Option<Request> {
    let Observed::Active(mounted) = observed else {
        return None;
    };
    if mounted.spec.settings.policy != Policy::Grow {
        return None;
    }
    let call = match action {
        Action::RaiseCapacity => Call::RaiseCapacity(Box::new(volume.clone()), expansion.target),
        Action::Nudge => {
            let writers = mounted.consumers.iter().filter(|pod| !pod.read_only);
            let pod = writers.max_by_key(|pod| pod.running)?;
            Call::Nudge(pod.clone(), expansion.target)
        }
    };
    Some(Request::new(claim, call))
}
