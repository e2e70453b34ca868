//! Each way in which an expansion gets stuck has an answer.

use serde_json::json;
use volgrow_lab::model::ControllerOutcome;
use volgrow_lab::{Failure, MIB, Mode, Source, TIB};

use crate::*;

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_mistaken_request_is_lowered_while_the_controller_fails() {
    let ns = plane().namespace();
    let claim = unused_claim(&ns);
    claim.request(2 * TIB);
    claim.controller(Mode::Recovery).start();
    let resize = |size: &str| run(&ns, format!("resize {} --to {size} --yes", claim.name()));
    expect(&resize("2Gi"), 4, &["may still grant"]);

    claim.controller(Mode::Recovery).fail(Failure::Error);

    expect(&resize("1Gi"), 4, &["cannot shrink"]);
    expect(&resize("2Gi"), 0, &["requested 2Gi"]);
    assert_eq!(request_of(&claim), 2 * GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn an_error_that_sets_no_condition_keeps_its_age_after_its_events_are_throttled() {
    let ns = plane().namespace();
    for mode in [Mode::Recovery, Mode::Legacy] {
        let claim = unused_claim(&ns);
        let began = jiff::Timestamp::now();
        claim.request(2 * TIB);
        let attempt = || claim.fail_to_expand(mode, ControllerOutcome::Uncertain);
        let renewed = || {
            claim.get()["status"]["conditions"][0]["lastTransitionTime"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        (0..13).for_each(|_| attempt());
        let throttled = renewed();
        eventually("an attempt that leaves no Event", || {
            attempt();
            renewed() > throttled
        });

        let item = &run(&ns, format!("status {} -o json", claim.name())).json()["items"][0];

        assert_eq!(item["reason"], "ControllerFailed", "{item}");
        assert!(item["message"].to_string().contains("ResourceExhausted"));
        assert!(item["since"].as_str() <= Some(&throttled), "{item}");
        assert!(item["since"].as_str().unwrap() >= &*began.strftime("%FT%TZ").to_string());
        let lowered = run(&ns, format!("resize {} --to 2Gi --yes", claim.name()));
        expect(&lowered, 0, &["requested 2Gi"]);
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_driver_that_expands_only_offline_needs_the_pod_to_stop() {
    let (node, ns) = (served_node(), plane().namespace());
    for mode in [Mode::Recovery, Mode::Legacy] {
        let claim = unused_claim(&ns);
        let _pod = node.pod(&claim);
        let _resizer = claim.resizer_with(mode, |_| ControllerOutcome::InUse);

        claim.request(2 * GIB);

        let waited = run(&ns, format!("wait {}", claim.name()));
        expect(
            &waited,
            4,
            &["OfflineExpansionOnly", "stop the claim's pods"],
        );
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn explain_names_the_charts_switch_that_a_limit_needs() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let settings = json!({"policy": "grow", "defaultPolicy": "grow", "nudge": true, "expandLocal": false, "ipv4Only": false, "autoGrow": false});
    let annotations = json!({"volgrow.io/agent-settings": settings.to_string()});
    plane().patch(
        &agent_pod(plane(), &node.name, ready()),
        &json!({"metadata": {"annotations": annotations}}),
    );
    let claim = (ns.claim(driverless_csi(), GIB))
        .class_annotation("volgrow.io/auto-limit", "9Gi")
        .create();
    let _pod = node.pod(&claim);

    expect(
        &run(&ns, format!("explain {}", claim.name())),
        0,
        &["Auto-growth Off.", "autoGrow=true"],
    );
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn nothing_answers_a_request_on_a_host_path() {
    let ns = plane().namespace();
    let source = Source::new(json!({"hostPath": {"path": "/absent"}}), "absent.example");
    let claim = ns.claim(source, GIB).create();
    let (name, why) = (claim.name(), "Nothing will answer a larger request");
    expect(
        &run(&ns, format!("resize {name} --to 2Gi --yes")),
        4,
        &[why],
    );

    claim.request(2 * GIB);

    for (command, status) in [("status -o wide", 0), ("explain", 0), ("wait", 4)] {
        expect(
            &run(&ns, format!("{command} {name}")),
            status,
            &["NoResizer", why],
        );
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_status_that_stays_behind_has_a_remedy_and_then_kubelets_error() {
    let (node, ns) = (served_node(), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let (claim, agent) = (&volume.claim, node.agent(&[]));
    let ask = |command: &str| run(&ns, format!("{command} {}", claim.name()));
    volume.image.resize(GIB);
    claim.expand(GIB, Mode::Legacy);
    expect(&ask("wait"), 0, &["measured 1Gi"]);
    expect(&ask("explain"), 0, &["Next step Wait:"]);

    drop(agent);
    let (mut report, mut conditions) =
        (claim.report(), claim.get()["status"]["conditions"].clone());
    report["since"] = "2026-01-01T00:00:00Z".into();
    for condition in conditions.as_array_mut().unwrap() {
        condition["lastTransitionTime"] = report["since"].clone();
    }
    claim.annotate("volgrow.io/report", &report.to_string());
    plane().patch(
        &format!("{}/status", claim.path()),
        &json!({"status": {"conditions": conditions}}),
    );
    expect(&ask("status --problems"), 0, &["StatusStuck"]);
    let remedy = format!("annotate pod {}", volume.pod.name());
    expect(
        &ask("explain"),
        0,
        &["Next step The volume has its size, but", &remedy],
    );

    let failure = |name: &str, volume_name: &str| {
        let message =
            format!("NodeExpandVolume.NodeExpandVolume failed for volume {volume_name:?} : {name}");
        plane().create(&json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": ns.name(), "name": name},
            "involvedObject": {"namespace": ns.name(), "uid": volume.pod.uid()},
            "reason": "VolumeResizeFailed", "message": message, "lastTimestamp": jiff::Timestamp::now(),
        }));
    };
    failure("no-such-tool", claim.volume_name());
    failure("unrelated", "another");
    plane().create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": ns.name(), "name": "mount"},
        "involvedObject": {"namespace": ns.name(), "uid": volume.pod.uid()}, "reason": "FailedMount",
        "message": format!("MountVolume.SetUp failed for volume {:?} : no expansion", claim.volume_name()),
        "lastTimestamp": jiff::Timestamp::now() + std::time::Duration::from_secs(5),
    }));
    claim.request(2 * GIB);
    for (command, status) in [
        ("status -o wide", 0),
        ("explain", 0),
        ("wait --timeout 0", 1),
    ] {
        expect(&ask(command), status, &["KubeletFailed", "no-such-tool"]);
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn an_ignored_claim_names_the_setting() {
    let (node, ns) = (served_node(), plane().namespace());
    for place in ["the claim", "its StorageClass", "its Node"] {
        let claim = unused_claim(&ns);
        let _pod = node.pod(&claim);
        let path = match place {
            "the claim" => claim.path(),
            "its StorageClass" => claim.class_path(),
            _ => format!("/api/v1/nodes/{}", node.name),
        };
        plane().patch(
            &path,
            &json!({"metadata": {"annotations": {"volgrow.io/policy": " Ignore"}}}),
        );
        claim.expand(2 * GIB, Mode::Recovery);

        let setting = format!("ignored by policy (volgrow.io/policy on {place})");
        expect(
            &run(&ns, format!("explain {}", claim.name())),
            0,
            &["IgnoredByPolicy", &setting],
        );
        expect(
            &run(&ns, format!("wait {}", claim.name())),
            1,
            &["no agent will measure it"],
        );
    }
}
