//! One pass over a mounted volume: measure, grow if that is due, report, then prompt Kubernetes.

use std::sync::Arc;
use std::time::Duration;

use super::auto_growth::{self, AutoFindings};
use super::declared_size;
use super::disk::{Layers, Measured, Measurement};
use super::gate::Write;
use super::observed::Mounted;
use super::reporter::stored_report;
use super::request::{Call, Request};
use super::state::{ClaimState, Effect, Pass, VolumeStatus};
use super::time::Time;
use super::wake_on::WakeOn;
use crate::claim::{
    Action, Cause, Conclusion, Note, Phase, Policy, Restriction, Situation, State, UsageReport,
};
use crate::model::{Assessment, Reason};

/// A volume that is short is asked often at first, since its disk may arrive unannounced.
const FASTEST_POLL: Duration = Duration::from_millis(200);
const SLOWEST_POLL: Duration = Duration::from_secs(4);
/// Asking lvm starts a process that reads every disk, so it is done this many times less often.
const LVM_POLL_FACTOR: u32 = 5;
/// Kubelet and the driver may still be resizing a volume that they have just mounted.
const MOUNT_SETTLING: Duration = Duration::from_secs(3);
/// A volume that is being unmounted cannot be measured, and the watches show that only later.
const UNMOUNT_GRACE: Duration = Duration::from_secs(3);
/// A long growth waits this long for its nudge to be sent.
const NUDGE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn reconcile(
    state: &mut ClaimState,
    mounted: &Arc<Mounted>,
    recheck: Duration,
    pass: &mut Pass<'_>,
) {
    let now = pass.now.time;
    let settled = state.since.mounted.map(|(_, at)| at.plus(MOUNT_SETTLING));
    if !mounted.has_running_pod() && settled.is_some_and(|at| pass.waits_for(at)) {
        return;
    }
    (state.reporter).check_last_write(&mounted.situation.claim, now);
    if !state.disk.is_busy() {
        start_operation(state, mounted, pass);
    }
    if let Some(measured) = state.disk.measured() {
        let mounted = mounted.as_measured(&measured, state.quiet.earlier_capacity());
        conclude(state, &mounted, &measured, recheck, pass);
    } else if let Some(conclusion) = state.disk.overdue(now, &mut pass.timer) {
        report(
            state,
            mounted,
            conclusion,
            None,
            &AutoFindings::default(),
            pass,
        );
    }
}

/// Starts a growth if one is due, or else a measurement unless the last one is current.
fn start_operation(state: &mut ClaimState, mounted: &Arc<Mounted>, pass: &mut Pass<'_>) {
    let (job, now) = (mounted.job(pass.config), pass.now.time);
    if let Some(measured) = state.disk.measured() {
        let situation = &mounted
            .as_measured(&measured, state.quiet.earlier_capacity())
            .situation;
        // The engine measures again before each step, so a growth need not wait for a busy claim.
        // A new status, though, can mean that the driver has changed the sizes.
        if let Ok(Measurement { found, .. }) = &measured.outcome
            && measured.volume.job(pass.config) == job
            && measured.volume.situation.claim.capacity == situation.claim.capacity
            && let Some(layers) = layers_to_grow(state, situation, found, pass)
        {
            short_since(state, situation, &measured);
            state.disk.start(&found.steps, mounted, now);
            return pass.effects.push(Effect::Grow(job, layers));
        }
        // What is written rests on a measurement that began after the last change.
        if Arc::ptr_eq(&measured.volume, mounted) {
            return;
        }
    }
    state.disk.start(&[], mounted, now);
    pass.effects.push(Effect::Measure(job));
}

fn layers_to_grow(
    state: &mut ClaimState,
    situation: &Situation,
    found: &Assessment,
    pass: &mut Pass<'_>,
) -> Option<Layers> {
    if !situation.should_grow(found) {
        state.since.growable = None;
        return None;
    }
    let failure = state.disk.failure_of(found);
    if failure.is_some_and(|(_, retry_at)| pass.waits_for(retry_at)) {
        return None;
    }
    // Kubelet can start on a nudge before the API server has answered it.
    let calls = pass.requests.iter().map(|request| &request.call);
    let is_nudging = (calls.chain(state.gate.in_flight())).any(|it| matches!(it, Call::Nudge(..)));
    let driver_deadline = state.quiet.driver_deadline();

    let layers = if is_nudging || driver_deadline.is_some_and(|end| pass.waits_for(end)) {
        Layers::Disks
    } else if nudges_first(state, situation, found, pass) {
        Layers::BlockDevices
    } else {
        Layers::All
    };
    layers.include(found.steps.first()?.kind).then_some(layers)
}

/// Whether the filesystem waits for a nudge that hands it to the driver.
fn nudges_first(
    state: &mut ClaimState,
    situation: &Situation,
    found: &Assessment,
    pass: &mut Pass<'_>,
) -> bool {
    let nudge = Write::Action(Action::Nudge, situation.expansion.target);
    if !pass.config.nudge || !situation.takes_long(found) || state.gate.retry_at(&nudge).is_some() {
        return false;
    }
    let since = state.since.growable.get_or_insert(pass.now.time);
    pass.waits_for(since.plus(NUDGE_TIMEOUT))
}

/// Asks for the writes that follow from a measurement, and says when to take the next.
fn conclude(
    state: &mut ClaimState,
    mounted: &Mounted,
    measured: &Measured,
    recheck: Duration,
    pass: &mut Pass<'_>,
) {
    let (situation, now) = (&mounted.situation, pass.now.time);
    let (claim, expansion) = (&situation.claim, situation.expansion);
    let (conclusion, auto) = match &measured.outcome {
        Ok(measurement) => {
            let poll = poll_pause(SLOWEST_POLL, Some(&measurement.found));
            let found = &measurement.found;
            // What a person has declared goes before what a rule would ask for.
            let held = declared_size::reconcile(&state.gate, situation, found, poll, pass);
            let auto = auto_growth::reconcile(state, situation, measurement, poll, pass);
            let mut conclusion = judge(state, situation, found, pass);
            conclusion.warnings.extend(held);
            (conclusion, auto)
        }
        Err(finding) => (
            Conclusion::new(State::Unknown, finding.into()),
            AutoFindings::default(),
        ),
    };

    let pause = if expansion.phase == Phase::Controller {
        SLOWEST_POLL
    } else if conclusion.state == State::Ok {
        if let Some((target, since)) = state.since.short.take()
            && target == expansion.target
            && expansion.is_pending()
        {
            pass.effects.push(Effect::TimeExpansion(now.since(since)));
        }
        recheck
    } else {
        let short_for = now.since(short_since(state, situation, measured));
        let found = measured.outcome.as_ref().ok().map(|it| &it.found);
        let [fastest, slowest] = [FASTEST_POLL, SLOWEST_POLL].map(|pause| poll_pause(pause, found));
        short_for.div_f64(10.0).clamp(fastest, slowest)
    };
    pass.timer.set(measured.ended.plus(pause));

    let unknown_since = state.since.unknown.or(Some(now));
    state.since.unknown = unknown_since.filter(|_| conclusion.state == State::Unknown);
    if (state.since.unknown).is_some_and(|since| pass.waits_for(since.plus(UNMOUNT_GRACE))) {
        return;
    }
    let action = conclusion
        .action
        .filter(|&action| action != Action::Nudge || pass.config.nudge);
    let mut reread = action.map(|action| Request::new(claim, Call::Reread(action, expansion)));
    let measurement = measured.outcome.as_ref().ok();
    // A growth that waits for its nudge must not wait for the report as well.
    if measurement.is_some_and(|it| situation.takes_long(&it.found)) {
        pass.requests.extend(reread.take());
    }
    report(state, mounted, conclusion, measurement, &auto, pass);
    pass.requests.extend(reread);
}

fn poll_pause(pause: Duration, found: Option<&Assessment>) -> Duration {
    let runs_lvm = |found: &Assessment| {
        let mut blockers = found.blockers.iter();
        found.pool_free.is_some() || blockers.any(|it| it.reason == Reason::LvmUnavailable)
    };
    match found.is_some_and(runs_lvm) {
        true => pause.saturating_mul(LVM_POLL_FACTOR),
        false => pause,
    }
}

fn short_since(state: &mut ClaimState, situation: &Situation, measured: &Measured) -> Time {
    let target = situation.expansion.target;
    state.since.short.take_if(|(of, _)| *of != target);
    let (_, since) = state.since.short.get_or_insert((target, measured.started));
    *since
}

/// The decision table's conclusion, with what has come of earlier attempts to act on it.
fn judge(
    state: &mut ClaimState,
    situation: &Situation,
    found: &Assessment,
    pass: &mut Pass<'_>,
) -> Conclusion {
    let expansion = situation.expansion;
    let failure = state.disk.failure_of(found).map(|(failure, _)| failure);
    let mut conclusion = situation.conclude(found, failure);
    let only_filesystem_is_short = found.steps.iter().all(|step| step.kind.is_filesystem());
    let awaits_driver = conclusion.headline.is(Cause::WaitingForDriver);
    if awaits_driver && only_filesystem_is_short && situation.takes_long(found) {
        conclusion.action = Some(Action::Nudge);
    }
    if awaits_driver && let Some(left_short) = after_drivers_turn(state, situation, found, pass) {
        (conclusion.state, conclusion.headline) = (State::Blocked, left_short);
    } else if !awaits_driver {
        state.quiet.forget_drivers_turn();
    }

    let refusal = |action| state.gate.refusal(&Write::Action(action, expansion.target));
    if let Some(why) = refusal(Action::Nudge) {
        let message = format!(
            "The pod could not be nudged, so kubelet finishes at its next periodic sync: {why}"
        );
        let note = Note::new(Cause::NudgeRefused, message);
        conclusion.warnings.push(note);
    }
    if let Some(why) = refusal(Action::RaiseCapacity)
        && conclusion.action == Some(Action::RaiseCapacity)
    {
        let message =
            format!("The space is there, but the PV's capacity must be raised by hand: {why}");
        conclusion.state = State::Blocked;
        conclusion.headline = Note::new(Cause::CapacityRefused, message);
    }
    conclusion
}

/// What to say of a layer that is still short when the driver has had its turn.
fn after_drivers_turn(
    state: &mut ClaimState,
    situation: &Situation,
    found: &Assessment,
    pass: &mut Pass<'_>,
) -> Option<Note> {
    let note = situation.left_short_by_driver(situation.drivers_layer(found)?, found);
    let end = state.quiet.drivers_turn_ends(pass.now.time);
    // A restart of the agent gives the driver no second turn.
    let is_reported = stored_report(&situation.claim).is_some_and(|it| it.headline == note);
    (is_reported || !pass.waits_for(end?)).then_some(note)
}

/// Shows a conclusion in the metrics at once, and asks to write it if that is news.
fn report(
    state: &mut ClaimState,
    mounted: &Mounted,
    conclusion: Conclusion,
    measurement: Option<&Measurement>,
    auto: &AutoFindings,
    pass: &mut Pass<'_>,
) {
    let (situation, reporter, config) = (&mounted.situation, &mut state.reporter, pass.config);
    let (claim, settings) = (&situation.claim, &situation.settings);
    let findings =
        Arc::new(reporter.findings(&config.node, mounted, conclusion, measurement, auto));
    let is_own = situation.restriction != Some(Restriction::Shared);
    let sample = measurement.and_then(|it| it.sample).filter(|_| is_own);
    let usage = sample.filter(|_| config.report_usage);
    let usage = usage.map(|sample| UsageReport::new(sample, pass.now.utc));

    let stored = stored_report(claim);
    let own = stored.as_ref().filter(|it| it.report.node == config.node);
    if let Some(mut write) =
        reporter.write_for(&findings, usage, stored.as_ref(), situation, pass.now.utc)
    {
        // The chart's admission policy lets the agent write this key only if it may raise requests.
        let may_request = settings.auto.is_some() && settings.policy == Policy::Grow;
        write.lost_record = state.request_record.lost().filter(|_| may_request);
        pass.requests
            .push(Request::new(claim, Call::WriteReport(write)));
    } else if let Some(write) = reporter.usage_write_for(usage, own, pass.now.time) {
        pass.requests
            .push(Request::new(claim, Call::WriteUsage(write)));
    }
    let status = VolumeStatus {
        findings,
        sample: sample.map(|sample| (mounted.mount.clone(), sample)),
        auto_room: auto.room,
        wake_on: WakeOn {
            threshold: settings.auto.map(|auto| auto.threshold),
            reported: usage.and(own).and_then(|it| it.report.usage),
        },
    };
    state.show(Some(status), pass);
}
