//! Objects that the API server accepts, and that a strict client cannot parse.

use crate::*;

/// Valid to the API server, and past the end of `jiff::Timestamp`.
const END_OF_TIME: &str = "9999-12-31T23:59:59Z";

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn odd_times_in_any_kind_of_object_stop_no_command() {
    // Every command lists every class.
    let plane: &ControlPlane = Box::leak(Box::new(ControlPlane::start()));
    plane.install_chart(&["--set=nodeSelector.absent=node"]);
    let (node, ns) = (BareNode::new(plane), plane.namespace());
    let claim = unused_claim(&ns);
    let pod = node.pod(&claim);
    let agent = agent_pod(plane, &node.name, ready());
    let template = json!({
        "metadata": {"labels": {"app": "db"}, "creationTimestamp": END_OF_TIME},
        "spec": {"containers": [{"name": "c", "image": "none"}]},
    });
    plane.create(&json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"namespace": ns.name(), "name": "db"},
        "spec": {"replicas": 0, "selector": {"matchLabels": {"app": "db"}}, "template": template},
    }));
    plane.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": ns.name(), "name": "odd"},
        "involvedObject": {"namespace": ns.name(), "uid": claim.get()["metadata"]["uid"]},
        "reason": "Odd", "message": "odd", "lastTimestamp": END_OF_TIME,
    }));
    for (path, version) in [
        (pod.path(), "v1"),
        (agent, "v1"),
        (claim.path(), "v1"),
        (claim.volume_path(), "v1"),
        (claim.class_path(), "storage.k8s.io/v1"),
        (
            "/apis/apps/v1/namespaces/volgrow/daemonsets/volgrow".into(),
            "apps/v1",
        ),
    ] {
        let entry = json!({
            "manager": "odd", "operation": "Update", "apiVersion": version, "time": END_OF_TIME,
            "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:labels": {"f:x": {}}}},
        });
        let object = plane.patch(&path, &json!({"metadata": {"managedFields": [entry]}}));
        assert!(object.to_string().contains(END_OF_TIME), "{object}");
    }
    let condition = json!({"type": "Odd", "status": "True", "lastTransitionTime": END_OF_TIME});
    plane.patch(
        &format!("{}/status", claim.path()),
        &json!({"status": {"conditions": [condition]}}),
    );
    claim.annotate("volgrow.io/state", "Ok");

    let (name, node) = (claim.name(), &node.name);
    for (command, status, text) in [
        ("status -A".into(), 0, format!("{name} {node} 1Gi 1Gi")),
        ("status sts/db".into(), 0, "no claim matches".into()),
        (format!("explain {name}"), 0, pod.name().into()),
        (
            format!("resize {name} --to 2Gi --yes"),
            0,
            "requested 2Gi".into(),
        ),
        (format!("wait {name} --timeout 1s"), 1, "timed out".into()),
        ("doctor".into(), 0, "Ready on each node".into()),
        ("cleanup --dry-run".into(), 0, format!("pvc/{name}")),
    ] {
        let output = plane.plugin(&format!("{command} -n {}", ns.name()));
        expect(&output, status, &[&text]);
        for complaint in ["cannot be read", "retrying"] {
            assert!(!output.stderr.contains(complaint), "{output}");
        }
    }
}
