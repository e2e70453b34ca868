//! The agent's table: given what Kubernetes declares and what the kernel measures, what to do.

mod driver;

pub(crate) use driver::PASSED_BY_DRIVERS;

use super::lvm_policy::LvmPolicy;
use super::{
    BoundVolume, Cause, Claim, Expansion, NodeStep, Note, Phase, Policy, Settings, Source, State,
};
use crate::model::{Assessment, Bytes, Coverage, Finding, LayerKind, Reason, Step, Verdict};

/// ext4 writes metadata for all that it gains, so adding this much can take many seconds.
const LONG_EXT_GROWTH: Bytes = Bytes::gib(100);

/// Why a volume is not the agent's to grow, whatever its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restriction {
    Shared,
    MultiNode,
    ReadOnly,
}

impl Restriction {
    fn note(self) -> Note {
        let (cause, message) = match self {
            Self::Shared => (
                Cause::SharedFilesystem,
                "The volume shares its filesystem with others, so volgrow never grows it; only a \
                 device or a whole filesystem of its own can be grown.",
            ),
            Self::MultiNode => (
                Cause::MultiNodeFilesystem,
                "The filesystem may be mounted on several nodes, so volgrow never grows it; that \
                 is left to its driver or its own tools.",
            ),
            Self::ReadOnly => (
                Cause::ReadOnlyClaim,
                "The volume is used read-only on this node, so volgrow does not grow it; it can \
                 grow once a pod mounts it for writing.",
            ),
        };
        Note::new(cause, message)
    }
}

/// A write to Kubernetes that follows the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Nudge,
    RaiseCapacity,
}

/// What to report about a volume that is as large as it will get for now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Conclusion {
    pub state: State,
    pub headline: Note,
    pub warnings: Vec<Note>,
    pub action: Option<Action>,
}

impl Conclusion {
    pub(crate) fn new(state: State, headline: Note) -> Self {
        Self {
            state,
            headline,
            warnings: Vec::new(),
            action: None,
        }
    }
}

/// All that Kubernetes says about one volume on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Situation {
    pub claim: Claim,
    pub volume: BoundVolume,
    pub expansion: Expansion,
    pub settings: Settings,
    pub restriction: Option<Restriction>,
    pub expand_local: bool,
}

impl Situation {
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

    fn would_grow(&self, found: &Assessment) -> bool {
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
            Phase::Settled | Phase::Requested => false,
        };
        let only_finishes_growth = |step: &Step| step.from == step.to;
        asked_for
            || (found.steps.first().is_some_and(only_finishes_growth))
            || !self.expansion.is_honoured_by(coverage.in_use)
    }

    /// What to report and do next. `failure` is a growing call that failed on this very state.
    pub(crate) fn conclude(&self, found: &Assessment, failure: Option<&Finding>) -> Conclusion {
        let mut conclusion = self.first_matching_row(found, failure);
        if self.settings.policy != Policy::Grow {
            conclusion.action = None;
        }
        conclusion
            .warnings
            .extend(self.settings.invalid.iter().cloned());
        conclusion
            .warnings
            .extend(found.warnings.iter().map(Note::from));
        conclusion
    }

    fn first_matching_row(&self, found: &Assessment, failure: Option<&Finding>) -> Conclusion {
        let coverage = found.coverage.filter(|_| found.verdict != Verdict::Unknown);
        let Some(coverage) = coverage else {
            let blocked = found.verdict == Verdict::Blocked
                || matches!(
                    found.reason,
                    Some(Reason::FilesystemErrors | Reason::FilesystemShutDown)
                );
            let state = if blocked && self.is_expanding() {
                State::Blocked
            } else {
                State::Unknown
            };
            return Conclusion::new(state, engine_note(found));
        };
        let covers = self.expansion.is_met_by(coverage.in_use);

        if let Some(restriction) = self.restriction {
            return self.restricted(restriction, coverage, covers);
        }
        if let Some(obstacle) = self.local_obstacle() {
            return Conclusion::new(State::Blocked, obstacle);
        }
        if let Some(failure) = failure.filter(|_| self.would_grow(found)) {
            return Conclusion::new(state_for(failure.reason), failure.into());
        }
        if let Some(grave) = found
            .blockers
            .iter()
            .find(|blocker| self.is_grave(blocker.reason))
        {
            return Conclusion::new(State::Blocked, grave.into());
        }
        let leaves_room = coverage.in_use < coverage.base;
        if covers && !(self.expansion.phase == Phase::LocalRequest && leaves_room) {
            self.covered(coverage)
        } else {
            self.short(found, coverage)
        }
    }

    /// Whether a blocker counts even though the volume has the size that it should.
    fn is_grave(&self, blocker: Reason) -> bool {
        match blocker {
            Reason::DeviceShrank => true,
            // Kubelet would run its own resize tool. If that fails, no pod can mount.
            Reason::FilesystemErrors => self.expansion.phase == Phase::LocalRequest,
            _ => false,
        }
    }

    fn restricted(&self, restriction: Restriction, coverage: Coverage, covers: bool) -> Conclusion {
        if covers && !self.is_expanding() {
            let ok = Conclusion::new(State::Ok, self.covered_note(coverage));
            return Conclusion {
                warnings: vec![restriction.note()],
                ..ok
            };
        }
        // A provisioner of directories declares whatever was asked for, and nothing is due.
        if restriction == Restriction::Shared && self.expansion.phase == Phase::Settled {
            let message = format!(
                "The claim declares {}, but shares a filesystem of only {} with others; volgrow never \
                 grows a shared one.",
                self.expansion.target, coverage.in_use
            );
            return Conclusion {
                warnings: vec![restriction.note()],
                ..Conclusion::new(State::Short, Note::new(Cause::SharedFilesystem, message))
            };
        }
        // Kubelet skips read-only volumes too.
        let driver_acts = self.driver_is_due() && restriction != Restriction::ReadOnly;
        let state = if driver_acts {
            State::Waiting
        } else {
            State::Blocked
        };
        Conclusion::new(state, restriction.note())
    }

    fn covered(&self, coverage: Coverage) -> Conclusion {
        let mut ok = Conclusion::new(State::Ok, self.covered_note(coverage));
        let unused = coverage.base.saturating_sub(coverage.in_use);
        if unused > Bytes::ZERO {
            let message =
                format!("{unused} beneath the volume is unused; raise the request to use it.");
            ok.warnings.push(Note::new(Cause::UnusedSpace, message));
        }
        match self.expansion.phase {
            Phase::LocalRequest => ok.action = Some(Action::RaiseCapacity),
            Phase::Pending(NodeStep::Infeasible) => ok.warnings.push(Note::new(
                Cause::KubeletGaveUp,
                "The space is usable, but the driver refused the node's step, so the claim's \
                 status keeps its old size; see its NodeResizeError condition or the pod's events.",
            )),
            Phase::Pending(_) => ok.action = self.nudge(),
            Phase::Requested if self.is_local() => ok.warnings.push(Note::new(
                Cause::ExpandLocalOff,
                "The request exceeds this local volume's capacity, and nothing in Kubernetes \
                 raises that; run volgrow with --expand-local (chart value expandLocal).",
            )),
            Phase::Unexpandable => ok.warnings.push(Note::new(
                Cause::StatusNotUpdated,
                "The space is usable, but Kubernetes cannot expand in-tree iscsi and fc volumes, \
                 so the claim's status keeps its old size.",
            )),
            Phase::Settled | Phase::Requested | Phase::Controller => {}
        }
        ok
    }

    fn short(&self, found: &Assessment, coverage: Coverage) -> Conclusion {
        let target = self.expansion.target;
        if self.expansion.phase == Phase::Controller {
            let message = format!("The volume grows to {target} once the controller has finished.");
            let note = Note::new(Cause::WaitingForController, message);
            return Conclusion::new(State::Waiting, note);
        }
        if self.would_grow(found) {
            let sizes = format!(
                "The volume uses {} and should have {target}",
                coverage.in_use
            );
            return if self.settings.policy == Policy::Grow {
                Conclusion::new(
                    State::Waiting,
                    Note::new(
                        Cause::WaitingForDriver,
                        format!(
                            "{sizes}; kubelet's call gets up to 2 minutes to grow it before volgrow does."
                        ),
                    ),
                )
            } else {
                Conclusion::new(
                    State::Short,
                    Note::new(
                        Cause::Observing,
                        format!(
                            "{sizes}; volgrow would grow it, but its policy is observe. To allow \
                             that, set volgrow.io/policy=grow on its StorageClass, and remove any \
                             narrower one from the claim and the Node."
                        ),
                    ),
                )
            };
        }

        let arrived = self.expansion.is_met_by(coverage.base);
        let limit = self
            .lvm_policy()
            .map(|policy| policy.limit)
            .filter(|&limit| limit < target);
        if let (Some(limit), LayerKind::Lvm, false) = (limit, coverage.base_kind, arrived) {
            let message = format!(
                "{target} is more than the volgrow.io/lvm-limit of {limit}, so the logical volume keeps \
                 its {}; raise the limit, or extend it with lvextend.",
                coverage.base
            );
            return Conclusion::new(State::Blocked, Note::new(Cause::LvmLimitReached, message));
        }
        if let Some(layer) = self.drivers_layer(found) {
            return self.left_to_driver(layer, found);
        }
        match found.obstacle.as_ref().map(|obstacle| obstacle.reason) {
            _ if !arrived && self.only_lacks_space(found) => self.base_is_short(found, coverage),
            Some(Reason::PartitionGrowthDisabled) => {
                let hint = "Or set volgrow.io/grow-partition=true on the StorageClass.";
                Conclusion::new(State::Blocked, with_hint(engine_note(found), hint))
            }
            reason => Conclusion::new(reason.map_or(State::Unknown, state_for), engine_note(found)),
        }
    }

    /// Whether nothing calls for a person before the base has grown.
    fn only_lacks_space(&self, found: &Assessment) -> bool {
        use Reason::{DeviceTooSmall, LogicalVolumeTooSmall, PassphraseNeeded};
        found
            .obstacle
            .as_ref()
            .is_none_or(|&Finding { reason, .. }| {
                matches!(
                    reason,
                    DeviceTooSmall | LogicalVolumeTooSmall | PassphraseNeeded
                ) || self.driver_passes(reason).is_some()
            })
    }

    fn base_is_short(&self, found: &Assessment, coverage: Coverage) -> Conclusion {
        let Coverage {
            base, base_kind, ..
        } = coverage;
        if base_kind == LayerKind::Lvm {
            return Conclusion::new(State::Blocked, engine_note(found));
        }
        // The disks have grown, and a layer that volgrow does not grow has not followed.
        let is_lagging =
            |it: &Finding| matches!(it.reason, Reason::ArrayTooSmall | Reason::UnsupportedLayer);
        if found.held_back.as_ref().is_some_and(is_lagging) && !self.volume.source.has_driver() {
            return Conclusion::new(State::Waiting, engine_note(found));
        }
        // No nudge: kubelet would declare success without measuring.
        let target = self.expansion.target;
        let missing = target.saturating_sub(base);
        let message = format!(
            "The device has {base}, which is {missing} short of {target}; once it is grown in the \
             storage system, volgrow does the rest."
        );
        Conclusion::new(State::Waiting, Note::new(Reason::DeviceTooSmall, message))
    }

    fn covered_note(&self, coverage: Coverage) -> Note {
        let (in_use, target) = (coverage.in_use, self.expansion.target);
        Note::new(
            Cause::CoversCapacity,
            format!("The volume measures {in_use} and covers {target}."),
        )
    }

    /// What would leave a `local` claim stuck if kubelet were asked to finish it.
    fn local_obstacle(&self) -> Option<Note> {
        let (Source::Local { .. }, true) = (&self.volume.source, self.is_expanding()) else {
            return None;
        };
        if self.claim.allocated.is_some() && self.claim.resize_status.is_none() {
            let Claim {
                namespace, name, ..
            } = &self.claim;
            return Some(Note::new(
                Cause::StaleAllocation,
                format!(
                    "A leftover status.allocatedResources would keep kubelet waiting; remove it with: \
                 kubectl -n {namespace} patch pvc {name} --subresource status --type merge -p \
                 '{{\"status\":{{\"allocatedResources\":null}}}}'"
                ),
            ));
        }
        (self.expansion.phase == Phase::LocalRequest && !self.volume.pinned).then(|| {
            Note::new(
                Cause::NotPinnedToNode,
                "The PV's node affinity admits several nodes, so one node's disk cannot vouch \
                 for it; grow each disk and raise the PV's capacity by hand.",
            )
        })
    }

    fn is_expanding(&self) -> bool {
        matches!(
            self.expansion.phase,
            Phase::Pending(_) | Phase::LocalRequest
        )
    }

    fn driver_is_due(&self) -> bool {
        self.expansion.is_pending() && self.volume.source.has_driver()
    }

    /// A nudge helps only where kubelet can finish and has not begun.
    fn nudge(&self) -> Option<Action> {
        let due = self.expansion.phase == Phase::Pending(NodeStep::Due);
        (due && !self.volume.source.is_unexpandable()).then_some(Action::Nudge)
    }
}

fn engine_note(found: &Assessment) -> Note {
    let unknown = || {
        Note::new(
            found.reason.unwrap_or(Reason::MeasurementFailed),
            &found.message,
        )
    };
    found.obstacle.as_ref().map_or_else(unknown, Note::from)
}

fn with_hint(note: Note, hint: &str) -> Note {
    Note::new(note.reason, format!("{} {hint}", note.message))
}

/// What passes by itself is waited for; the rest needs a person.
fn state_for(reason: Reason) -> State {
    match reason {
        Reason::DeviceTooSmall
        | Reason::PathsDisagree
        | Reason::ResizeBusy
        | Reason::MoveRunning => State::Waiting,
        Reason::MountChanged | Reason::MeasurementFailed => State::Unknown,
        _ => State::Blocked,
    }
}

#[cfg(test)]
mod tests;
