//! Where a claim stands in Kubernetes' expansion protocol, and what size it is owed.

use super::{BoundVolume, Claim, ResizeStatus, Source};
use crate::model::Bytes;

/// Whose turn it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Nobody's: no expansion is under way.
    Settled,
    /// The request was raised, and a controller may be about to take it up.
    Requested,
    /// The controller's.
    Controller,
    /// The node's.
    Pending(NodeStep),
    /// The request lies between the last size granted and a PV that was rounded up. The resizer and
    /// kubelet then repeat the last expansion for ever, and only a request above the PV ends that.
    Looping,
    /// volgrow's, as the controller that a `local` volume lacks.
    LocalRequest,
    /// volgrow's alone: Kubernetes cannot expand this kind of volume, so its status stays behind.
    Unexpandable,
}

/// How far kubelet has come with the node's step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeStep {
    Due,
    InProgress,
    /// It gave up, and waits for the controller to try again.
    Infeasible,
}

/// What Kubernetes declares about a volume's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Expansion {
    pub phase: Phase,
    /// The size that the volume should reach.
    pub target: Bytes,
    /// The size that it should have already.
    pub granted: Bytes,
}

impl Expansion {
    #[cfg(feature = "node")]
    pub(crate) fn of(claim: &Claim, volume: &BoundVolume, expand_local: bool) -> Self {
        let phase = Phase::of(claim, Some(volume), expand_local);
        let (target, granted) = match phase {
            // The two objects arrive on separate watches, so the claim may be the newer.
            Phase::Pending(_) => {
                let allocated = claim.resize_status.and(claim.allocated).unwrap_or_default();
                (volume.capacity.max(allocated), claim.capacity)
            }
            Phase::LocalRequest | Phase::Unexpandable => {
                (volume.capacity.max(claim.request), volume.capacity)
            }
            Phase::Settled | Phase::Requested | Phase::Controller | Phase::Looping => {
                (volume.capacity, volume.capacity)
            }
        };
        Self {
            phase,
            target,
            granted,
        }
    }

    #[cfg(feature = "node")]
    pub(crate) fn is_pending(self) -> bool {
        matches!(self.phase, Phase::Pending(_))
    }

    /// Whether `size` is as good as the target. The tolerance never swallows a small expansion.
    pub(crate) fn is_met_by(self, size: Bytes) -> bool {
        let slack = match self.target.saturating_sub(self.granted) {
            Bytes::ZERO => self.target.tolerance(),
            step => self.target.tolerance().min(Bytes(step.0 / 2)),
        };
        size.saturating_add(slack) >= self.target
    }

    /// Whether `size` is as good as what was granted before this expansion.
    #[cfg(feature = "node")]
    pub(crate) fn covers_granted(self, size: Bytes) -> bool {
        size.saturating_add(self.granted.tolerance()) >= self.granted
    }
}

impl Phase {
    /// The plugin's user may be unable to read the PV.
    pub(crate) fn of(claim: &Claim, volume: Option<&BoundVolume>, expand_local: bool) -> Phase {
        let is_within =
            |volume: &BoundVolume| volume.source.has_driver() && claim.request <= volume.capacity;
        let was_granted = claim.allocated == Some(claim.capacity);
        if was_granted && claim.capacity < claim.request && volume.is_some_and(is_within) {
            return Phase::Looping;
        }
        match claim.resize_status {
            _ if claim.is_controller_resizing() => return Phase::Controller,
            Some(ResizeStatus::NodeResizePending) => return Phase::Pending(NodeStep::Due),
            Some(ResizeStatus::NodeResizeInProgress) => {
                return Phase::Pending(NodeStep::InProgress);
            }
            Some(ResizeStatus::NodeResizeInfeasible) => {
                return Phase::Pending(NodeStep::Infeasible);
            }
            Some(ResizeStatus::ControllerResizeInfeasible) => return Phase::Settled,
            Some(ResizeStatus::ControllerResizeInProgress | ResizeStatus::Unrecognised) | None => {}
        }
        let (capacity, source) = (
            volume.map_or(claim.capacity, |it| it.capacity),
            volume.map(|it| &it.source),
        );
        let status_lags = claim.capacity < claim.request.min(capacity);
        // These annotations outlive an expansion, so alone they prove nothing. In recovery mode the
        // status says all, and may stay below a PV that the controller rounded up.
        let annotated = (claim.has_storage_resizer
            || volume.is_some_and(|it| it.has_pre_resize_capacity))
            && claim.allocated.is_none();
        let ours = expand_local && matches!(source, Some(Source::Local { .. }));
        let requested = claim.request > capacity;

        if claim.file_system_resize_pending || (status_lags && (annotated || ours)) {
            Phase::Pending(NodeStep::Due)
        } else if source.is_some_and(Source::is_unexpandable)
            && (requested || claim.capacity < capacity)
        {
            Phase::Unexpandable
        } else if requested && ours {
            Phase::LocalRequest
        } else if requested {
            Phase::Requested
        } else {
            Phase::Settled
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::claim::fixtures::{claim, csi_volume, iscsi_volume, local_volume};

    const DUE: Phase = Phase::Pending(NodeStep::Due);

    fn phase_of(claim: &Claim, volume: &BoundVolume) -> Phase {
        Expansion::of(claim, volume, false).phase
    }

    #[test]
    fn the_resize_status_outranks_lingering_conditions() {
        use ResizeStatus::*;
        for (status, phase) in [
            (ControllerResizeInProgress, Phase::Controller),
            (Unrecognised, Phase::Controller),
            (ControllerResizeInfeasible, Phase::Settled),
            (NodeResizePending, DUE),
            (NodeResizeInProgress, Phase::Pending(NodeStep::InProgress)),
            (NodeResizeInfeasible, Phase::Pending(NodeStep::Infeasible)),
        ] {
            let claim = Claim {
                resize_status: Some(status),
                resizing: true,
                file_system_resize_pending: true,
                ..claim(2, 1)
            };
            assert_eq!(phase_of(&claim, &csi_volume(2)), phase);
        }
    }

    #[test]
    fn legacy_conditions_name_the_turn() {
        let resizing = Claim {
            resizing: true,
            has_storage_resizer: true,
            ..claim(2, 1)
        };
        assert_eq!(phase_of(&resizing, &csi_volume(2)), Phase::Controller);
        let pending = Claim {
            file_system_resize_pending: true,
            ..claim(2, 1)
        };
        assert_eq!(phase_of(&pending, &csi_volume(2)), DUE);
    }

    #[test]
    fn controller_annotations_count_only_while_the_status_lags() {
        for (request, status, pv, phase) in [
            (2, 1, 2, DUE),
            (2, 2, 2, Phase::Settled),
            (2, 2, 3, Phase::Settled),
            (3, 2, 2, Phase::Requested),
        ] {
            let marked = Claim {
                has_storage_resizer: true,
                ..claim(request, status)
            };
            assert_eq!(phase_of(&marked, &csi_volume(pv)), phase);
            let marked = BoundVolume {
                has_pre_resize_capacity: true,
                ..csi_volume(pv)
            };
            assert_eq!(phase_of(&claim(request, status), &marked), phase);
        }
        assert_eq!(phase_of(&claim(2, 1), &csi_volume(2)), Phase::Settled);
    }

    #[test]
    fn a_new_request_after_rounding_is_not_pending_yet() {
        let raised = Claim {
            allocated: Some(Bytes::gib(2)),
            ..claim(4, 2)
        };
        let rounded = BoundVolume {
            has_pre_resize_capacity: true,
            ..csi_volume(3)
        };
        assert_eq!(phase_of(&raised, &rounded), Phase::Requested);
    }

    #[test]
    fn a_request_is_the_target_only_where_no_controller_answers_it() {
        for (volume, expand_local, phase, target) in [
            (csi_volume(1), true, Phase::Requested, 1),
            (local_volume(1), false, Phase::Requested, 1),
            (local_volume(1), true, Phase::LocalRequest, 5),
            (local_volume(5), true, DUE, 5),
            (iscsi_volume(1), false, Phase::Unexpandable, 5),
        ] {
            let expansion = Expansion::of(&claim(5, 1), &volume, expand_local);
            assert_eq!(
                (expansion.phase, expansion.target),
                (phase, Bytes::gib(target))
            );
        }
    }

    #[test]
    fn an_outdated_pv_does_not_lower_the_target() {
        let claim = Claim {
            resize_status: Some(ResizeStatus::NodeResizePending),
            allocated: Some(Bytes::gib(2)),
            ..claim(2, 1)
        };
        assert_eq!(
            Expansion::of(&claim, &csi_volume(1), false).target,
            Bytes::gib(2)
        );
    }

    #[test]
    fn the_tolerance_is_small_and_never_hides_a_step() {
        for (granted, target, size, met) in [
            (100, 100, 99, true),
            (100, 100, 98, false),
            (10_240, 10_240, 10_224, true),
            (10_240, 10_240, 10_223, false),
            (10_240, 10_248, 10_240, false),
            (10_240, 10_248, 10_246, true),
        ] {
            let (granted, target) = (Bytes::mib(granted), Bytes::mib(target));
            let expansion = Expansion {
                phase: DUE,
                target,
                granted,
            };
            assert_eq!(
                expansion.is_met_by(Bytes::mib(size)),
                met,
                "{size} of {target}"
            );
        }
    }
}
