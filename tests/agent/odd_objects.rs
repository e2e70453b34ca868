//! Objects that the API server accepts, and that a strict client cannot parse.

use serde_json::{Value, json};
use volgrow_lab::{AgentProcess, BareNode, GIB, MIB, Mode, Namespace, eventually};

use crate::{own_plane, plane};

/// Valid to the API server, and past the end of `jiff::Timestamp`.
const END_OF_TIME: &str = "9999-12-31T23:59:59Z";
const SECRET: &str = "correct-horse";

fn managed_fields(time: &str, label: &str) -> Value {
    json!([{
        "manager": "odd", "operation": "Update", "apiVersion": "v1", "time": time,
        "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:labels": {format!("f:{label}"): {}}}},
    }])
}

/// A pod without volumes, with a secret in its environment.
fn bystander(ns: &Namespace, node: &BareNode, managed_fields: Value) -> Value {
    let container =
        json!({"name": "c", "image": "none", "env": [{"name": "PASSWORD", "value": SECRET}]});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": ns.name(), "generateName": "odd-", "managedFields": managed_fields},
        "spec": {"nodeName": node.name, "containers": [container]},
    })
}

#[track_caller]
fn assert_undisturbed(agent: &AgentProcess) {
    let log = json!(agent.records()).to_string();
    assert!(!log.contains(SECRET) && !log.contains("a watch broke"));
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn odd_times_in_any_kind_of_object_stop_nothing() {
    // Every agent watches every class.
    let plane = own_plane(&["--set=nodeSelector.absent=node"]);
    let (node, ns) = (BareNode::new(plane), plane.namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let claim = &volume.claim;
    let add_bystander = || {
        let pod = plane.create(&bystander(&ns, &node, managed_fields(END_OF_TIME, "x")));
        assert!(pod.to_string().contains(END_OF_TIME), "{pod}");
    };
    add_bystander();
    for (path, version) in [
        (volume.pod.path(), "v1"),
        (claim.path(), "v1"),
        (claim.volume_path(), "v1"),
        (claim.class_path(), "storage.k8s.io/v1"),
        (format!("/api/v1/nodes/{}", node.name), "v1"),
    ] {
        let mut entries = managed_fields(END_OF_TIME, "x");
        entries[0]["apiVersion"] = version.into();
        let object = plane.patch(&path, &json!({"metadata": {"managedFields": entries}}));
        assert!(object.to_string().contains(END_OF_TIME), "{object}");
    }
    let condition = json!({"type": "Odd", "status": "True", "lastTransitionTime": END_OF_TIME});
    plane.patch(
        &format!("{}/status", claim.path()),
        &json!({"status": {"conditions": [condition]}}),
    );

    let agent = node.agent(&["--log-level=trace"]);
    claim.wait_for_state("Ok");
    // The first came in a list; this one comes in a watch.
    add_bystander();
    volume.image.resize(GIB);
    claim.expand(GIB, Mode::Recovery);

    eventually("the nudge to be answered", || {
        (agent.records().iter()).any(|record| record["message"] == "nudged kubelet")
    });
    assert!(node.filesystem_size(&volume) > 900 * MIB);
    assert_undisturbed(&agent);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_pod_that_is_not_utf8_stops_nothing() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let pod = bystander(&ns, &node, managed_fields("2020-01-01T00:00:00Z", "~")).to_string();
    let bytes = pod.bytes().map(|b| if b == b'~' { 0xff } else { b });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes.collect::<Vec<_>>()).unwrap();
    let (pods, file) = (
        format!("/api/v1/namespaces/{}/pods", ns.name()),
        file.path().to_str().unwrap(),
    );
    let add_bystander = || {
        let pod = plane().kubectl(&["create", "--raw", &pods, "-f", file]);
        assert!(pod.contains("f:\u{fffd}"), "{pod}");
    };
    add_bystander();

    let agent = node.agent(&["--log-level=trace"]);
    volume.claim.wait_for_state("Ok");
    add_bystander();
    node.volume(&ns, 320 * MIB).claim.wait_for_state("Ok");

    assert_undisturbed(&agent);
}
