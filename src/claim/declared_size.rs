//! Whether to raise a claim's request to the size that its StatefulSet declares.

use super::pod::Consumer;
use super::{Cause, Note, Policy, Situation, StatefulSet, annotation};
use crate::model::{Assessment, Bytes};

/// What a StatefulSet declares for one claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeclaredSize {
    pub set: String,
    pub size: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    /// The claim has its size, or must first finish an expansion or lose its blocker.
    Idle,
    Hold(Note),
    Ask(DeclaredSize),
}

impl DeclaredSize {
    /// Anyone who may create a pod can name any claim and any owner. So the set counts only if it
    /// controls the very replica that its template made the claim for.
    pub(super) fn read(
        set: &StatefulSet,
        claim: &str,
        consumers: &[Consumer],
        invalid: &mut Vec<Note>,
    ) -> Option<Self> {
        let (template, ordinal) = set.origin_of(claim)?;
        let replica = (consumers.iter()).find(|pod| pod.pod_name == set.pod_name(ordinal))?;
        if replica.stateful_set.as_ref()?.uid != set.uid || !set.ordinals.contains(&ordinal) {
            return None;
        }
        invalid.extend(template.declared.clone().err());
        invalid.extend_from_slice(&set.mistakes);
        Some(Self {
            set: set.name.clone(),
            size: template.declared.clone().ok()??,
        })
    }

    /// A sentence on this size, and what came of it.
    pub(crate) fn note(&self, reason: impl std::fmt::Display, rest: &str) -> Note {
        let Self { set, size } = self;
        Note::new(
            reason,
            format!("The StatefulSet {set} declares {size}, {rest}"),
        )
    }
}

/// All of the size or nothing: a part would leave the replicas unequal, and hide the mistake.
pub(crate) fn decide(situation: &Situation, found: &Assessment) -> Decision {
    let settings = &situation.settings;
    let (Some(declared), Some(limit)) = (&settings.declared_size, settings.stateful_set_limit)
    else {
        return Decision::Idle;
    };
    if declared.size <= situation.largest_declared() {
        return Decision::Idle;
    }
    let hold = |cause, why: String| Decision::Hold(declared.note(cause, &format!("but {why}.")));
    if let Some(why) = situation.left_alone(false) {
        return hold(Cause::DeclaredSizeLeftAlone, why);
    }
    if declared.size > limit {
        let key = annotation::STATEFULSET_LIMIT;
        let why = format!("the claim's {key} is {limit}; declare less, or raise the limit");
        return hold(Cause::DeclaredSizeOverLimit, why);
    }
    let Some(coverage) = found.coverage else {
        return Decision::Idle;
    };
    let room = situation.room(found, coverage);
    if declared.size > room {
        let why = format!("the volume's ceiling, disk or volume group allows {room} at most");
        hold(Cause::DeclaredSizeNoRoom, why)
    } else if !situation.can_grow(found) || !situation.is_at_rest(coverage) {
        Decision::Idle
    } else if settings.policy != Policy::Grow {
        hold(
            Cause::DeclaredSizeLeftAlone,
            "the claim's policy is observe".into(),
        )
    } else {
        Decision::Ask(declared.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::claim::fixtures::{claim, csi_volume, measured, pending, situation, stateful_set};
    use crate::claim::pod::Owner;
    use crate::claim::{ResizeStatus, Restriction};
    use crate::model::{Finding, Reason};

    /// For a claim of 10Gi with a limit of 100Gi.
    fn decided(gib: u32, edit: fn(&mut Situation, &mut Assessment)) -> String {
        let (mut situation, mut found) =
            (situation(claim(10, 10), csi_volume(10)), measured(10, 10));
        situation.settings.stateful_set_limit = Some(Bytes::gib(100));
        situation.settings.declared_size = Some(DeclaredSize {
            set: "db".into(),
            size: Bytes::gib(gib),
        });
        edit(&mut situation, &mut found);
        match decide(&situation, &found) {
            Decision::Idle => "idle".into(),
            Decision::Hold(note) => note.reason,
            Decision::Ask(declared) => declared.size.to_string(),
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
        type Edit = fn(&mut Situation, &mut Assessment);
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
            |it, _| it.claim.operator = Some("the Kafka k".into()),
            |it, _| it.claim.other_autoscaler = Some("resize.topolvm.io/"),
            |it, _| it.restriction = Some(Restriction::Shared),
            |it, _| it.settings.policy = Policy::Observe,
        ];
        for edit in leaves {
            assert_eq!(decided(20, edit), "DeclaredSizeLeftAlone");
        }
    }

    #[test]
    fn only_the_set_that_controls_the_replica_is_trusted() {
        let set = stateful_set(json!({"size.volgrow.io/data": "2Gi"}));
        let is_trusted = |claim, pod: &str, uid: &str| {
            let owner = Owner {
                name: "db".into(),
                uid: uid.into(),
            };
            let pod = Consumer {
                pod_name: pod.into(),
                stateful_set: Some(owner),
                ..Consumer::default()
            };
            DeclaredSize::read(&set, claim, &[pod], &mut Vec::new()).is_some()
        };
        assert!(is_trusted("data-db-1", "db-1", "set-uid"));
        assert!(!is_trusted("data-db-1", "db-1", "an earlier set's"));
        assert!(!is_trusted("data-db-1", "db-0", "set-uid"));
        assert!(!is_trusted("data-db-7", "db-7", "set-uid"));
        assert!(!is_trusted("logs-db-1", "db-1", "set-uid"));
    }
}
