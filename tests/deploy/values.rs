//! The chart's values, with the default and an effect of each, and its alerts.

use serde_json::{Value, json};
use volgrow_lab::ControlPlane;
use volgrow_lab::pattern::{TEXT, assert_matches, matches};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart");

/// The objects that the release `volgrow` in the namespace `home` has with these values.
fn render(values: &Value) -> Vec<Value> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    render_with(&[&format!("--values={}", file.path().display())])
}

fn render_with(flags: &[&str]) -> Vec<Value> {
    let command = [
        "template",
        "volgrow",
        CHART,
        "--namespace=home",
        "--kube-version=1.30.0",
    ];
    let manifest = ControlPlane::shared().run_helm(&[&command, flags].concat());
    serde_saphyr::from_multiple(&manifest).unwrap()
}

fn has(objects: &[Value], pattern: &Value) -> bool {
    objects.iter().any(|object| matches(object, pattern))
}

fn template(template: Value) -> Value {
    json!({"kind": "DaemonSet", "spec": {"template": template}})
}

fn pod(spec: Value) -> Value {
    template(json!({"spec": spec}))
}

fn container(container: Value) -> Value {
    pod(json!({"containers": [container]}))
}

fn flag(flag: &str) -> Value {
    container(json!({"args": [flag]}))
}

fn host_path(path: &str) -> Value {
    pod(json!({"volumes": [{"hostPath": {"path": path}}]}))
}

fn may_patch(resource: &str) -> Value {
    json!({"kind": "ClusterRole", "rules": [{"resources": [resource], "verbs": ["patch"]}]})
}

#[test]
#[ignore = "needs the lab: scripts/test deploy"]
fn every_value_keeps_its_default() {
    let defaults = ControlPlane::shared().run_helm(&["show", "values", CHART]);
    let released = serde_saphyr::from_str(include_str!("../fixtures/0.1.0-values.yaml")).unwrap();
    assert_matches(
        "values.yaml",
        &serde_saphyr::from_str(&defaults).unwrap(),
        &released,
    );
}

#[test]
#[ignore = "needs the lab: scripts/test deploy"]
fn every_value_keeps_its_effect() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let (labels, on) = (
        json!({"a": "b"}),
        json!({"enabled": true, "labels": {"a": "b"}}),
    );
    let labelled = |kind: &str| json!({"kind": kind, "metadata": {"labels": labels}});
    let runbook = json!({"annotations": {"runbook_url": "https://docs.example/monitoring.md#volgrowvolumeshort"}});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}});
    // Values, and an object that is there with them but not by default.
    #[rustfmt::skip]
    let additions = [
        (json!({"image": {"repository": "r", "tag": "t"}}), container(json!({"image": "r:t"}))),
        (json!({"image": {"repository": "r", "tag": 7}}), container(json!({"image": "r:7"}))),
        (json!({"image": {"repository": "r", "digest": digest}}), container(json!({"image": format!("r@{digest}")}))),
        (json!({"image": {"pullPolicy": "Always"}}), container(json!({"imagePullPolicy": "Always"}))),
        (json!({"image": {"pullPolicy": "Never"}}), container(json!({"imagePullPolicy": "Never"}))),
        (json!({"imagePullSecrets": [{"name": "s"}]}), pod(json!({"imagePullSecrets": [{"name": "s"}]}))),
        (json!({"namespace": {"name": "other"}}), json!({"kind": "DaemonSet", "metadata": {"namespace": "other"}})),
        (json!({"namespace": {"name": ""}}), json!({"kind": "DaemonSet", "metadata": {"namespace": "home"}})),
        (json!({"kubeletRoot": "/k"}), flag("--kubelet-root=/k")),
        (json!({"kubeletRoot": "/k"}), host_path("/k")),
        (json!({"policy": "observe"}), flag("--policy=observe")),
        (json!({"policy": "ignore"}), flag("--policy=ignore")),
        (json!({"defaultPolicy": "observe"}), flag("--default-policy=observe")),
        (json!({"defaultPolicy": "ignore"}), flag("--default-policy=ignore")),
        (json!({"nudge": false}), flag("--no-nudge")),
        (json!({"expandLocal": true}), flag("--expand-local")),
        (json!({"expandLocal": true}), may_patch("persistentvolumes")),
        (json!({"autoGrow": true}), flag("--auto-grow")),
        (json!({"assumeBackports": true}), flag("--assume-backports")),
        (json!({"hostRoot": {"enabled": true}}), flag("--host-root=/host")),
        (json!({"hostRoot": {"enabled": true}}), host_path("/")),
        (json!({"multipath": {"socket": true}}), host_path("/run")),
        (json!({"hostNetwork": true}), pod(json!({"hostNetwork": true}))),
        (json!({"listen": {"address": "::"}}), flag("--listen=[::]:9808")),
        (json!({"listen": {"port": 99}}), container(json!({"args": ["--listen=0.0.0.0:99"], "ports": [{"containerPort": 99}]}))),
        (json!({"monitoring": {"podMonitor": on}}), labelled("PodMonitor")),
        (json!({"monitoring": {"rules": on}}), labelled("PrometheusRule")),
        (json!({"monitoring": {"rules": {"enabled": true, "docsUrl": "https://docs.example"}}}), json!({"spec": {"groups": [{"rules": [runbook]}]}})),
        (json!({"monitoring": {"dashboard": on}}), labelled("ConfigMap")),
        (json!({"monitoring": {"dashboard": on}}), json!({"data": {"volgrow.json": TEXT}})),
        (json!({"log": {"format": "json"}}), flag("--log-format=json")),
        (json!({"log": {"level": "debug"}}), flag("--log-level=debug")),
        (json!({"extraArgs": ["--extra"]}), flag("--extra")),
        (json!({"resources": {"limits": {"cpu": "1"}}}), container(json!({"resources": {"limits": {"cpu": "1"}}}))),
        (json!({"priorityClassName": "p"}), pod(json!({"priorityClassName": "p"}))),
        (json!({"nodeSelector": labels}), pod(json!({"nodeSelector": labels}))),
        (json!({"affinity": affinity}), pod(json!({"affinity": affinity}))),
        (json!({"tolerations": [{"key": "k"}]}), pod(json!({"tolerations": [{"key": "k"}]}))),
        (json!({"updateStrategy": {"type": "OnDelete"}}), json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})),
        (json!({"seLinuxOptions": {"type": "t"}}), container(json!({"securityContext": {"seLinuxOptions": {"type": "t"}}}))),
        (json!({"podAnnotations": labels}), template(json!({"metadata": {"annotations": labels}}))),
        // A parent chart passes `global` down.
        (json!({"podLabels": labels, "global": labels}), template(json!({"metadata": {"labels": labels}}))),
    ];
    // Values, and an object that is there by default but not with them.
    #[rustfmt::skip]
    let removals = [
        (json!({"namespace": {"create": false}}), json!({"kind": "Namespace"})),
        (json!({"admissionPolicies": {"enabled": false}}), json!({"kind": "ValidatingAdmissionPolicy"})),
        (json!({"nudge": false}), may_patch("pods")),
        (json!({"policy": "observe"}), may_patch("pods")),
    ];

    let defaults = render(&json!({}));
    for (cases, by_default) in [(&additions[..], false), (&removals[..], true)] {
        for (values, object) in cases {
            let found = [has(&defaults, object), has(&render(values), object)];
            assert_eq!(found, [by_default, !by_default], "{values}: {object}");
        }
    }
}

#[test]
#[ignore = "needs the lab: scripts/test deploy"]
fn the_mutating_policy_follows_the_api_unless_a_value_says_otherwise() {
    let group = "admissionregistration.k8s.io";
    for (served, value, version) in [
        (None, "auto", None),
        (None, "true", Some("v1")),
        (Some("v1beta1"), "auto", Some("v1beta1")),
        (Some("v1beta1"), "true", Some("v1beta1")),
        (Some("v1"), "auto", Some("v1")),
        (Some("v1"), "false", None),
    ] {
        let served = served.unwrap_or("none");
        let objects = render_with(&[
            &format!("--api-versions={group}/{served}/MutatingAdmissionPolicy"),
            &format!("--set=keepRaisedSize={value}"),
        ]);
        for kind in ["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"] {
            let object = objects.iter().find(|it| it["kind"] == kind);
            assert_eq!(
                object.map(|it| it["apiVersion"].clone()),
                version.map(|it| json!(format!("{group}/{it}"))),
                "{kind}, {served}, {value}"
            );
        }
    }
}

/// A selector cannot be changed, so a new one would fail every `helm upgrade`.
#[test]
#[ignore = "needs the lab: scripts/test deploy"]
fn the_daemon_set_keeps_its_name_selector_and_port() {
    let objects = render(&json!({}));
    let set = objects.iter().find(|it| it["kind"] == "DaemonSet").unwrap();
    let labels =
        json!({"app.kubernetes.io/name": "volgrow", "app.kubernetes.io/instance": "volgrow"});
    assert_eq!(set["spec"]["selector"], json!({"matchLabels": labels}));
    let agent = json!({"name": "agent", "ports": [{"name": "http", "containerPort": 9808}]});
    let mut released = pod(json!({"serviceAccountName": "volgrow", "containers": [agent]}));
    released["metadata"] = json!({"namespace": "volgrow", "name": "volgrow"});
    assert_matches("the DaemonSet", set, &released);
}

#[test]
#[ignore = "needs the lab: scripts/test deploy"]
fn every_alert_keeps_its_name_and_severity() {
    let objects = render(&json!({"monitoring": {"rules": {"enabled": true}}}));
    for (alert, severity) in [
        ("VolgrowVolumeShort", "warning"),
        ("VolgrowVolumeWaiting", "warning"),
        ("VolgrowVolumeBlocked", "critical"),
        ("VolgrowFilesystemErrors", "critical"),
        ("VolgrowVolumeNearCeiling", "info"),
        ("VolgrowAutoLimitReached", "warning"),
        ("VolgrowAgentSilent", "warning"),
    ] {
        let rule = json!({"alert": alert, "labels": {"severity": severity}});
        let rules = json!({"kind": "PrometheusRule", "spec": {"groups": [{"rules": [rule]}]}});
        assert!(has(&objects, &rules), "{rule}");
    }
}
