//! The agent meets the annotations that earlier releases stored.

use serde_json::json;
use volgrow_lab::pattern::{assert_matches, wait_for_match};
use volgrow_lab::stored::{LAST_REQUEST, REPORT, Stored, annotations_of};
use volgrow_lab::{GIB, eventually};

use super::scenarios::Stage;
use crate::{plane, request_of};

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn the_agent_keeps_a_reports_history() {
    let stage = Stage::new();
    // What was stored, and the scenario that the volume has been in since.
    let volumes = [
        ("healed", "covered"),
        ("usage", "covered"),
        ("observing", "observing"),
        ("device-too-small", "device-too-small"),
        ("blocked", "blocked"),
    ]
    .map(|(name, now)| {
        let volume = stage.arrange(now);
        let stored = Stored::load(name).moved_to(&volume.claim, &stage.node.name);
        stored.write_to(plane(), &volume.claim);
        // A new warning, so that the report has to be written again.
        volume
            .claim
            .annotate("volgrow.io/grow-partition", "perhaps");
        (name, volume, stored.parsed())
    });

    let _agent = stage.node.agent(&[]);

    for (name, volume, stored) in &volumes {
        let rewritten = json!({"warnings": [{"reason": "InvalidSetting"}]});
        let report = wait_for_match(name, &rewritten, || volume.claim.report());
        for field in ["since", "lastGrowth"] {
            assert_matches(name, &report[field], &stored[REPORT][field]);
        }
    }
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn the_agent_does_not_repeat_a_recorded_request() {
    let stage = Stage::new();
    // Each record is of a request for a filesystem of 1Gi.
    let volumes = [
        ("auto-asked", GIB, "1s", "AutoGainedNothing"),
        ("auto-asked", 2 * GIB, "876000h", "AutoCoolingDown"),
        ("headroom-asked", GIB, "1s", "AutoGainedNothing"),
    ]
    .map(|(name, size, cooldown, warning)| {
        let claim = (stage.claim(size))
            .class_annotation("volgrow.io/auto-limit", "9Gi")
            .annotation("volgrow.io/auto-cooldown", cooldown);
        let volume = stage.mount(claim, size, size);
        stage.node.fill(&volume);
        let stored = Stored::load(name).moved_to(&volume.claim, &stage.node.name);
        stored.write_to(plane(), &volume.claim);
        (volume, size, warning, stored.parsed())
    });

    let _agent = stage.node.agent(&["--auto-grow"]);

    for (volume, size, warning, stored) in &volumes {
        let held = json!({
            REPORT: {"warnings": [{"reason": warning}]},
            LAST_REQUEST: stored[LAST_REQUEST],
        });
        wait_for_match(warning, &held, || annotations_of(&volume.claim));
        assert_eq!(request_of(&volume.claim), *size);
    }
    eventually("the Event", || {
        let mut events = volumes[0].0.claim.events().into_iter();
        events.any(|event| event.warning && event.reason == "AutoGainedNothing")
    });
}
