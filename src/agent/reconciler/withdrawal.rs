//! Removes a report that would mislead: an ignored claim's, which nobody keeps up, and this node's
//! on a shared claim that it no longer uses, to which the other nodes would yield. It also ends a
//! report of a running growth, when the volume can no longer be measured.

use std::sync::Arc;
use std::time::Duration;

use jiff::Unit;

use super::observed::{Binding, Observed};
use super::request::{Call, ReportWrite, Request};
use super::state::{ClaimState, Pass};
use crate::agent::decide::Conclusion;
use crate::claim::{Policy, ReportAnnotations, State};

/// Outlasts kubelet's call, during which the claim is not written.
const LEAVING_TIMEOUT: Duration = Duration::from_mins(5);

/// Returns whether the node has done with the claim.
pub(super) fn reconcile(state: &ClaimState, observed: &Observed, pass: &mut Pass<'_>) -> bool {
    match observed {
        Observed::Ignored(binding) => {
            withdraw(state, binding, binding.volume.multi_node, pass);
            false
        }
        Observed::Released(Some(binding)) => {
            let deadline = state.since.released.map(|at| at.plus(LEAVING_TIMEOUT));
            let is_late = deadline.is_none_or(|at| !pass.waits_for(at));
            match binding.volume.multi_node || state.ignored {
                true => is_late || withdraw(state, binding, true, pass),
                false => end_growth(state, binding, pass) || is_late,
            }
        }
        Observed::NotMounted(binding) => {
            end_growth(state, binding, pass);
            false
        }
        Observed::Released(None) => true,
        _ => false,
    }
}

/// Returns whether nothing is left to remove.
fn withdraw(
    state: &ClaimState,
    Binding { claim, .. }: &Binding,
    only_own: bool,
    pass: &mut Pass<'_>,
) -> bool {
    if pass.config.defaults.widest == Policy::Ignore {
        return true;
    }
    // The version to come may hold a report that this one lacks, or the reverse.
    if (state.gate).awaits_watch(claim, pass.now.time, &mut pass.timer) {
        return false;
    }
    let stored = claim.report().ok();
    let misleads = stored.is_some_and(|it| !only_own || it.report.node == pass.config.node);
    if misleads {
        pass.requests.push(Request::new(claim, Call::RemoveReport));
    }
    !misleads
}

/// Returns whether the claim has no report of this node's that says a growth is running.
fn end_growth(state: &ClaimState, Binding { claim, .. }: &Binding, pass: &mut Pass<'_>) -> bool {
    let is_running =
        |it: &ReportAnnotations| it.state == State::Growing && it.report.node == pass.config.node;
    let Some(mut report) = claim.report().ok().filter(is_running) else {
        // The version to come may hold such a report.
        return !(state.gate).awaits_watch(claim, pass.now.time, &mut pass.timer);
    };
    if !state.disk.is_busy() {
        let ended = Conclusion::growth_ended_unmounted();
        (report.state, report.headline) = (ended.state, ended.headline);
        let findings = Arc::new(report.clone());
        report.report.since = pass.now.utc.round(Unit::Second).unwrap_or(pass.now.utc);
        let write = ReportWrite {
            findings,
            report: Arc::new(report),
            lost_record: None,
        };
        pass.requests
            .push(Request::new(claim, Call::WriteReport(write)));
    }
    false
}
