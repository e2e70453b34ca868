//! Whether to raise a claim's request to the size that its StatefulSet declares.

use super::{Raise, RequestDecision, VolumeSpec};
use crate::claim::{Policy, annotation};
use crate::model::{Assessment, Reason};

/// All of the size or nothing: a part would leave the replicas unequal, and hide the mistake.
pub(crate) fn decide(spec: &VolumeSpec, found: &Assessment) -> RequestDecision {
    let settings = &spec.settings;
    let (Some(declared), Some(limit)) = (&settings.declared_size, settings.stateful_set_limit)
    else {
        return RequestDecision::Idle;
    };
    if declared.size <= spec.largest_declared() {
        return RequestDecision::Idle;
    }
    let hold =
        |cause, why: String| RequestDecision::Hold(declared.note(cause, &format!("but {why}.")));
    if let Some(why) = spec.left_alone(false) {
        return hold(Reason::DeclaredSizeLeftAlone, why);
    }
    if declared.size > limit {
        let key = annotation::STATEFULSET_LIMIT;
        let why = format!("the claim's {key} is {limit}; declare less, or raise the limit");
        return hold(Reason::DeclaredSizeOverLimit, why);
    }
    let Some(coverage) = found.coverage else {
        return RequestDecision::Idle;
    };
    let room = spec.room(found, coverage);
    if declared.size > room {
        let why = format!("the volume's ceiling, disk or volume group allows {room} at most");
        hold(Reason::DeclaredSizeNoRoom, why)
    } else if !spec.can_grow(found) || !spec.is_at_rest(coverage) {
        RequestDecision::Idle
    } else if settings.policy != Policy::Grow {
        hold(
            Reason::DeclaredSizeLeftAlone,
            "the claim's policy is observe".into(),
        )
    } else {
        RequestDecision::Ask(Raise::Declared(declared.clone()))
    }
}

#[cfg(test)]
mod tests {
    use crate::agent::decide::fixtures::{claim, csi_volume, measured, operator, pending, spec};
    use crate::agent::decide::{Restriction, VolumeSpec};
    use crate::claim::{DeclaredSize, Policy, ResizeStatus};
    use crate::model::{Assessment, Bytes, Finding, Reason};

    use super::*;

    /// For a claim of 10Gi with a limit of 100Gi.
    fn decided(gib: u32, edit: fn(&mut VolumeSpec, &mut Assessment)) -> String {
        let (mut spec, mut found) = (spec(claim(10, 10), csi_volume(10)), measured(10, 10));
        spec.settings.stateful_set_limit = Some(Bytes::gib(100));
        spec.settings.declared_size = Some(DeclaredSize {
            set: "db".into(),
            size: Bytes::gib(gib),
        });
        edit(&mut spec, &mut found);
        match decide(&spec, &found) {
            RequestDecision::Idle => "idle".into(),
            RequestDecision::Hold(note) => note.reason.to_string(),
            RequestDecision::Ask(raise) => raise.to().to_string(),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn it_asks_for_all_of_the_size_or_for_nothing() {
        assert_eq!(decided(100, |_, _| ()), "100Gi");
        assert_eq!(decided(101, |_, _| ()), "DeclaredSizeOverLimit");
        let capped = |_: &mut _, it: &mut Assessment| it.ceiling = Some(Bytes::gib(20));
        assert_eq!(decided(20, capped), "20Gi");
        assert_eq!(decided(21, capped), "DeclaredSizeNoRoom");
    }

    #[test]
    fn it_never_lowers_a_request_or_asks_for_less_than_the_pv_has() {
        assert_eq!(decided(9, |_, _| ()), "idle");
        assert_eq!(decided(10, |_, _| ()), "idle");
        assert_eq!(
            decided(12, |it, _| it.volume.capacity = Bytes::gib(16)),
            "idle"
        );
    }

    #[test]
    fn it_shares_the_checks_of_automatic_growth() {
        type Edit = fn(&mut VolumeSpec, &mut Assessment);
        let waits: [Edit; 5] = [
            |it, _| it.claim = pending(12, 10),
            |it, _| it.claim.resize_status = Some(ResizeStatus::ControllerResizeInfeasible),
            |_, found| *found = measured(5, 5),
            |_, found| {
                found
                    .blockers
                    .push(Finding::new(Reason::FilesystemErrors, ""))
            },
            |it, _| it.settings.stateful_set_limit = None,
        ];
        for edit in waits {
            assert_eq!(decided(20, edit), "idle");
        }
        let leaves: [Edit; 4] = [
            |it, _| it.claim.operator = operator("strimzi.io/cluster"),
            |it, _| it.claim.other_autoscaler = Some("resize.topolvm.io/"),
            |it, _| it.restriction = Some(Restriction::Shared),
            |it, _| it.settings.policy = Policy::Observe,
        ];
        for edit in leaves {
            assert_eq!(decided(20, edit), "DeclaredSizeLeftAlone");
        }
    }
}
