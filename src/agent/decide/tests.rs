use super::fixtures::*;
use super::*;
use crate::claim::{BoundVolume, Claim, LvmPolicy, Policy, ResizeStatus, State};
use crate::model::LayerKind::{self, Disk, File, Loop, Lvm, Scsi, Zvol};
use crate::model::Reason::*;
use crate::model::{Assessment, Bytes, Finding, Step, Verdict};

/// `grow`, or the conclusion as "state reason action".
fn outcome(spec: &VolumeSpec, found: &Assessment) -> String {
    if spec.should_grow(found) {
        return "grow".into();
    }
    let Conclusion {
        state,
        headline,
        action,
        ..
    } = spec.conclude(found, &Attempts::default());
    let action = action
        .map(|action| format!(" {action:?}"))
        .unwrap_or_default();
    format!("{state} {}{action}", headline.reason)
}

#[track_caller]
fn expect<const N: usize>(spec: &VolumeSpec, rows: [(Assessment, &str); N]) {
    for (found, expected) in rows {
        assert_eq!(outcome(spec, &found), expected, "{found:?}");
    }
}

fn warnings(spec: &VolumeSpec, found: &Assessment) -> Vec<String> {
    spec.conclude(found, &Attempts::default())
        .warnings
        .into_iter()
        .map(|note| note.reason.to_string())
        .collect()
}

#[test]
fn a_pending_claim_is_nudged_only_when_its_space_is_there_or_its_driver_makes_it() {
    expect(
        &spec(pending(3, 1), csi_volume(3)),
        [
            (measured(1, 3), "grow"),
            (measured(3, 3), "Ok CoversCapacity Nudge"),
            (measured(1, 2), "Waiting DeviceTooSmall"),
            (
                blocked(DeviceTooSmall, Disk, 1, 1),
                "Waiting DeviceTooSmall",
            ),
            (blocked(PathsDisagree, Disk, 1, 1), "Waiting PathsDisagree"),
            (
                blocked(FilesystemErrors, Disk, 1, 3),
                "Blocked FilesystemErrors",
            ),
            (
                blocked(FilesystemErrors, Lvm, 1, 1),
                "Blocked FilesystemErrors",
            ),
            (
                blocked(LogicalVolumeTooSmall, Lvm, 1, 1),
                "Waiting WaitingForDriver Nudge",
            ),
            (
                blocked(DeviceTooSmall, Loop, 1, 1),
                "Waiting WaitingForDriver Nudge",
            ),
            (
                blocked(PassphraseNeeded, Disk, 1, 3),
                "Waiting WaitingForDriver Nudge",
            ),
            (
                blocked(PassphraseNeeded, Disk, 1, 1),
                "Waiting DeviceTooSmall",
            ),
            (
                blocked(DeviceTooSmall, Zvol, 1, 1),
                "Waiting WaitingForDriver Nudge",
            ),
            (
                blocked(MultipathdUnreachable, Scsi, 1, 3),
                "Waiting WaitingForDriver Nudge",
            ),
            (
                blocked(MultipathdUnreachable, Scsi, 1, 1),
                "Waiting DeviceTooSmall",
            ),
            (blocked(PathDown, Scsi, 1, 3), "Blocked PathDown"),
        ],
    );
}

#[test]
fn a_drivers_layer_that_is_still_short_after_its_call_needs_a_person() {
    let refused = Claim {
        resize_status: Some(ResizeStatus::NodeResizeInfeasible),
        ..pending(3, 1)
    };
    for claim in [claim(3, 3), refused] {
        expect(
            &spec(claim, csi_volume(3)),
            [
                (
                    blocked(LogicalVolumeTooSmall, Lvm, 1, 1),
                    "Blocked LogicalVolumeTooSmall",
                ),
                (
                    blocked(DeviceTooSmall, Zvol, 1, 1),
                    "Blocked DeviceTooSmall",
                ),
                (
                    blocked(DeviceTooSmall, Loop, 1, 1),
                    "Blocked DeviceTooSmall",
                ),
                (
                    blocked(PassphraseNeeded, Scsi, 1, 3),
                    "Blocked PassphraseNeeded",
                ),
                (
                    blocked(MultipathdUnreachable, Scsi, 1, 3),
                    "Blocked MultipathdUnreachable",
                ),
                (
                    blocked(MultipathdUnreachable, Scsi, 1, 1),
                    "Waiting DeviceTooSmall",
                ),
            ],
        );
    }
    expect(
        &spec(claim(3, 3), csi_volume(3)),
        [(
            blocked(DeviceTooSmall, File, 1, 1),
            "Waiting DeviceTooSmall",
        )],
    );
}

#[test]
fn without_a_driver_those_layers_need_a_person() {
    expect(
        &spec(pending(3, 1), local_volume(3)),
        [
            (
                blocked(LogicalVolumeTooSmall, Lvm, 1, 1),
                "Blocked LogicalVolumeTooSmall",
            ),
            (
                blocked(PassphraseNeeded, Disk, 1, 3),
                "Blocked PassphraseNeeded",
            ),
            (
                blocked(MultipathdUnreachable, Scsi, 1, 3),
                "Blocked MultipathdUnreachable",
            ),
        ],
    );
}

#[test]
fn a_settled_claim_is_healed_but_not_given_a_surplus() {
    let settled = spec(claim(3, 3), csi_volume(3));
    expect(
        &settled,
        [
            (measured(1, 3), "grow"),
            (measured(1, 2), "grow"),
            (
                blocked(DeviceTooSmall, Disk, 2, 2),
                "Waiting DeviceTooSmall",
            ),
            (measured(3, 9), "Ok CoversCapacity"),
            (blocked(DeviceShrank, Disk, 3, 3), "Blocked DeviceShrank"),
        ],
    );
    assert_eq!(warnings(&settled, &measured(3, 9)), ["UnusedSpace"]);
}

#[test]
fn a_tenants_request_alone_grows_nothing() {
    expect(
        &spec(claim(9, 1), csi_volume(1)),
        [(measured(1, 9), "Ok CoversCapacity")],
    );
}

#[test]
fn nothing_grows_in_the_controllers_turn() {
    let busy = spec(
        Claim {
            resizing: true,
            ..claim(3, 1)
        },
        csi_volume(3),
    );
    assert!(!busy.should_grow(&measured(1, 3)));
}

#[test]
fn kubelet_is_not_nudged_once_it_has_begun() {
    let resize_status = Some(ResizeStatus::NodeResizeInProgress);
    expect(
        &spec(
            Claim {
                resize_status,
                ..pending(3, 1)
            },
            csi_volume(3),
        ),
        [
            (measured(1, 3), "grow"),
            (measured(3, 3), "Ok CoversCapacity"),
        ],
    );
}

#[test]
fn observing_neither_grows_nor_nudges_nor_raises() {
    for mut observed in [
        spec(pending(3, 1), csi_volume(3)),
        spec(claim(3, 3), csi_volume(3)),
        spec(claim(3, 1), local_volume(1)),
    ] {
        observed.settings.policy = Policy::Observe;
        expect(
            &observed,
            [
                (measured(1, 3), "Short Observing"),
                (measured(3, 3), "Ok CoversCapacity"),
            ],
        );
    }
}

#[test]
fn a_local_capacity_rises_only_when_every_layer_has_grown() {
    let with_errors = Assessment {
        blockers: vec![Finding::new(FilesystemErrors, "")],
        ..measured(3, 3)
    };
    expect(
        &spec(claim(3, 1), local_volume(1)),
        [
            (measured(1, 3), "grow"),
            (measured(3, 4), "grow"),
            (measured(4, 4), "Ok CoversCapacity RaiseCapacity"),
            (measured(1, 2), "Waiting DeviceTooSmall"),
            (
                blocked(MissingCapability, Disk, 3, 4),
                "Blocked MissingCapability",
            ),
            (with_errors, "Blocked FilesystemErrors"),
        ],
    );
    let stale = Claim {
        allocated: Some(Bytes::gib(1)),
        ..claim(3, 1)
    };
    expect(
        &spec(stale, local_volume(1)),
        [(measured(1, 3), "Blocked StaleAllocation")],
    );
    let roaming = BoundVolume {
        pinned: false,
        ..local_volume(1)
    };
    expect(
        &spec(claim(3, 1), roaming),
        [(measured(3, 3), "Blocked NotPinnedToNode")],
    );
}

#[test]
fn an_in_tree_lun_grows_to_its_request_without_kubelet() {
    let lun = spec(claim(3, 1), iscsi_volume(1));
    expect(
        &lun,
        [
            (measured(1, 3), "grow"),
            (measured(3, 3), "Ok CoversCapacity"),
        ],
    );
    assert_eq!(warnings(&lun, &measured(3, 3)), ["StatusNotUpdated"]);
}

#[test]
fn a_restricted_volume_is_left_alone() {
    use Restriction::*;
    for (restriction, claim, volume, expected) in [
        (
            Shared,
            claim(3, 1),
            local_volume(1),
            "Blocked SharedFilesystem",
        ),
        (Shared, claim(1, 1), local_volume(1), "Ok CoversCapacity"),
        (
            MultiNode,
            pending(3, 1),
            csi_volume(3),
            "Waiting MultiNodeFilesystem",
        ),
        (
            Shared,
            claim(9, 9),
            local_volume(9),
            "Short SharedFilesystem",
        ),
        (
            MultiNode,
            claim(9, 9),
            csi_volume(9),
            "Blocked MultiNodeFilesystem",
        ),
        (
            ReadOnly,
            pending(3, 1),
            csi_volume(3),
            "Blocked ReadOnlyClaim",
        ),
    ] {
        let restricted = VolumeSpec {
            restriction: Some(restriction),
            ..spec(claim, volume)
        };
        expect(&restricted, [(measured(5, 9), expected)]);
    }
}

#[test]
fn unknown_is_never_success() {
    let unknown = Assessment {
        verdict: Verdict::Unknown,
        reason: Some(MountChanged),
        ..measured(3, 3)
    };
    expect(
        &spec(pending(3, 1), csi_volume(3)),
        [(unknown, "Unknown MountChanged")],
    );
}

#[test]
fn a_failed_call_is_reported_and_not_nudged() {
    let failure = Finding::new(GrowFailed, "EIO");
    let conclusion = spec(pending(3, 1), csi_volume(3)).conclude(
        &measured(1, 3),
        &Attempts {
            failure: Some(&failure),
            ..Attempts::default()
        },
    );
    assert_eq!(conclusion, Conclusion::new(State::Blocked, failure));
}

#[test]
fn only_a_local_request_within_the_limit_may_extend_a_logical_volume() {
    let allowed = |claim, volume, gib| {
        let mut spec = spec(claim, volume);
        spec.settings.lvm = Some(LvmPolicy {
            limit: Bytes::gib(gib),
            reserve: crate::model::Amount::Size(Bytes::ZERO),
        });
        spec
    };
    assert!(allowed(claim(3, 1), local_volume(1), 3).may_extend());
    assert!(!spec(claim(3, 1), local_volume(1)).may_extend());
    assert!(!allowed(claim(3, 3), local_volume(3), 3).may_extend());
    // Healing would otherwise take the space for a request that cannot complete.
    let roaming = BoundVolume {
        pinned: false,
        ..local_volume(1)
    };
    let obstructed = allowed(claim(3, 1), roaming, 3);
    assert!(!obstructed.may_extend());
    let short = blocked(LogicalVolumeTooSmall, Lvm, 1, 1);
    let roomy = Assessment {
        pool_free: Some(Bytes::gib(9)),
        extends_to: Some(Bytes::gib(10)),
        ..short.clone()
    };
    assert_eq!(obstructed.extends_to(&roomy), None);
    let pinned = allowed(claim(3, 1), local_volume(1), 3);
    assert_eq!(pinned.extends_to(&roomy), Some(Bytes::gib(3)));
    expect(&obstructed, [(short, "Blocked NotPinnedToNode")]);
    assert!(
        allowed(pending(3, 1), csi_volume(3), 3)
            .lvm_policy()
            .is_none()
    );

    let past_the_limit = allowed(claim(3, 1), local_volume(1), 2);
    assert!(!past_the_limit.may_extend());
    let short = blocked(LogicalVolumeTooSmall, Lvm, 1, 1);
    expect(
        &past_the_limit,
        [(short, "Blocked LvmLimitReached"), (measured(1, 3), "grow")],
    );
}

#[test]
fn an_interrupted_growth_is_finished_though_the_size_is_there() {
    let step = Step {
        kind: LayerKind::Xfs,
        name: String::new(),
        from: Bytes::gib(3),
        to: Bytes::gib(3),
    };
    let found = Assessment {
        verdict: Verdict::Grow,
        steps: vec![step],
        ..measured(3, 3)
    };
    let mut settled = spec(claim(3, 3), csi_volume(3));
    assert_eq!(outcome(&settled, &found), "grow");
    settled.settings.policy = Policy::Observe;
    assert_eq!(outcome(&settled, &found), "Ok CoversCapacity");
}
