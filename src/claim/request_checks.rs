//! What must hold before the agent raises a claim's request, whatever it is raised for.

use super::{Phase, Situation};
use crate::model::{Assessment, Bytes, Coverage, Finding, LayerKind, Verdict};

impl Situation {
    /// A request must exceed this. One between the claim's status and a PV that was rounded up would
    /// keep the resizer and kubelet in a loop.
    pub(super) fn largest_declared(&self) -> Bytes {
        let Self { claim, volume, .. } = self;
        claim.request.max(claim.capacity).max(volume.capacity)
    }

    /// Whether the volume has all that was asked for so far.
    pub(super) fn is_at_rest(&self, coverage: Coverage) -> bool {
        let Self {
            claim, expansion, ..
        } = self;
        expansion.phase == Phase::Settled
            && claim.resize_status.is_none()
            && claim.request <= claim.capacity
            && expansion.is_honoured_by(coverage.in_use)
    }

    pub(super) fn can_grow(&self, found: &Assessment) -> bool {
        let is_drivers = |blocker: &Finding| self.driver_passes(blocker.reason).is_some();
        found.verdict != Verdict::Unknown && found.blockers.iter().all(is_drivers)
    }

    /// The most that a request could bring.
    pub(super) fn room(&self, found: &Assessment, coverage: Coverage) -> Bytes {
        let ceiling = found.ceiling.unwrap_or(Bytes(u64::MAX));
        if !self.is_local() {
            return ceiling;
        }
        // Nobody grows a local disk on request, but the agent may extend what lies on it.
        let extends_to = match coverage.base_kind {
            LayerKind::Partition => found.extends_to,
            _ => self.extends_to(found),
        };
        ceiling.min(extends_to.unwrap_or_default().max(coverage.base))
    }

    /// Why the request is not the agent's to raise.
    pub(super) fn left_alone(&self, overrules_operator: bool) -> Option<String> {
        let Self { claim, volume, .. } = self;
        if self.restriction.is_some() {
            Some("its filesystem is shared, or is used read-only".into())
        } else if let Some(prefix) = claim.other_autoscaler {
            Some(format!(
                "it has another autoscaler's annotations ({prefix})"
            ))
        } else if let Some(operator) = claim.operator.as_ref().filter(|_| !overrules_operator) {
            Some(format!("its size is set by {operator}"))
        } else if volume.source.is_unexpandable() {
            Some("Kubernetes cannot expand in-tree iscsi and fc volumes".into())
        } else if self.is_local()
            && !(self.expand_local && volume.pinned && claim.allocated.is_none())
        {
            Some("a local volume needs --expand-local, affinity to one node, and no status.allocatedResources".into())
        } else {
            None
        }
    }
}
