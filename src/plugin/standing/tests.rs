use strum::IntoEnumIterator;

use super::*;
use crate::claim::fixtures::{csi_volume, local_volume, pending};
use crate::claim::{Expansion, Phase};
use crate::plugin::survey::fixtures::{healthy, reported};

fn judged(edit: impl FnOnce(&mut Subject)) -> (String, String, bool) {
    let mut subject = healthy(1);
    edit(&mut subject);
    let standing = subject.standing();
    let code = standing.code().unwrap_or_default();
    (
        format!("{} {code}", standing.state_name()),
        standing.note.message.clone(),
        standing.stale.is_some(),
    )
}

#[track_caller]
fn expect(expected: &str, edit: impl FnOnce(&mut Subject)) {
    assert_eq!(judged(edit).0.trim(), expected);
}

fn request(subject: &mut Subject) {
    subject.listed.claim.request = Bytes::gib(2);
}

fn make_pending(subject: &mut Subject) {
    (subject.listed.claim, subject.volume) = (pending(2, 1), Some(csi_volume(2)));
}

#[test]
fn an_ok_for_an_earlier_size_is_not_an_ok() {
    expect("Ok", |_| ());
    expect("Waiting WaitingForController", request);
    expect("Waiting AwaitingMeasurement", make_pending);
    let mut declared = healthy(2);
    declared.report = Ok(reported(State::Ok, 1));
    assert!(!declared.is_measured());
    assert_eq!(declared.standing().state, Some(State::Waiting));
}

#[test]
fn measured_space_counts_before_kubelet_has_finished() {
    let mut subject = healthy(2);
    make_pending(&mut subject);
    assert!(subject.is_measured());
}

#[test]
fn a_refusal_blocks_only_the_size_that_was_refused() {
    let refuse = |size: u32| {
        move |subject: &mut Subject| {
            request(subject);
            subject.listed.claim.resize_status = Some(ResizeStatus::ControllerResizeInfeasible);
            subject.listed.claim.allocated = Some(Bytes::gib(size));
            subject.listed.controller_error = Some("over the pool's limit".into());
        }
    };
    let (code, message, _) = judged(refuse(2));
    assert_eq!(code, "Blocked ControllerFailed");
    assert!(message.ends_with("over the pool's limit"), "{message}");
    expect("Waiting WaitingForController", refuse(100));
}

#[test]
fn a_report_that_no_agent_keeps_up_is_stale() {
    let (code, _, stale) = judged(|subject| subject.agent_ready = Some(false));
    assert_eq!((code.as_str(), stale), ("Unknown AgentDown", true));
    let (code, _, stale) = judged(|subject| subject.consumers = Some(Vec::new()));
    assert_eq!((code.as_str(), stale), ("Ok NotMounted", true));
    expect("Waiting NotMounted", |subject| {
        make_pending(subject);
        subject.consumers = Some(Vec::new());
    });
}

#[test]
fn a_report_is_stale_exactly_while_the_agent_leaves_the_claim_to_the_controller() {
    use ResizeStatus::*;
    let statuses = [
        ControllerResizeInProgress,
        ControllerResizeInfeasible,
        NodeResizePending,
        NodeResizeInProgress,
        NodeResizeInfeasible,
        Unrecognised,
    ];
    for status in statuses.map(Some).into_iter().chain([None]) {
        for conditions in [(false, false), (false, true), (true, false), (true, true)] {
            let mut subject = healthy(1);
            request(&mut subject);
            subject.volume = None;
            let claim = &mut subject.listed.claim;
            claim.resize_status = status;
            (claim.resizing, claim.file_system_resize_pending) = conditions;
            let phase = Expansion::of(claim, &csi_volume(1), false).phase;
            assert_eq!(
                subject.standing().stale,
                (phase == Phase::Controller).then_some(Stale::ControllerResizing),
                "{status:?} {conditions:?}"
            );
            subject.report = Err(Unreadable::Absent);
            assert_eq!(subject.standing().stale, None);
        }
    }
}

#[test]
fn what_the_user_may_not_read_is_not_held_against_a_claim() {
    let (code, _, stale) = judged(|subject| {
        (subject.volume, subject.consumers) = (None, None);
        (subject.expandable, subject.agent_ready) = (None, None);
    });
    assert_eq!((code.trim(), stale), ("Ok", false));
}

#[test]
fn a_class_that_forbids_expansion_blocks_once_it_matters() {
    expect("Ok ExpansionForbidden", |subject| {
        subject.expandable = Some(false)
    });
    expect("Blocked ExpansionForbidden", |subject| {
        request(subject);
        subject.expandable = Some(false);
    });
}

#[test]
fn a_local_claim_waits_for_the_agent_unless_that_is_off() {
    let local = |subject: &mut Subject| {
        request(subject);
        subject.volume = Some(local_volume(1));
    };
    expect("Waiting AwaitingMeasurement", local);
    expect("Blocked ExpandLocalOff", |subject| {
        local(subject);
        let warnings = &mut subject.report.as_mut().unwrap().report.warnings;
        warnings.push(Note::new(Cause::ExpandLocalOff, ""));
    });
}

#[test]
fn every_code_is_in_the_manual() {
    let manual = include_str!("../../../docs/plugin.md");
    for gap in Gap::iter() {
        assert!(manual.contains(&format!("\n| `{gap}` |")), "{gap}");
    }
}
