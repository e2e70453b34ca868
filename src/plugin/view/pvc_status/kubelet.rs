//! Where an expansion stands with kubelet, which finishes it and updates the claim's status.

use std::time::Duration;

use super::{Verdict, verdict};
use crate::claim::{State, annotation};
use crate::model::{Finding, Reason};
use crate::plugin::cluster::snapshot::PvcInfo;

/// Kubelet syncs every pod within this time, nudged or not.
const PERIODIC_SYNC: Duration = Duration::from_mins(2);

impl PvcInfo {
    pub(super) fn kubelet_failure(&self) -> Option<Finding> {
        let error = self.summary.node_error.as_ref()?;
        let message = format!("Kubelet's last attempt to expand it failed: {error}");
        Some(Finding::new(Reason::KubeletFailed, message))
    }

    /// Whether Kubernetes has yet to record space that an agent has measured.
    pub(crate) fn status_lags(&self) -> bool {
        let claim = &self.summary.claim;
        self.is_measured() && (claim.capacity < claim.request || self.awaits_kubelet())
    }

    /// A status that stays behind, for which neither kubelet nor the agent gives a cause.
    pub(super) fn stuck_status(&self) -> Option<Finding> {
        let (claim, published) = (&self.summary.claim, self.published()?);
        let causes = [
            Reason::StatusNotUpdated,
            Reason::KubeletGaveUp,
            Reason::ResizeLoop,
        ];
        let has_cause = self.summary.node_error.is_some()
            || (published.notes()).any(|note| causes.into_iter().any(|cause| note.is(cause)));
        if !self.status_lags() || has_cause || self.is_unused() || !self.has_lasted() {
            return None;
        }
        let remedy = match self.awaits_controller() {
            true => self.controller().1.message,
            false => self.kubelet_remedy(),
        };
        let message = format!(
            "The volume has its size, but the claim's status has stayed at {}. {remedy}",
            claim.capacity
        );
        Some(Finding::new(Reason::StatusStuck, message))
    }

    /// Why nothing has been measured at the size wanted, if the node's step holds it up.
    pub(super) fn held_by_node_step(&self) -> Option<Verdict> {
        if let Some(failure) = self.kubelet_failure() {
            return Some((Some(State::Waiting), failure));
        }
        let (declared, wanted) = (self.declared(), self.wanted());
        let is_earlier_step = self.awaits_kubelet() && declared < wanted;
        let earlier = self
            .published()
            .filter(|it| is_earlier_step && it.report.target >= declared)?;
        let first =
            format!("The expansion to {declared} has to finish before the one to {wanted}.");
        if earlier.state != State::Ok {
            let message = format!("{first} {}", earlier.headline.message);
            return Some((
                Some(earlier.state),
                Finding::new(earlier.headline.reason, message),
            ));
        }
        let message = format!("{first} {}", self.kubelet_remedy());
        self.has_lasted()
            .then(|| verdict(State::Waiting, Reason::StatusStuck, message))
    }

    fn has_lasted(&self) -> bool {
        let reported = self.published().map(|it| it.report.since);
        let since = reported.max(self.summary.condition_since);
        since
            .and_then(|since| since.checked_add(PERIODIC_SYNC).ok())
            .is_some_and(|end| end < self.now)
    }

    fn kubelet_remedy(&self) -> String {
        let mut pods = self.consumers.iter().flatten();
        let pod = pods
            .find(|pod| !pod.read_only)
            .map_or("POD", |pod| &pod.pod_name);
        format!(
            "Make kubelet look again with `kubectl -n {} annotate pod {pod} {}=$(date +%s) --overwrite`. \
             If that does not help, check that kubelet and the driver's node plugin run on {}, then \
             restart the pod.",
            self.summary.claim.namespace,
            annotation::NUDGE,
            self.node.as_deref().unwrap_or("its node")
        )
    }
}
