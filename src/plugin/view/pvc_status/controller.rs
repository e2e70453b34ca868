//! Where a request stands with the controller that should take it up.

use super::{Verdict, verdict};
use crate::claim::{ResizeStatus, Source, State};
use crate::model::{Finding, Reason};
use crate::plugin::cluster::snapshot::PvcInfo;

/// A driver's answer for a volume that is in use, and the resizer's words on each attempt after it.
const OFFLINE_ONLY: [&str; 2] = [
    "code = FailedPrecondition",
    "only supports offline expansion",
];

impl PvcInfo {
    pub(crate) fn awaits_controller(&self) -> bool {
        let claim = &self.summary.claim;
        let is_new = claim.request > self.declared() && !self.has_no_controller();
        !self.awaits_kubelet() && (claim.resize_status.is_some() || claim.resizing || is_new)
    }

    /// For a kind of volume whose larger request nothing answers.
    pub(crate) fn no_resizer(&self) -> Option<Finding> {
        let message = "Nothing will answer a larger request: Kubernetes has no resizer for hostPath, NFS \
            and the like. Such a volume has whatever space its node or server has, so add space there.";
        let source = &self.volume.as_ref()?.source;
        (*source == Source::Other { has_resizer: false })
            .then(|| Finding::new(Reason::NoResizer, message))
    }

    /// Whether the agent is the only one who could answer a request.
    pub(crate) fn has_no_controller(&self) -> bool {
        let source = self.volume.as_ref().map(|volume| &volume.source);
        let is_agents = source.is_some_and(|source| {
            source.is_unexpandable() || matches!(source, Source::Local { .. })
        });
        is_agents && self.local_expansion_off().is_none()
    }

    fn local_expansion_off(&self) -> Option<&Finding> {
        self.published()?
            .report
            .warnings
            .iter()
            .find(|note| note.is(Reason::ExpandLocalOff))
    }

    pub(super) fn controller(&self) -> Verdict {
        let (claim, error) = (
            &self.summary.claim,
            self.summary.controller_error.as_deref(),
        );
        let request = claim.request;
        // A refusal of another size is about to be replaced by an attempt at this one.
        let refused = claim.resize_status == Some(ResizeStatus::ControllerResizeInfeasible);
        if refused && claim.allocated.is_none_or(|size| size == request) {
            let why = error.unwrap_or("see the claim's events");
            let message = format!(
                "The storage system refuses {request}; ask for less, or fix the cause: {why}"
            );
            return verdict(State::Blocked, Reason::ControllerFailed, message);
        }
        if let Some(error) = error.filter(|_| !refused) {
            if !self.is_unused() && OFFLINE_ONLY.iter().any(|it| error.contains(it)) {
                let message = format!(
                    "The driver grows this disk only while no pod uses it, so stop the claim's pods, and start them \
                     again once the PV has {request}: {error}"
                );
                return verdict(State::Blocked, Reason::OfflineExpansionOnly, message);
            }
            let message = format!(
                "The controller failed to grow the disk to {request}, and keeps trying: {error}"
            );
            return verdict(State::Waiting, Reason::ControllerFailed, message);
        }
        let obstacle = self
            .local_expansion_off()
            .cloned()
            .or_else(|| self.no_resizer())
            .or_else(|| self.forbidden());
        let message = match obstacle {
            _ if claim.resizing => format!(
                "The controller is growing the disk to {request}; if this lasts, read the log of the driver's resizer."
            ),
            Some(obstacle) => return (Some(State::Blocked), obstacle),
            None => format!(
                "No controller has taken up the request for {request}; if this lasts, check that the driver runs a resizer."
            ),
        };
        verdict(State::Waiting, Reason::WaitingForController, message)
    }
}
