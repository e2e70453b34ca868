//! The plugin's JSON, reason codes and exit codes, with a real API server.

use serde_json::{Value, json};
use volgrow_lab::pattern::{ABSENT, TEXT, TIME, assert_matches, wait_for_match};
use volgrow_lab::stored::{LAST_REQUEST, REPORT, Stored, annotations_of};
use volgrow_lab::{
    Claim, ControlPlane, Failure, GIB, MIB, Mode, Output, Source, driverless_csi, unique,
};

use super::{node_with_agent_pod, running_pod};
use crate::{agent_pod, plane, ready, request_of, run, unused_claim};

/// The size of a filesystem that is short, in the stored reports.
const SMALL: u64 = 320 * MIB;

fn store(scenario: &str, claim: &Claim, node: &str) {
    Stored::load(scenario)
        .moved_to(claim, node)
        .write_to(plane(), claim);
}

fn refuse(claim: &Claim) {
    claim.request(2 * GIB);
    claim.controller(Mode::Recovery).start();
    claim.controller(Mode::Recovery).fail(Failure::Infeasible);
}

#[track_caller]
fn expect(output: &Output, status: i32, items: Value) {
    assert_eq!(output.status, status, "{output}");
    assert_matches("the answer", &output.json(), &json!({"items": items}));
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn status_and_explain_keep_their_fields() {
    let (node, ns) = (node_with_agent_pod(), plane().namespace());
    let (claim, _healthy) = (unused_claim(&ns), unused_claim(&ns));
    let _pod = running_pod(plane(), &claim, &node);
    store("observing", &claim, &node);
    claim.expand(2 * GIB, Mode::Legacy);
    claim.request(3 * GIB);
    plane().create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": ns.name(), "name": "event"},
        "involvedObject": {"namespace": ns.name(), "uid": claim.get()["metadata"]["uid"]},
        "reason": "Something", "message": "It happened.", "lastTimestamp": jiff::Timestamp::now(),
    }));
    let mut item = json!({
        "namespace": ns.name(), "name": claim.name(), "node": node,
        "requested": 3 * GIB, "pv": 2 * GIB, "capacity": GIB, "device": GIB, "filesystem": SMALL,
        "state": "Waiting", "reason": TEXT, "message": TEXT, "since": TIME, "problem": true,
        "blockers": [], "warnings": [], "report": {"target": GIB}, "lastAutoRequest": null,
    });

    let problems = run(&ns, "status --problems -o json");
    expect(&problems, 0, json!([item]));
    assert_eq!(problems.json()["items"].as_array().unwrap().len(), 1);
    let yaml = run(&ns, "status -o yaml").stdout;
    let yaml: Value = serde_saphyr::from_str(&yaml).unwrap();
    assert_matches("YAML", &yaml, &json!({"items": [item]}));

    item["events"] = json!([{"at": TIME, "reason": "Something", "message": "It happened."}]);
    item["chain"] = json!([
        {"label": TEXT, "bytes": 3 * GIB, "firstShort": false},
        {"label": TEXT, "firstShort": true},
        {"label": TEXT, "bytes": SMALL, "firstShort": false},
    ]);
    let explained = run(&ns, format!("explain {} -o json", claim.name()));
    assert_matches("explain", &explained.json(), &item);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn status_keeps_its_reason_codes() {
    let (node, ns) = (node_with_agent_pod(), plane().namespace());
    let stands = |claim: &Claim, state: &str, reason: &str, rest: Value| {
        let status = run(&ns, format!("status {} -o json", claim.name()));
        expect(&status, 0, json!([{"state": state, "reason": reason}]));
        expect(&status, 0, json!([rest]));
    };
    let problem = |is_one: bool| json!({"problem": is_one});

    let claim = unused_claim(&ns);
    let unknown =
        json!({"node": null, "device": null, "filesystem": null, "report": null, "problem": false});
    stands(&claim, "Unmeasured", "NotMounted", unknown);
    let _pod = running_pod(plane(), &claim, &node);
    stands(&claim, "Unmeasured", "NoReport", problem(false));
    store("blocked", &claim, &node);
    stands(&claim, "Blocked", "LoopSizeLimit", problem(true));
    store("invalid-setting", &claim, &node);
    let warned =
        json!({"warnings": [{"reason": "InvalidSetting", "message": TEXT}], "problem": true});
    stands(&claim, "Ok", "CoversCapacity", warned);
    for (report, reason) in [
        ("{".into(), "ReportMalformed"),
        (" ".repeat(65 * 1024), "ReportOversized"),
        (r#"{"version":999}"#.into(), "ReportNewer"),
        (
            Stored::load("covered").parsed()[REPORT].to_string(),
            "ReportCopied",
        ),
    ] {
        claim.annotate(REPORT, &report);
        stands(&claim, "Unknown", reason, problem(true));
    }
    store("covered", &claim, &node);
    stands(&claim, "Ok", "CoversCapacity", problem(false));
    claim.request(2 * GIB);
    stands(&claim, "Waiting", "WaitingForController", problem(true));
    claim.expand(2 * GIB, Mode::Legacy);
    stands(&claim, "Waiting", "AwaitingMeasurement", problem(true));

    let failed = unused_claim(&ns);
    let _pod = running_pod(plane(), &failed, &node);
    store("covered", &failed, &node);
    let error = json!({"type": "NodeResizeError", "status": "True", "message": "No."});
    plane().patch(
        &format!("{}/status", failed.path()),
        &json!({"status": {"conditions": [error]}}),
    );
    stands(
        &failed,
        "Ok",
        "CoversCapacity",
        json!({"warnings": [{"reason": "KubeletFailed"}]}),
    );

    let (unserved, other_node) = (unused_claim(&ns), unique("node"));
    plane().add_node(&other_node);
    let _pod = running_pod(plane(), &unserved, &other_node);
    store("covered", &unserved, &other_node);
    stands(&unserved, "Unknown", "AgentDown", json!({"stale": true}));

    let refused = unused_claim(&ns);
    refuse(&refused);
    stands(&refused, "Blocked", "ControllerFailed", problem(true));

    let fixed = unused_claim(&ns);
    fixed.request(2 * GIB);
    plane().patch(&fixed.class_path(), &json!({"allowVolumeExpansion": false}));
    stands(&fixed, "Blocked", "ExpansionForbidden", problem(true));

    let nfs = Source::new(
        json!({"nfs": {"server": "absent.example", "path": "/"}}),
        "absent.example",
    );
    let nfs = ns.claim(nfs, GIB).create();
    stands(&nfs, "Unmeasured", "NotBlockBacked", problem(false));

    plane().create(&json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"namespace": ns.name(), "name": "unbound"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }));
    let unbound =
        json!([{"state": "Unmeasured", "reason": "NotBound", "capacity": null, "pv": null}]);
    expect(&run(&ns, "status unbound -o json"), 0, unbound);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn resize_keeps_its_outcomes_and_exit_codes() {
    let ns = plane().namespace();
    let [plain, owned] = [
        json!({"app": "db"}),
        json!({"app": "db", "strimzi.io/cluster": "db"}),
    ]
    .map(|labels| {
        let claim = ns.claim(driverless_csi(), GIB);
        claim
            .edit_claim(|claim| claim["metadata"]["labels"] = labels)
            .create()
    });
    let name = plain.name();
    let item = |claim: &Claim, outcome: &str, from: u64, to: u64| {
        let failures = if outcome == "failed" {
            json!([TEXT])
        } else {
            json!([])
        };
        json!({
            "namespace": ns.name(), "name": claim.name(), "outcome": outcome,
            "from": from * GIB, "to": to * GIB, "failures": failures,
        })
    };
    // The arguments, the exit code, an item of the answer, and both requests afterwards in Gi.
    #[rustfmt::skip]
    let steps = [
        (format!("{name} --by 100% --dry-run"), 0, item(&plain, "planned", 1, 2), [1, 1]),
        (format!("{name} --by 2Gi --dry-run"), 0, json!({"to": 3 * GIB, "warnings": [TEXT]}), [1, 1]),
        (format!("{name} --to 1Gi -y"), 0, item(&plain, "unchanged", 1, 1), [1, 1]),
        ("-l app=db --to 2Gi -y".into(), 4, item(&owned, "failed", 1, 2), [1, 1]),
        ("-l app=db --to 2Gi -y --skip-failed".into(), 0, item(&plain, "requested", 1, 2), [2, 1]),
        ("-l app=db --to 2Gi -y --force".into(), 0, item(&owned, "requested", 1, 2), [2, 2]),
    ];
    for (arguments, status, item, requests) in steps {
        let output = run(&ns, format!("resize {arguments} -o json"));
        expect(&output, status, json!([item]));
        assert_eq!(
            [&plain, &owned].map(|claim| request_of(claim) / GIB),
            requests,
            "{arguments}"
        );
    }

    let unconfirmed = run(&ns, format!("resize {name} --to 3Gi"));
    assert_eq!((unconfirmed.status, request_of(&plain)), (1, 2 * GIB));
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn wait_keeps_its_exit_codes() {
    let ns = plane().namespace();
    let [measured, unmeasured, refused] = [(); 3].map(|()| unused_claim(&ns));
    store("covered", &measured, "node");
    refuse(&refused);
    for (arguments, status) in [
        (format!("{} --timeout 0", measured.name()), 0),
        (format!("{} --timeout 0", unmeasured.name()), 1),
        ("missing --timeout 0".into(), 1),
        (refused.name().into(), 4),
    ] {
        let output = run(&ns, format!("wait {arguments}"));
        assert_eq!(output.status, status, "{output}");
    }
}

/// These two look at the whole cluster, so they get their own.
#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn doctor_and_cleanup_follow_an_installation() {
    let plane = &ControlPlane::start();
    let absent = json!([{"check": "agents", "outcome": "failed", "message": TEXT, "remedy": TEXT}]);
    expect(&plane.plugin("doctor -o json"), 1, absent);

    plane.install_chart(&["--set=nodeSelector.absent=node"]);
    let (node, ns) = (unique("node"), plane.namespace());
    plane.add_node(&node);
    let agent = agent_pod(plane, &node, ready());
    let claim = unused_claim(&ns);
    let pod = running_pod(plane, &claim, &node);
    let checks = [
        "agents",
        "kubelet root",
        "capabilities",
        "RBAC",
        "admission",
        "nudge",
    ];
    let checks = checks
        .map(|check| json!({"check": check, "outcome": "ok", "message": TEXT, "remedy": null}));
    wait_for_match("the checks", &json!({"items": checks}), || {
        plane.plugin("doctor -o json").json()
    });
    plane.patch(
        &agent,
        &json!({"metadata": {"labels": {"app.kubernetes.io/version": "0.0.1"}}}),
    );
    expect(
        &plane.plugin("doctor -o json"),
        0,
        json!([{"check": "versions", "outcome": "warning"}]),
    );

    for scenario in ["covered", "auto-asked"] {
        Stored::load(scenario)
            .moved_to(&claim, &node)
            .write_to(plane, &claim);
    }
    claim.annotate("volgrow.io/policy", "observe");
    let before = annotations_of(&claim);
    plane.patch(
        &pod.path(),
        &json!({"metadata": {"annotations": {"volgrow.io/nudge": "1"}}}),
    );
    assert_eq!(plane.plugin("cleanup -A").status, 1, "an agent is running");
    plane.delete(&format!("{agent}?gracePeriodSeconds=0"));
    assert_eq!(plane.plugin("cleanup -A --dry-run").status, 0);
    assert_eq!(annotations_of(&claim), before);

    assert_eq!(plane.plugin("cleanup -A").status, 0);
    let cleaned = json!({
        "volgrow.io/state": ABSENT, "volgrow.io/reason": ABSENT, "volgrow.io/message": ABSENT,
        REPORT: ABSENT, LAST_REQUEST: ABSENT, "volgrow.io/policy": "observe",
    });
    assert_matches("after the cleanup", &annotations_of(&claim), &cleaned);
    assert_eq!(pod.annotation("volgrow.io/nudge"), None);
}
