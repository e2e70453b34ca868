//! Today's programs meet the annotations that release 0.1.0 stored.

use serde_json::{Value, json};
use volgrow_lab::{GIB, driverless_csi, eventually};

use crate::pattern::{assert_matches, wait_for_match};
use crate::scenarios::{SCENARIOS, Stage};
use crate::stored::{LAST_REQUEST, REPORT, Stored, annotations_of};
use crate::{kubectl_volgrow, node_with_agent_pod, plane, request_of, running_pod};

#[test]
#[ignore = "needs the lab: scripts/test compatibility"]
fn the_plugin_reads_each_report_whole() {
    let (node, ns) = (node_with_agent_pod(plane()), plane().namespace());
    // That one has no report, only the record of its request.
    for (name, ..) in SCENARIOS.iter().filter(|it| it.0 != "auto-asked") {
        let stored = Stored::load(name);
        let target = stored.parsed()[REPORT]["target"].as_u64().unwrap();
        let claim = ns.claim(driverless_csi(), target).create();
        let _pod = running_pod(plane(), &claim, &node);
        let stored = stored.moved_to(&claim, &node);
        stored.write_to(plane(), &claim);

        let status = kubectl_volgrow(&ns, &format!("status {} -o json", claim.name()));

        let stored = stored.parsed();
        let mut report = stored[REPORT].clone();
        report.as_object_mut().unwrap().remove("version");
        let top = &report["layers"][0];
        let item = json!({
            "state": stored["volgrow.io/state"],
            "reason": stored["volgrow.io/reason"],
            "message": stored["volgrow.io/message"],
            "since": report["since"],
            "node": node,
            "device": report["base"],
            "filesystem": if top["kind"] == "xfs" { &top["bytes"] } else { &Value::Null },
            "stale": false,
            "report": report,
        });
        assert_matches(name, &status.json()["items"][0], &item);
    }
}

#[test]
#[ignore = "needs the lab: scripts/test compatibility"]
fn the_plugin_reads_a_recorded_request() {
    let ns = plane().namespace();
    let claim = ns.claim(driverless_csi(), GIB).create();
    let stored = Stored::load("auto-asked").moved_to(&claim, "node");
    stored.write_to(plane(), &claim);

    let status = kubectl_volgrow(&ns, "status -o json").json();

    let item = json!({"lastAutoRequest": stored.parsed()[LAST_REQUEST]});
    assert_matches("the claim", &status["items"][0], &item);
}

#[test]
#[ignore = "needs the lab: scripts/test compatibility"]
fn the_agent_keeps_a_reports_history() {
    let stage = Stage::new();
    // What was stored, and the scenario that the volume has been in since.
    let volumes = [
        ("healed", "covered"),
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
#[ignore = "needs the lab: scripts/test compatibility"]
fn the_agent_does_not_repeat_a_recorded_request() {
    let stage = Stage::new();
    // The record is of a request for a full filesystem of 1Gi.
    let volumes = [
        (GIB, "1s", "AutoGainedNothing"),
        (2 * GIB, "876000h", "AutoCoolingDown"),
    ]
    .map(|(size, cooldown, warning)| {
        let claim = (stage.claim(size))
            .class_annotation("volgrow.io/auto-limit", "9Gi")
            .annotation("volgrow.io/auto-cooldown", cooldown);
        let volume = stage.mount(claim, size, size);
        stage.node.fill(&volume);
        let stored = Stored::load("auto-asked").moved_to(&volume.claim, &stage.node.name);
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
