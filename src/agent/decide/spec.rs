//! What Kubernetes says about one volume, and whether that calls for a growth.

use super::auto::Provider;
use crate::claim::{BoundVolume, Claim, Expansion, LvmPolicy, Phase, Policy, Settings, Source};
use crate::model::{Assessment, Bytes, Coverage, LayerKind, Step, Verdict};

/// ext4 writes metadata for all that it gains, so adding this much can take many seconds.
const LONG_EXT_GROWTH: Bytes = Bytes::gib(100);

/// Why a volume is not the agent's to grow, whatever its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restriction {
    Shared,
    MultiNode,
    ReadOnly,
}

/// All that Kubernetes says about one volume on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct VolumeSpec {
    pub claim: Claim,
    pub volume: BoundVolume,
    pub expansion: Expansion,
    pub settings: Settings,
    pub provider: Option<&'static Provider>,
    /// Whether a dry run has shown that no policy would keep a raised size.
    pub lacks_policy: bool,
    pub restriction: Option<Restriction>,
    pub expand_local: bool,
}

impl VolumeSpec {
    /// Whether to take the steps that the engine found.
    pub(crate) fn should_grow(&self, found: &Assessment) -> bool {
        self.settings.policy == Policy::Grow && self.would_grow(found)
    }

    /// The terms on which the agent extends a logical volume. A CSI driver's stays the driver's.
    pub(crate) fn lvm_policy(&self) -> Option<LvmPolicy> {
        (self.settings.lvm).filter(|_| self.is_local() && self.restriction.is_none())
    }

    /// Only a request takes space from a volume group. A PV that overstates its size does not.
    pub(crate) fn may_extend(&self) -> bool {
        let is_allowed = |policy: LvmPolicy| self.expansion.target <= policy.limit;
        self.expansion.phase == Phase::LocalRequest
            && self.lvm_policy().is_some_and(is_allowed)
            && self.local_obstacle().is_none()
    }

    /// The largest request for which the agent would extend the logical volume now.
    pub(crate) fn extends_to(&self, found: &Assessment) -> Option<Bytes> {
        let most = found
            .pool_free
            .and(found.extends_to.or(found.present_base()))?;
        // No request completes on a PV that several nodes may serve.
        let policy = self.lvm_policy().filter(|_| self.volume.pinned)?;
        Some(most.min(policy.limit))
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.volume.source, Source::Local { .. })
    }

    /// Whether the filesystem's growth is better left to a nudged driver: kubelet's periodic sync
    /// could land in it, and the driver's own call would then fail.
    pub(crate) fn takes_long(&self, found: &Assessment) -> bool {
        let is_long = |step: &Step| {
            matches!(step.kind, LayerKind::Ext3 | LayerKind::Ext4)
                && step.to.saturating_sub(step.from) >= LONG_EXT_GROWTH
        };
        let arrived = |coverage: Coverage| self.expansion.is_met_by(coverage.base);
        self.driver_is_due()
            && self.nudge().is_some()
            && found.obstacle.is_none()
            && found.coverage.is_some_and(arrived)
            && found.steps.iter().any(is_long)
    }

    pub(super) fn would_grow(&self, found: &Assessment) -> bool {
        let (Verdict::Grow, Some(coverage), None) =
            (found.verdict, found.coverage, self.restriction)
        else {
            return false;
        };
        let arrived = self.expansion.is_met_by(coverage.base);
        let asked_for = match self.expansion.phase {
            Phase::Controller => return false,
            Phase::Pending(_) => arrived || self.driver_grows(coverage.base_kind),
            Phase::LocalRequest => arrived && self.local_obstacle().is_none(),
            Phase::Unexpandable => arrived && !self.expansion.is_met_by(coverage.in_use),
            Phase::Settled | Phase::Requested | Phase::Looping => false,
        };
        let only_finishes_growth = |step: &Step| step.from == step.to;
        asked_for
            || (found.steps.first().is_some_and(only_finishes_growth))
            || !self.expansion.covers_granted(coverage.in_use)
    }
}
