//! Webhooks, operators and limits that get between the agent and its claim.

use std::process::Stdio;

use serde_json::{Value, json};
use volgrow_lab::{BareNode, Claim, GIB, Image, MIB, Mode, Source, driverless_csi, eventually};

use crate::chances::{a_later_volume, two_reports};
use crate::{accepted_claim_writes, agent_writes, own_plane, plane};

fn events(claim: &Claim, reason: &str) -> usize {
    let events = claim.events().into_iter();
    events.filter(|event| event.reason == reason).count()
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_volume_grows_while_a_webhook_holds_its_report() {
    let plane = own_plane(&["--set=nodeSelector.absent=node"]);
    let (node, ns) = (BareNode::new(plane), plane.namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let _agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");

    // It prints each request, and never answers.
    let mut server = plane.command("openssl");
    server.args(["s_server", "-quiet", "-accept", "127.0.0.1:8443"]);
    server.args([
        "-cert",
        "certs/apiserver.crt",
        "-key",
        "certs/apiserver.key",
    ]);
    let mut server = plane.spawn("webhook", server.stdin(Stdio::piped()));
    let encode = ["base64", "-A", "-in", "certs/apiserver.crt"];
    let authority = plane.command("openssl").args(encode).output().unwrap();
    let held = "request.dryRun || request.userInfo.username.endsWith(':volgrow')";
    plane.create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "slow"},
        "webhooks": [{
            "name": "slow.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "failurePolicy": "Ignore", "timeoutSeconds": 10,
            "clientConfig": {"url": "https://127.0.0.1:8443", "caBundle": String::from_utf8(authority.stdout).unwrap()},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumeclaims"]}],
            "matchConditions": [{"name": "held", "expression": held}],
        }],
    }));
    let dry_run = format!("{}?dryRun=All&timeout=1s", volume.claim.path());
    let label = json!({"metadata": {"labels": {"probe": "x"}}});
    eventually("the webhook to apply", || {
        drop(plane.request("PATCH", &dry_run, &label));
        plane.log("webhook").contains("probe")
    });
    volume.claim.expand(GIB, Mode::Recovery);
    eventually("the report to be held", || {
        plane.log("webhook").contains("WaitingForDriver")
    });

    volume.image.resize(GIB);

    eventually("the growth", || node.filesystem_size(&volume) > 900 * MIB);
    assert_eq!(volume.claim.report()["target"], 320 * MIB);
    server.kill().and_then(|()| server.wait()).unwrap();
    eventually("the nudge", || volume.pod.annotation("volgrow.io/nudge"));
    assert_eq!(volume.claim.report()["inUse"], GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_blocked_claim_with_no_room_for_a_report_gets_its_event_once() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let claim = ns.claim(Source::local("/var"), 320 * MIB).create();
    claim.annotate("ballast", &"x".repeat(256 * 1024 - 200));
    let volume = node.mount(claim, Image::xfs(320 * MIB), "local-volume", "");
    volume.claim.request(GIB);

    let _agent = node.agent(&["--expand-local"]);

    eventually("a third attempt at the report", || {
        agent_writes(&ns, "persistentvolumeclaims") >= 3
    });
    eventually("the Event", || {
        events(&volume.claim, "SharedFilesystem") > 0
    });
    assert_eq!(events(&volume.claim, "SharedFilesystem"), 1);
    assert!(volume.claim.report().is_null());
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn an_operator_that_strips_annotations_is_named_and_cannot_undo_the_cooldown() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let claim = ns.claim(driverless_csi(), GIB);
    let claim = claim
        .class_annotation("volgrow.io/auto-cooldown", "5m")
        .class_annotation("volgrow.io/auto-limit", "9Gi")
        .create();
    let volume = node.mount(claim, Image::xfs(GIB), "csi", "/mount");
    let (claim, agent) = (&volume.claim, node.agent(&["--auto-grow"]));
    let request = || claim.get()["spec"]["resources"]["requests"]["storage"].clone();
    let strip = || {
        let keys = ["state", "reason", "message", "report", "auto-last-request"];
        let removal: Value = keys
            .into_iter()
            .map(|key| (format!("volgrow.io/{key}"), ()))
            .collect();
        plane().patch(
            &claim.path(),
            &json!({"metadata": {"annotations": removal}}),
        );
    };
    claim.wait_for_state("Ok");
    node.fill(&volume);
    eventually("the request", || request() == "2Gi");
    claim.controller(Mode::Recovery).start();
    strip();
    volume.image.resize(2 * GIB);
    claim.controller(Mode::Recovery).finish_without_node();
    eventually("the growth", || claim.report()["inUse"] == 2 * GIB);
    assert!(claim.annotation("volgrow.io/auto-last-request").is_some());

    node.fill(&volume);
    eventually("the cooldown", || {
        strip();
        agent.http("/metrics").1.contains("AutoCoolingDown")
    });
    eventually("the cause to be named", || {
        strip();
        events(claim, "AnnotationsRemoved") > 0
    });

    // The last of the news may still be on its way.
    two_reports(claim);
    a_later_volume(&node);
    let writes = accepted_claim_writes(&ns);
    strip();
    a_later_volume(&node);
    assert_eq!(accepted_claim_writes(&ns), writes);
    assert_eq!(events(claim, "AnnotationsRemoved"), 1);
    assert_eq!(request(), "2Gi");
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_request_that_met_a_webhooks_outage_is_made_again_in_seconds() {
    let plane = own_plane(&["--set=autoGrow=true,nodeSelector.absent=node"]);
    let (node, ns) = (BareNode::new(plane), plane.namespace());
    let claim = (ns.claim(driverless_csi(), GIB)).class_annotation("volgrow.io/auto-limit", "9Gi");
    let volume = node.mount(claim.create(), Image::xfs(GIB), "csi", "/mount");
    let agent = node.agent(&["--auto-grow"]);
    volume.claim.wait_for_state("Ok");
    // Nothing listens on this port of the control plane's own loopback.
    plane.create(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "down"},
        "webhooks": [{
            "name": "down.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "failurePolicy": "Fail", "clientConfig": {"url": "https://127.0.0.1:8443"},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumeclaims"]}],
        }],
    }));
    let (dry_run, label) = (
        format!("{}?dryRun=All", volume.claim.path()),
        json!({"metadata": {"labels": {"probe": "x"}}}),
    );
    eventually("the webhook to apply", || {
        plane.request("PATCH", &dry_run, &label).is_err()
    });

    node.fill(&volume);
    eventually("the first attempt", || {
        (agent.records().iter()).any(|it| it.to_string().contains("could not raise the request"))
    });
    plane.delete("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/down");

    eventually("the request", || {
        events(&volume.claim, "RequestRaised") == 1
    });
    assert_eq!(events(&volume.claim, "AutoRequestRefused"), 0);
}
