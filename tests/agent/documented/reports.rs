//! What the agent writes: annotations, states, reason codes and Events.

use serde_json::{Value, json};
use volgrow_lab::pattern::{NUMBER, TEXT, TIME, assert_matches, wait_for_match};
use volgrow_lab::stored::{Stored, annotations_of};
use volgrow_lab::{GIB, eventually};

use super::scenarios::{SCENARIOS, Stage};
use crate::request_of;

/// Leaves open what differs from run to run, and what is written for people.
fn generalize(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(generalize),
        Value::Object(fields) => {
            for (key, field) in fields {
                match key.as_str() {
                    "volgrow.io/message" | "message" | "rule" | "name" => *field = TEXT.into(),
                    "since" | "at" => *field = TIME.into(),
                    "milliseconds" => *field = NUMBER.into(),
                    _ => generalize(field),
                }
            }
        }
        _ => {}
    }
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn it_reports_each_scenario_as_the_release_did() {
    let stage = Stage::new();
    let volumes: Vec<_> = SCENARIOS
        .iter()
        .map(|(.., arrange)| arrange(&stage))
        .collect();

    let _agent = stage.node.agent(&["--auto-grow", "--expand-local"]);

    for ((name, event, _), volume) in SCENARIOS.iter().zip(&volumes) {
        let claim = &volume.claim;
        let mut released = Stored::load(name)
            .moved_to(claim, &stage.node.name)
            .parsed();
        generalize(&mut released);
        wait_for_match(name, &released, || annotations_of(claim));
        if let Some((kind, reason)) = *event {
            let event = eventually(&format!("{name}: the Event {reason}"), || {
                claim.events().into_iter().find(|it| it.reason == reason)
            });
            assert_eq!(event.warning, kind == "Warning", "{event:?}");
        }
    }
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn by_default_it_nudges_and_neither_asks_nor_raises_a_local_volume() {
    let stage = Stage::new();
    let [expanded, full, local] =
        ["expanded", "auto-asked", "local-raised"].map(|name| stage.arrange(name));

    let _agent = stage.node.agent(&[]);

    eventually("the nudge", || expanded.pod.annotation("volgrow.io/nudge"));
    full.claim.wait_for_state("Ok");
    assert_eq!(request_of(&full.claim), GIB);
    assert!(full.claim.report()["auto"].is_null());
    let off = json!({"warnings": [{"reason": "ExpandLocalOff"}]});
    wait_for_match("the local volume", &off, || local.claim.report());
    assert_eq!(local.claim.volume_capacity(), GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn it_serves_its_routes_logs_json_and_exits_with_0_on_a_signal() {
    let stage = Stage::new();
    for signal in ["TERM", "INT"] {
        let mut agent = stage.node.agent(&[]);
        for route in ["/livez", "/readyz", "/metrics"] {
            assert_eq!(agent.http(route).0, 200, "{route}");
        }

        agent.signal(signal);

        assert_eq!(agent.process.wait().unwrap().code(), Some(0), "{signal}");
        let record = json!([{"timestamp": TIME, "level": "INFO", "message": TEXT}]);
        assert_matches("the log", &json!(agent.records()), &record);
    }
}
