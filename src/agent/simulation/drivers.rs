//! Each kind of driver, with the agent and without it.

use std::time::Duration;

use volgrow_lab::GIB;

use super::cases::{at, check, check_long, events, is_cleanly_done, metrics, seconds, state, with};
use super::history::{History, run_until, tell};
use super::setup::Action::{Begin, Crash, Fill, Request};
use super::setup::{Fault, Kind, Script, Setup};
use crate::claim::{State, annotation};
use crate::model::{LayerKind, Reason};

const HEALTHY: [Kind; 8] = [
    Kind::CloudDisk,
    Kind::SlowAndStrict,
    Kind::NoNodeStep,
    Kind::NodeLocalPool,
    Kind::San { multipathd: true },
    Kind::San { multipathd: false },
    Kind::Encrypted { secret: true },
    Kind::Subtree,
];

/// Seconds until the claim was complete and its space usable, and the errors that others met.
fn expansion(setup: Setup, seed: u64, mut script: Script) -> (u32, u32) {
    script.push((seconds(10), Request(GIB)));
    let world = &mut History {
        seed,
        setup,
        script,
    }
    .start(true);
    let done = (10..600).find(|&second| {
        run_until(world, seconds(second));
        assert_ne!(state(world), "Blocked", "{}", tell(world));
        world
            .api
            .objects
            .status
            .capacity
            .min(world.storage.usable(0))
            == 2 * GIB
    });
    assert_eq!(world.record.violation, None, "{}", tell(world));
    let errors = world.record.conflicts + world.record.driver_errors;
    (done.unwrap_or(u32::MAX), errors)
}

#[test]
fn no_kind_is_slower_or_noisier_with_the_agent() {
    let no_agent = vec![(Duration::from_millis(1), Crash(0, Duration::from_hours(1)))];
    for kind in HEALTHY {
        for seed in 0..60 {
            let setup = Setup {
                recovery: seed % 2 == 0,
                filesystem: [Some(LayerKind::Ext4), None]
                    [usize::from(seed % 3 == 0 && !kind.is_subtree())],
                ..with(kind)
            };
            let (alone, errors_alone) = expansion(setup, seed, no_agent.clone());
            let (helped, errors) = expansion(setup, seed, Script::new());
            assert!(
                helped <= alone.min(15),
                "{kind:?} {seed}: {helped} s, alone {alone} s"
            );
            assert!(errors <= errors_alone, "{kind:?} {seed}");
        }
    }
}

#[test]
fn every_kind_grows_automatically() {
    for kind in HEALTHY {
        let setup = Setup {
            auto_grow: true,
            ..with(kind)
        };
        check(setup, &[(10, Fill)], |world| {
            is_cleanly_done(at(world, 60)) && world.api.objects.request > GIB
        });
    }
}

#[test]
fn a_driver_that_reports_success_and_leaves_its_layer_short_is_named_at_once() {
    check(
        with(Kind::Encrypted { secret: false }),
        &[(10, Request(GIB))],
        |world| {
            state(at(world, 20)) == "Blocked"
                && world.api.claim_annotations[annotation::MESSAGE].contains("nodeExpandSecretRef")
        },
    );
}

#[test]
fn a_driver_that_keeps_failing_is_named_when_its_turn_has_ended() {
    for kind in [Kind::NodeLocalPool, Kind::San { multipathd: false }] {
        for recovery in [true, false] {
            let setup = Setup {
                recovery,
                ..with(kind)
            };
            let failing = |length| {
                [
                    (9, Begin(Fault::DriverFails, seconds(length))),
                    (10, Request(GIB)),
                    (210, Crash(0, seconds(1))),
                ]
            };
            let warnings = |world: &_| {
                events(world, "LogicalVolumeTooSmall") + events(world, "MultipathdUnreachable")
            };
            check(setup, &failing(30), |world| {
                state(at(world, 200)) == "Ok" && warnings(world) == 0
            });
            check(setup, &failing(600), |world| {
                state(at(world, 125)) == "Waiting"
                    && state(at(world, 140)) == "Blocked"
                    && state(at(world, 230)) == "Blocked"
                    && state(at(world, 900)) == "Ok"
                    && warnings(world) == 1
            });
        }
    }
}

#[test]
fn a_node_call_that_is_infeasible_meets_no_more_conflicts_or_retries_with_the_agent() {
    for kind in [Kind::CloudDisk, Kind::NodeLocalPool] {
        let script = [
            (9, Begin(Fault::DriverRefuses, seconds(999))),
            (10, Request(GIB)),
        ];
        check_long(with(kind), &script, |world| {
            let record = &at(world, 200).record;
            // Without a conflict, the resizer calls once, and again after each of kubelet's failures.
            record.conflicts == 0
                && record.controller_calls <= record.driver_errors + 1
                && record.reports <= 3
                && metrics(world).is_some_and(|it| {
                    it.state == State::Blocked || it.notes().any(|it| it.is(Reason::KubeletGaveUp))
                })
        });
    }
}
