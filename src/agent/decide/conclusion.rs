//! The agent's table: given what Kubernetes declares and what the kernel measures, what to report.

use super::{Restriction, VolumeSpec};
use crate::claim::{Claim, NodeStep, Phase, Policy, Source, State};
use crate::model::{Assessment, Bytes, Coverage, Effect, Finding, LayerKind, Reason, Verdict};

impl Restriction {
    fn note(self) -> Finding {
        let (cause, message) = match self {
            Self::Shared => (
                Reason::SharedFilesystem,
                "The volume shares its filesystem with others, so volgrow never grows it; only a \
                 device or a whole filesystem of its own can be grown.",
            ),
            Self::MultiNode => (
                Reason::MultiNodeFilesystem,
                "The filesystem may be mounted on several nodes, so volgrow never grows it; that \
                 is left to its driver or its own tools.",
            ),
            Self::ReadOnly => (
                Reason::ReadOnlyClaim,
                "The volume is used read-only on this node, so volgrow does not grow it; it can \
                 grow once a pod mounts it for writing.",
            ),
        };
        Finding::new(cause, message)
    }
}

/// A write to Kubernetes that follows the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Nudge,
    RaiseCapacity,
}

/// What has come of earlier attempts to act on a conclusion.
#[derive(Debug, Default)]
pub(crate) struct Attempts<'a> {
    /// A growing call that failed on this very state.
    pub failure: Option<&'a Finding>,
    pub is_drivers_turn_over: bool,
    pub nudge_refusal: Option<String>,
    pub capacity_refusal: Option<String>,
}

/// What to report about a volume that is as large as it will get for now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Conclusion {
    pub state: State,
    pub headline: Finding,
    pub warnings: Vec<Finding>,
    pub action: Option<Action>,
}

impl Conclusion {
    pub(crate) fn new(state: State, headline: Finding) -> Self {
        Self {
            state,
            headline,
            warnings: Vec::new(),
            action: None,
        }
    }

    pub(crate) fn unmeasured(why: &Finding) -> Self {
        Self::new(State::Unknown, why.clone())
    }

    pub(crate) fn growth_is_slow() -> Self {
        let message = "The kernel is growing the volume; if this lasts, check whether the filesystem is frozen.";
        Self::new(State::Growing, Finding::new(Reason::GrowthRunning, message))
    }

    pub(crate) fn measurement_is_stuck() -> Self {
        let message = "The device does not answer; look for I/O errors and lost paths in the node's kernel log.";
        Self::unmeasured(&Finding::new(Reason::MeasurementStuck, message))
    }

    pub(crate) fn growth_ended_unmounted() -> Self {
        let message = "The growth has ended; the volume is measured again once a pod mounts it.";
        Self::new(State::Waiting, Finding::new(Reason::NotMounted, message))
    }
}

impl VolumeSpec {
    /// What to report and do next. Nothing revises this.
    pub(crate) fn conclude(&self, found: &Assessment, attempts: &Attempts<'_>) -> Conclusion {
        let mut it = self.first_matching_row(found, attempts.failure);
        if it.headline.is(Reason::WaitingForDriver) {
            if found.steps.iter().all(|step| step.kind.is_filesystem()) && self.takes_long(found) {
                it.action = Some(Action::Nudge);
            }
            if let Some(left_short) = self.left_by_driver(found, attempts.is_drivers_turn_over) {
                (it.state, it.headline) = (State::Blocked, left_short);
            }
        }
        it.action.take_if(|_| self.settings.policy != Policy::Grow);
        if let (Some(why), Some(Action::RaiseCapacity)) = (&attempts.capacity_refusal, it.action) {
            let message =
                format!("The space is there, but the PV's capacity must be raised by hand: {why}");
            (it.state, it.headline) = (
                State::Blocked,
                Finding::new(Reason::CapacityRefused, message),
            );
        }
        let nudge_refused = attempts.nudge_refusal.as_ref().map(|why| {
            let message = format!(
                "The pod could not be nudged, so kubelet finishes at its next periodic sync: {why}"
            );
            Finding::new(Reason::NudgeRefused, message)
        });
        let standing = self.settings.invalid.iter().chain(&found.warnings).cloned();
        it.warnings.extend(standing.chain(nudge_refused));
        it
    }

    /// Whether the volume is short, and it is kubelet's call that should grow it.
    pub(crate) fn awaits_driver(&self, found: &Assessment, failure: Option<&Finding>) -> bool {
        self.first_matching_row(found, failure)
            .headline
            .is(Reason::WaitingForDriver)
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
            return Conclusion::new(state_for(failure.reason), failure.clone());
        }
        if let Some(grave) = found
            .blockers
            .iter()
            .find(|blocker| self.blocks_at_size(blocker.reason))
        {
            return Conclusion::new(State::Blocked, grave.clone());
        }
        let leaves_room = coverage.in_use < coverage.base;
        if covers && !(self.expansion.phase == Phase::LocalRequest && leaves_room) {
            self.covered(coverage)
        } else {
            self.short(found, coverage)
        }
    }

    /// Whether a blocker counts even though the volume has the size that it should.
    fn blocks_at_size(&self, blocker: Reason) -> bool {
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
                ..Conclusion::new(
                    State::Short,
                    Finding::new(Reason::SharedFilesystem, message),
                )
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
            ok.warnings.push(Finding::new(Reason::UnusedSpace, message));
        }
        match self.expansion.phase {
            Phase::LocalRequest => ok.action = Some(Action::RaiseCapacity),
            Phase::Pending(NodeStep::Infeasible) => ok.warnings.push(Finding::new(
                Reason::KubeletGaveUp,
                "The space is usable, but the driver refused the node's step, so the claim's \
                 status keeps its old size; see its NodeResizeError condition or the pod's events.",
            )),
            Phase::Pending(_) => ok.action = self.nudge(),
            Phase::Requested if self.is_local() => ok.warnings.push(Finding::new(
                Reason::ExpandLocalOff,
                "The request exceeds this local volume's capacity, and nothing in Kubernetes \
                 raises that; run volgrow with --expand-local (chart value expandLocal).",
            )),
            Phase::Unexpandable => ok.warnings.push(Finding::new(
                Reason::StatusNotUpdated,
                "The space is usable, but Kubernetes cannot expand in-tree iscsi and fc volumes, \
                 so the claim's status keeps its old size.",
            )),
            Phase::Looping => ok.warnings.push(Finding::new(
                Reason::ResizeLoop,
                format!(
                    "The request lies within a PV that was rounded up to {0}, so the resizer and \
                     kubelet repeat the last expansion for ever; request more than {0} to end that.",
                    self.volume.capacity
                ),
            )),
            Phase::Settled | Phase::Requested | Phase::Controller => {}
        }
        ok
    }

    fn short(&self, found: &Assessment, coverage: Coverage) -> Conclusion {
        let target = self.expansion.target;
        if self.expansion.phase == Phase::Controller {
            let message = format!("The volume grows to {target} once the controller has finished.");
            let note = Finding::new(Reason::WaitingForController, message);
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
                    Finding::new(
                        Reason::WaitingForDriver,
                        format!(
                            "{sizes}; kubelet's call gets up to 2 minutes to grow it before volgrow does."
                        ),
                    ),
                )
            } else {
                Conclusion::new(
                    State::Short,
                    Finding::new(
                        Reason::Observing,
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
            return Conclusion::new(
                State::Blocked,
                Finding::new(Reason::LvmLimitReached, message),
            );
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
    pub(super) fn only_lacks_space(&self, found: &Assessment) -> bool {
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
        Conclusion::new(
            State::Waiting,
            Finding::new(Reason::DeviceTooSmall, message),
        )
    }

    fn covered_note(&self, coverage: Coverage) -> Finding {
        let (in_use, target) = (coverage.in_use, self.expansion.target);
        Finding::new(
            Reason::CoversCapacity,
            format!("The volume measures {in_use} and covers {target}."),
        )
    }

    /// What would leave a `local` claim stuck if kubelet were asked to finish it.
    pub(super) fn local_obstacle(&self) -> Option<Finding> {
        let (Source::Local { .. }, true) = (&self.volume.source, self.is_expanding()) else {
            return None;
        };
        if self.claim.allocated.is_some() && self.claim.resize_status.is_none() {
            let Claim {
                namespace, name, ..
            } = &self.claim;
            return Some(Finding::new(
                Reason::StaleAllocation,
                format!(
                    "A leftover status.allocatedResources would keep kubelet waiting; remove it with: \
                 kubectl -n {namespace} patch pvc {name} --subresource status --type merge -p \
                 '{{\"status\":{{\"allocatedResources\":null}}}}'"
                ),
            ));
        }
        (self.expansion.phase == Phase::LocalRequest && !self.volume.pinned).then(|| {
            Finding::new(
                Reason::NotPinnedToNode,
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

    pub(super) fn driver_is_due(&self) -> bool {
        self.expansion.is_pending() && self.volume.source.has_driver()
    }

    /// A nudge helps only where kubelet can finish and has not begun.
    pub(super) fn nudge(&self) -> Option<Action> {
        let due = self.expansion.phase == Phase::Pending(NodeStep::Due);
        (due && !self.volume.source.is_unexpandable()).then_some(Action::Nudge)
    }
}

pub(super) fn engine_note(found: &Assessment) -> Finding {
    let unknown = || {
        Finding::new(
            found.reason.unwrap_or(Reason::MeasurementFailed),
            &found.message,
        )
    };
    found.obstacle.clone().unwrap_or_else(unknown)
}

fn with_hint(note: Finding, hint: &str) -> Finding {
    Finding::new(note.reason, format!("{} {hint}", note.message))
}

/// What passes by itself is waited for; the rest needs a person.
fn state_for(reason: Reason) -> State {
    match reason.effect() {
        Effect::Waits => State::Waiting,
        Effect::Unmeasured => State::Unknown,
        _ => State::Blocked,
    }
}
