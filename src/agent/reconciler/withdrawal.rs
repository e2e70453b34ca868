//! Removes a report that would mislead: an ignored claim's, which nobody keeps up, and this node's
//! on a shared claim that it no longer uses, to which the other nodes would yield.

use std::time::Duration;

use super::observed::{Binding, Observed};
use super::reporter::stored_report;
use super::request::{Call, Request};
use super::state::{ClaimState, Pass};
use crate::claim::Policy;

/// Outlasts kubelet's call, during which the claim is not written.
const LEAVING_TIMEOUT: Duration = Duration::from_mins(5);

/// Returns whether the node has done with the claim.
pub(super) fn reconcile(state: &ClaimState, observed: &Observed, pass: &mut Pass<'_>) -> bool {
    match observed {
        Observed::Ignored(binding) => {
            withdraw(state, binding, binding.volume.multi_node, pass);
            false
        }
        Observed::Released(Some(binding)) if binding.volume.multi_node || state.ignored => {
            let deadline = state.since.released.map(|at| at.plus(LEAVING_TIMEOUT));
            deadline.is_none_or(|at| !pass.waits_for(at)) || withdraw(state, binding, true, pass)
        }
        Observed::Released(_) => true,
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
    let stored = stored_report(claim);
    let misleads = stored.is_some_and(|it| !only_own || it.report.node == pass.config.node);
    if misleads {
        pass.requests.push(Request::new(claim, Call::RemoveReport));
    }
    !misleads
}
