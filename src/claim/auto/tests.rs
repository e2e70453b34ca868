//! Each property takes seeded cases in which the agent does ask, changes one thing, and expects no
//! request. So none can hold merely because nothing is ever asked.

#![allow(clippy::arithmetic_side_effects)]

use fastrand::Rng;

use super::*;
use crate::claim::fixtures::*;
use crate::claim::pvc::ResizeStatus;
use crate::claim::{Expansion, Restriction, Threshold};
use crate::model::{Amount, Finding, Percent};

const CASES: u64 = 2000;

#[derive(Clone, Debug)]
struct Case {
    situation: Situation,
    found: Assessment,
    usage: Option<Usage>,
    now: Timestamp,
}

impl Case {
    /// A nearly full volume at rest, with room under its limit, its ceiling and its disk.
    fn short_of_space(rng: &mut Rng) -> Self {
        let size = rng.u32(1..5000);
        let beyond = |rng: &mut Rng| size + rng.u32(1..size + 2);
        let volume = if rng.bool() {
            csi_volume(size)
        } else {
            local_volume(size)
        };
        let mut situation = situation(claim(size, size), volume);
        let amount = |rng: &mut Rng| match rng.bool() {
            true => Amount::Share(Percent(rng.u16(1..90))),
            false => Amount::Size(Bytes::mib(rng.u32(20..50_000))),
        };
        let threshold = Threshold {
            min_free: amount(rng),
            min_free_inodes: Percent(rng.u16(1..90)),
        };
        situation.settings.auto = Some(AutoPolicy {
            limit: Bytes::gib(beyond(rng)),
            threshold,
            step: amount(rng),
            max_step: rng.bool().then(|| Bytes::gib(rng.u32(1..100))),
            cooldown: Duration::from_secs(rng.u64(1..100_000)),
            operator_owned: false,
        });
        let found = Assessment {
            ceiling: rng.bool().then(|| Bytes::gib(beyond(rng))),
            ..measured(size, beyond(rng))
        };
        let total = Bytes::gib(size);
        let (available, free_inodes) = if rng.bool() {
            (Bytes(rng.u64(..1 << 20)), 1000)
        } else {
            (total, 0)
        };
        let usage = Some(Usage {
            total,
            available,
            inodes: 1000,
            free_inodes,
        });
        Self {
            situation,
            found,
            usage,
            now: Timestamp::from_second(rng.i64(1 << 30..1 << 31)).unwrap(),
        }
    }

    fn decide(&self) -> Auto {
        let mut situation = self.situation.clone();
        situation.expansion =
            Expansion::of(&situation.claim, &situation.volume, situation.expand_local);
        let record = situation
            .claim
            .annotations
            .get(annotation::AUTO_LAST_REQUEST);
        let record = record.map(String::as_str);
        decide(&situation, &self.found, self.usage, record, self.now)
    }

    fn policy(&mut self) -> &mut AutoPolicy {
        self.situation.settings.auto.as_mut().unwrap()
    }

    /// The claim as any node, or a restarted agent, finds it after the patch.
    fn record(&mut self, request: &LastRequest) {
        let json = serde_json::to_string(request).unwrap();
        self.situation
            .claim
            .annotations
            .insert(annotation::AUTO_LAST_REQUEST.into(), json);
    }
}

#[track_caller]
fn for_each_request(check: impl Fn(&mut Case, LastRequest, &mut Rng)) {
    for seed in 0..CASES {
        let mut rng = Rng::with_seed(seed);
        let mut case = Case::short_of_space(&mut rng);
        let Auto::Ask(request) = case.decide() else {
            panic!("seed {seed} asks for nothing: {case:#?}")
        };
        check(&mut case, request, &mut rng);
    }
}

#[track_caller]
fn never(change: impl Fn(&mut Case, LastRequest, &mut Rng)) {
    for_each_request(|case, request, rng| {
        change(case, request, rng);
        assert!(!matches!(case.decide(), Auto::Ask(_)), "{case:#?}");
    });
}

#[test]
fn never_with_enough_space() {
    never(|case, _, _| {
        let total = Bytes::gib(100_000);
        case.usage = Some(Usage {
            total,
            available: total,
            inodes: 0,
            free_inodes: 0,
        });
    });
}

#[test]
fn never_on_an_unknown_measurement() {
    never(|case, _, rng| match rng.u8(..3) {
        0 => case.usage = None,
        1 => case.found.coverage = None,
        _ => case.found.verdict = Verdict::Unknown,
    });
}

#[test]
fn never_while_an_expansion_is_under_way() {
    use ResizeStatus::*;
    never(|case, request, rng| {
        let Situation { claim, volume, .. } = &mut case.situation;
        match rng.u8(..5) {
            0 => claim.request = request.to,
            1 => claim.resizing = true,
            2 => claim.file_system_resize_pending = true,
            3 => {
                (claim.request, volume.capacity) = (request.to, request.to);
                case.found.coverage.as_mut().unwrap().in_use = request.to;
            }
            _ => {
                claim.resize_status = rng.choice([
                    ControllerResizeInProgress,
                    ControllerResizeInfeasible,
                    NodeResizePending,
                    NodeResizeInProgress,
                    NodeResizeInfeasible,
                ]);
            }
        }
    });
}

#[test]
fn never_while_short_of_what_was_granted() {
    never(|case, request, rng| {
        case.found.coverage.as_mut().unwrap().in_use =
            Bytes(rng.u64(..request.from.0 - Bytes::mib(16).0));
    });
}

#[test]
fn never_past_the_limit_the_ceiling_the_largest_step_or_a_local_disk() {
    for_each_request(|case, request, _| {
        let policy = *case.policy();
        assert!(request.from < request.to && request.to <= policy.limit);
        assert!(
            case.found
                .ceiling
                .is_none_or(|ceiling| request.to <= ceiling)
        );
        assert!(
            policy
                .max_step
                .is_none_or(|most| request.to.saturating_sub(request.from) <= most)
        );
        assert!(
            case.situation.volume.source.has_driver()
                || request.to <= case.found.coverage.unwrap().base
        );
    });
    never(|case, request, rng| {
        let reached = Bytes(rng.u64(1..=request.from.0));
        if rng.bool() {
            case.policy().limit = reached
        } else {
            case.found.ceiling = Some(reached)
        }
    });
}

#[test]
fn never_when_blocked() {
    use strum::IntoEnumIterator;
    never(|case, _, rng| {
        let reasons: Vec<_> = Reason::iter()
            .filter(|&reason| reason != Reason::PassphraseNeeded)
            .collect();
        case.found
            .blockers
            .push(Finding::new(rng.choice(reasons).unwrap(), ""));
    });
}

#[test]
fn never_twice_for_one_shortage_even_if_the_request_was_undone() {
    never(|case, request, rng| {
        case.record(&request);
        case.now += Duration::from_secs(rng.u64(..10_000_000));
        if rng.bool() {
            case.situation.claim.request = request.to;
        }
    });
}

#[test]
fn a_new_shortage_waits_for_the_cooldown_and_no_longer() {
    for_each_request(|case, request, rng| {
        case.record(&LastRequest {
            filesystem: Bytes(request.filesystem.0 / 2),
            ..request
        });
        let cooldown = case.policy().cooldown;
        let waited = cooldown.mul_f64(rng.f64() * 0.99);
        case.now += waited;
        assert!(matches!(case.decide(), Auto::CoolDown(_, left) if left == cooldown - waited));
        case.now += cooldown - waited;
        assert!(matches!(case.decide(), Auto::Ask(_)));
    });
}

#[test]
fn never_in_observe_mode_where_it_says_what_it_would_ask() {
    for_each_request(|case, request, _| {
        case.situation.settings.policy = Policy::Observe;
        let Auto::Hold(note) = case.decide() else {
            panic!("{case:#?}")
        };
        assert!(note.is(Cause::AutoWouldRequest) && note.message.contains(&request.to.to_string()));
    });
}

#[test]
fn never_for_a_claim_that_is_someone_elses() {
    never(|case, _, rng| {
        let situation = &mut case.situation;
        match rng.u8(..6) {
            0 => situation.claim.other_autoscaler = Some("resize.topolvm.io/"),
            1 => situation.claim.operator = Some("an operator".into()),
            2 => {
                situation.restriction = rng.choice([
                    Restriction::Shared,
                    Restriction::MultiNode,
                    Restriction::ReadOnly,
                ])
            }
            3 => situation.volume.source = iscsi_volume(1).source,
            4 => {
                (situation.volume.source, situation.expand_local) = (local_volume(1).source, false)
            }
            _ => drop(
                situation
                    .claim
                    .annotations
                    .insert(annotation::AUTO_LAST_REQUEST.into(), "{".into()),
            ),
        }
    });
}

#[test]
fn the_class_can_include_operators_claims_and_a_copied_record_delays_nothing() {
    for_each_request(|case, request, _| {
        case.situation.claim.operator = Some("an operator".into());
        case.policy().operator_owned = true;
        case.record(&LastRequest {
            claim_uid: "the original".into(),
            ..request.clone()
        });
        assert_eq!(case.decide(), Auto::Ask(request));
    });
}
