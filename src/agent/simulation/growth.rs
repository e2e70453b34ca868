//! Histories of automatic growth, written by hand.

use std::time::Duration;

use volgrow_lab::GIB;

use super::cases::{at, check, check_long, events, is_cleanly_done, metrics, seconds};
use super::setup::Action::{
    Begin, Crash, Declare, Fill, ReplacePod, Request, RequestWithinVolume, SetPolicy, Use, Write,
};
use super::setup::{Fault, Kind, Place, Replacement, Setup};
use super::world::World;
use crate::model::Reason;

const MIB: u64 = 1 << 20;
const AUTO: Setup = Setup {
    auto_grow: true,
    ..Setup::PLAIN
};

fn is_warned_of(world: &World, reason: Reason) -> bool {
    metrics(world).unwrap().notes().any(|it| it.is(reason))
}

#[test]
fn a_volume_that_keeps_filling_grows_to_its_limit_one_cooldown_at_a_time() {
    let fills = (60..120).map(|second| (second, Fill));
    let script = Vec::from_iter([(10, Request(700 * GIB))].into_iter().chain(fills));
    check(
        Setup {
            cooldown: true,
            ..AUTO
        },
        &script,
        |world| at(world, 300).api.objects.request == 1024 * GIB,
    );
}

#[test]
fn a_full_volume_that_is_only_observed_costs_nothing() {
    let script = [(10, SetPolicy(Place::Claim, "observe")), (20, Fill)];
    check(AUTO, &script, |world| {
        let before = world.api.objects.request;
        at(world, 300).api.objects.request == before
            && is_warned_of(world, Reason::AutoWouldRequest)
    });
}

#[test]
fn hovering_at_the_limit_warns_twice_an_hour_at_most() {
    // A warning ends at the next measurement, which only a slow swing leaves time for.
    for (period, warnings) in [(20, 1), (400, 2)] {
        let swing = |it: u32| (100 + it * period, Use(89 + 2 * u64::from(it % 2)));
        let script: Vec<_> = [(10, Request(1023 * GIB))]
            .into_iter()
            .chain((1..=3200 / period).map(swing))
            .collect();
        check(AUTO, &script, |world| {
            events(at(world, 3400), "AutoLimitReached") == warnings && {
                let mut notes = metrics(at(world, 6000)).unwrap().notes();
                !notes.any(|it| it.is(Reason::AutoLimitReached))
            }
        });
    }
}

#[test]
fn a_quota_that_refuses_both_kinds_of_request_causes_no_storm() {
    let script = [
        (5, Begin(Fault::QuotaExceeded, seconds(1000))),
        (10, Declare(9 * GIB)),
        (10, Fill),
    ];
    check(AUTO, &script, |world| {
        let refusals = ["DeclaredSizeRefused", "AutoRequestRefused"];
        refusals.map(|reason| events(at(world, 1000), reason)) == [1, 1]
            && at(world, 5000).api.objects.request == 9 * GIB
    });
}

#[test]
fn a_request_that_loses_a_race_for_the_quota_is_soon_repeated() {
    let setup = Setup {
        auto_grow: true,
        ..Setup::PLAIN
    };
    let script = [(9, Begin(Fault::QuotaRace, seconds(2))), (10, Fill)];
    check(setup, &script, |world| {
        at(world, 13).api.objects.request == 2 * GIB
    });
}

#[test]
fn stripped_annotations_are_named_rarely_rewritten_and_cause_no_second_request() {
    let setup = Setup {
        auto_grow: true,
        mirror: true,
        ..Setup::PLAIN
    };
    let day = 24 * 3600;
    let script = [
        (9, Begin(Fault::AnnotationsStripped, seconds(9 * day))),
        (10, Fill),
    ];
    check(setup, &script, |world| {
        let after_two_days = at(world, 2 * day).record.reports;
        after_two_days < 20
            && at(world, 4 * day).record.reports <= after_two_days + 2
            && events(world, "AnnotationsRemoved") == 1
            && events(world, "RequestRaised") == 1
    });
}

#[test]
fn the_limit_alone_stays_ahead_of_a_writer() {
    for (rate, driver_delay) in [(3, 20), (10, 10), (20, 10), (50, 1)] {
        let setup = Setup {
            driver_delay: seconds(driver_delay),
            kind: Kind::NodeLocalPool,
            ..AUTO
        };
        let length = Duration::from_secs(5000 / rate).min(seconds(400));
        check_long(setup, &[(10, Write(rate * MIB, length))], |world| {
            !at(world, 500).record.has_met_enospc
                && events(world, "AutoRunningOut") == 0
                && world.storage.backend * 2 <= 5 * world.storage.used
        });
    }
}

#[test]
fn a_burst_or_a_sawtooth_under_half_buys_nothing() {
    let teeth = (1..15).flat_map(|it| {
        [
            (it * 20, Write(33 * MIB, seconds(15))),
            (it * 20 + 17, Use(0)),
        ]
    });
    for script in [vec![(60, Write(33 * MIB, seconds(15)))], teeth.collect()] {
        for headroom in [false, true] {
            check_long(Setup { headroom, ..AUTO }, &script, |world| {
                at(world, 2000).api.objects.request == GIB
            });
        }
    }
}

#[test]
fn the_default_cooldown_holds_for_a_volume_that_can_wait() {
    check(AUTO, &[(10, Use(95)), (60, Use(95))], |world| {
        at(world, 300).api.objects.request == 2 * GIB
            && is_warned_of(world, Reason::AutoCoolingDown)
            && at(world, 320).api.objects.request == 3 * GIB
    });
}

#[test]
fn a_ration_outlasts_a_restart_and_a_move() {
    let moves = ReplacePod(Replacement {
        moves: true,
        ..Replacement::default()
    });
    let script = [
        (10, Fill),
        (60, Fill),
        (100, Crash(0, seconds(1))),
        (120, Fill),
        (200, moves),
    ];
    check_long(
        Setup {
            rationed: true,
            ..AUTO
        },
        &script,
        |world| {
            at(world, 4 * 3600).record.automatic_requests.len() == 2
                && at(world, 4 * 3600 + 20).record.automatic_requests.len() == 3
        },
    );
}

#[test]
fn a_writer_that_cannot_be_served_is_warned_of_before_it_fails() {
    let always = seconds(9999);
    for (setup, start) in [
        (AUTO, Begin(Fault::QuotaExceeded, always)),
        (AUTO, Begin(Fault::QuotaNearlyUsed, always)),
        (AUTO, Begin(Fault::ControllerErrs, always)),
        (AUTO, Begin(Fault::ControllerRefuses, always)),
        (
            Setup {
                recovery: false,
                ..AUTO
            },
            Begin(Fault::ControllerErrs, always),
        ),
    ] {
        check_long(
            setup,
            &[(5, start), (10, Write(10 * MIB, seconds(280)))],
            |world| {
                let warned =
                    (10..200).find(|&second| events(at(world, second), "AutoRunningOut") > 0);
                warned.is_some()
                    && !at(world, warned.unwrap() + 15).record.has_met_enospc
                    && at(world, 300).record.has_met_enospc
                    && events(world, "AutoRunningOut") == 1
            },
        );
    }
}

#[test]
fn what_a_quota_has_left_is_taken() {
    let script = [(5, Begin(Fault::QuotaNearlyUsed, seconds(999))), (10, Fill)];
    check(
        Setup {
            kind: Kind::NoNodeStep,
            ..AUTO
        },
        &script,
        |world| {
            at(world, 30).storage.usable(0) == 3 * GIB / 2
                && events(world, "AutoRequestRefused") == 0
        },
    );
}

#[test]
fn a_quota_is_named_long_before_the_shortage_and_no_longer_once_it_is_raised() {
    let script = [
        (5, Begin(Fault::QuotaExceeded, seconds(200))),
        (6, Use(55)),
        (10, Write(MIB, seconds(330))),
    ];
    check_long(AUTO, &script, |world| {
        events(at(world, 80), "AutoRunningOut") == 1
            && events(at(world, 299), "AutoRequestRefused") == 0
            && metrics(world)
                .unwrap()
                .report
                .auto
                .as_ref()
                .unwrap()
                .reach
                .is_some()
    });
}

#[test]
fn a_request_that_its_watch_has_yet_to_show_is_not_taken_for_one_that_failed() {
    let script = [(9, Begin(Fault::LateWatches, seconds(5))), (10, Fill)];
    check(AUTO, &script, |world| {
        let mut moments = (10_000..20_000).step_by(50).map(Duration::from_millis);
        moments.all(|moment| {
            super::history::run_until(world, moment);
            !is_warned_of(world, Reason::AutoGainedNothing)
        })
    });
}

#[test]
fn a_loop_within_a_rounded_pv_is_named_and_a_shortage_ends_it() {
    let script = [
        (10, Request(GIB / 2)),
        (30, RequestWithinVolume),
        (200, Fill),
    ];
    check_long(AUTO, &script, |world| {
        let calls = at(world, 100).record.controller_calls;
        at(world, 199).record.controller_calls > calls + 10
            && events(world, "ResizeLoop") == 1
            && at(world, 260).api.objects.status.capacity == 3 * GIB
            && !is_warned_of(world, Reason::ResizeLoop)
    });
}

#[test]
fn giving_up_the_field_gives_nobody_a_conflict() {
    for kind in [
        Kind::CloudDisk,
        Kind::SlowAndStrict,
        Kind::NoNodeStep,
        Kind::NodeLocalPool,
    ] {
        for recovery in [true, false] {
            let setup = Setup {
                kind,
                recovery,
                applier: "helm",
                ..AUTO
            };
            check(setup, &[(10, Fill)], |world| {
                is_cleanly_done(at(world, 30))
                    && world.api.objects.request > GIB
                    && !world.api.agent_owns_request
            });
        }
    }
}

#[test]
fn a_claim_of_fluxs_grows_only_under_the_policy_and_says_so_from_the_start() {
    for policy in [true, false] {
        let setup = Setup {
            applier: "kustomize-controller",
            policy,
            ..AUTO
        };
        check(setup, &[(100, Fill)], |world| {
            is_warned_of(at(world, 10), Reason::AutoLeftAlone) != policy
                && (at(world, 120).api.objects.request > GIB) == policy
                && events(world, "OwnerMustResize") == usize::from(!policy)
        });
    }
}
