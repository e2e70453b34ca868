//! A raise of a claim's request, and what must hold before one, whatever it is for.

use std::time::Duration;

use super::VolumeSpec;
use super::auto::SHORTAGE;
use crate::claim::owner::{Hazard, Operator, Tolerance};
use crate::claim::{Claim, DeclaredSize, LastRequest, Phase};
use crate::model::{Assessment, Bytes, Coverage, Finding, LayerKind, Reason, Verdict};

/// What one source of a wanted size has decided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RequestDecision {
    /// Nothing to ask for, or nothing to add to what the report says anyway.
    Idle,
    /// The volume is short of space, and must first get what was asked for so far, or lose its blocker.
    NotAtRest,
    /// No request, for a reason worth reporting.
    Hold(Finding),
    /// The same, but only for this long.
    CoolDown(Finding, Duration),
    Ask(Raise),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Raise {
    Automatic(LastRequest),
    /// The part of an automatic request that admission allows, and why it allows no more.
    Admitted(LastRequest, String),
    Declared(DeclaredSize),
}

impl Raise {
    pub(crate) fn to(&self) -> Bytes {
        match self {
            Self::Automatic(request) | Self::Admitted(request, _) => request.to,
            Self::Declared(declared) => declared.size,
        }
    }

    /// It goes into the same patch as the request, so no restart or other node repeats that.
    pub(crate) fn record(&self) -> Option<&LastRequest> {
        match self {
            Self::Automatic(request) | Self::Admitted(request, _) => Some(request),
            Self::Declared(_) => None,
        }
    }

    pub(crate) fn event(&self, claim: &Claim) -> Finding {
        let commit = claim
            .size_to_commit(self.to())
            .map_or(String::new(), |it| format!(" {it}"));
        let (request, rest) = match self {
            Self::Automatic(request) => (request, String::new()),
            Self::Admitted(request, refusal) => (request, format!(" More was refused: {refusal}")),
            Self::Declared(declared) => {
                let raised = format!(
                    "so volgrow raised the request from {}.{commit}",
                    claim.request
                );
                return declared.note(Reason::RequestRaised, &raised);
            }
        };
        let why = match request.bytes_per_second {
            Some(rate) => format!("The volume is filling at {rate}"),
            None => SHORTAGE.into(),
        };
        let (from, to) = (request.from, request.to);
        let message =
            format!("{why}; volgrow raised the request from {from} to {to}.{commit}{rest}");
        Finding::new(Reason::RequestRaised, message)
    }

    pub(crate) fn refused(&self, why: impl std::fmt::Display) -> Finding {
        match self {
            Self::Automatic(_) | Self::Admitted(..) => Finding::new(
                Reason::AutoRequestRefused,
                format!("{SHORTAGE}, and the request for more was refused: {why}"),
            ),
            Self::Declared(it) => it.note(
                Reason::DeclaredSizeRefused,
                &format!("but the request was refused: {why}"),
            ),
        }
    }
}

impl VolumeSpec {
    /// A request must exceed this. One between the claim's status and a PV that was rounded up would
    /// keep the resizer and kubelet in a loop.
    pub(crate) fn largest_declared(&self) -> Bytes {
        let Self { claim, volume, .. } = self;
        claim.request.max(claim.capacity).max(volume.capacity)
    }

    /// Whether the volume has all that was asked for so far.
    pub(crate) fn is_at_rest(&self, coverage: Coverage) -> bool {
        let Self {
            claim, expansion, ..
        } = self;
        let is_complete = expansion.phase == Phase::Settled
            && claim.resize_status.is_none()
            && claim.request <= claim.capacity;
        (is_complete || expansion.phase == Phase::Looping)
            && expansion.covers_granted(coverage.in_use)
    }

    pub(crate) fn can_grow(&self, found: &Assessment) -> bool {
        let is_drivers = |blocker: &Finding| self.driver_passes(blocker.reason).is_some();
        found.verdict != Verdict::Unknown && found.blockers.iter().all(is_drivers)
    }

    /// The most that a request could bring.
    pub(crate) fn room(&self, found: &Assessment, coverage: Coverage) -> Bytes {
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

    /// Why raising the request would harm what declares it.
    pub(crate) fn owners_objection(&self, overrules_operator: bool) -> Option<String> {
        let objects =
            |it: &&Operator| !overrules_operator && it.tolerance() != Tolerance::Tolerates;
        if let Some(operator) = self.claim.operator.as_ref().filter(objects) {
            return Some(format!("its size is set by {operator}"));
        }
        let hazard = self.claim.hazard(self.settings.allows_drift)?;
        let applier = self.claim.applier.as_ref()?;
        (hazard == Hazard::Always || self.lacks_policy).then(|| applier.danger())
    }

    /// Why the request is not the agent's to raise.
    pub(crate) fn left_alone(&self, overrules_operator: bool) -> Option<String> {
        let Self { claim, volume, .. } = self;
        if self.restriction.is_some() {
            Some("its filesystem is shared, or is used read-only".into())
        } else if let Some(prefix) = claim.other_autoscaler {
            Some(format!(
                "it has another autoscaler's annotations ({prefix})"
            ))
        } else if let Some(why) = self.owners_objection(overrules_operator) {
            Some(why)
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
