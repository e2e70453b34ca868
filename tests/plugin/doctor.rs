//! `doctor`, on an installation of its own that is broken in one way after another.

use serde_json::json;
use volgrow_lab::NODE;

use crate::*;

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn each_fault_is_found_and_has_its_remedy() {
    let plane = &ControlPlane::start();
    let finds = |check: &str, outcome: &str, text: &str| {
        eventually(&format!("{check}: {outcome}, {text}"), || {
            let output = plane.plugin("doctor -o json");
            let items = output.json()["items"].as_array().unwrap().clone();
            let item = items.iter().find(|item| item["check"] == check).unwrap();
            assert_eq!(
                output.success(),
                items.iter().all(|item| item["outcome"] != "failed")
            );
            assert!(item["outcome"] != "failed" || item["remedy"].is_string());
            let is_it =
                item["outcome"] == outcome && item["message"].as_str().unwrap().contains(text);
            if is_it { Ok(()) } else { Err(output.stdout) }
        });
    };
    finds("agents", "failed", "not installed");

    plane.install_chart(&["--set=nodeSelector.absent=node"]);
    plane.add_node(NODE);
    let ns = plane.namespace();
    let claim = unused_claim(&ns);
    let pod = claim.pod().create();
    finds("agents", "failed", "No agent runs on node-1");

    let mut start = plane.command(volgrow_lab::volgrow_binary());
    let last_words = Output::from(
        start
            .args(["agent", "--node-name=a", "--kubelet-root=/"])
            .output()
            .unwrap(),
    )
    .stderr;
    let ended = json!({"name": "agent", "image": "none", "imageID": "", "ready": false, "restartCount": 1, "state": {"terminated": {"exitCode": 1, "message": last_words}}});
    let crashed = agent_pod(plane, NODE, json!({"containerStatuses": [ended]}));
    finds("agents", "failed", "no pods directory");
    finds("kubelet root", "failed", NODE);

    plane.delete(&format!("{crashed}?gracePeriodSeconds=0"));
    let agent = agent_pod(plane, NODE, ready());
    finds("nudge", "ok", "accepted");
    let healthy = plane.plugin("doctor");
    assert!(
        healthy.success() && healthy.stdout.matches("ok  ").count() == 9,
        "{healthy}"
    );
    assert_eq!(pod.annotation("volgrow.io/nudge"), None);

    plane.patch(
        &agent,
        &json!({"metadata": {"labels": {"app.kubernetes.io/version": "0.0.1"}}}),
    );
    finds("versions", "warning", "0.0.1");
    let limit = json!({"metadata": {"annotations": {"volgrow.io/auto-limit": "9Gi"}}});
    plane.patch(&claim.class_path(), &limit);
    finds("settings", "warning", "autoGrow=true");
    plane.patch(&format!("/api/v1/namespaces/{}", ns.name()), &limit);
    finds(
        "settings",
        "warning",
        "The Namespace's volgrow.io/auto-limit is not read",
    );
    plane.kubectl(&["patch", "validatingadmissionpolicy", "volgrow-pods", "--type=json", "-p", r#"[{"op": "add", "path": "/spec/validations/-", "value": {"expression": "false", "message": "pods are frozen"}}]"#]);
    finds("nudge", "failed", "pods are frozen");
    plane.kubectl(&["delete", "validatingadmissionpolicybinding", "volgrow-pods"]);
    finds("admission", "failed", "writes to pods");
    plane.kubectl(&[
        "create",
        "clusterrolebinding",
        "all",
        "--clusterrole=cluster-admin",
        "--serviceaccount=volgrow:volgrow",
    ]);
    finds("RBAC", "warning", "get secrets");
    plane.kubectl(&["delete", "clusterrolebinding", "all", "volgrow"]);
    finds("RBAC", "failed", "list nodes");
    plane.kubectl(&["-n", "volgrow", "patch", "daemonset", "volgrow", "--type=json", "-p", r#"[{"op": "remove", "path": "/spec/template/spec/containers/0/securityContext/privileged"}]"#]);
    finds("capabilities", "failed", "not privileged");
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn it_names_what_keeps_the_agents_from_coming_up() {
    let plane = &ControlPlane::start();
    let finds = |status, texts: &[&str]| {
        let output = eventually(texts[0], || {
            let output = plane.plugin("doctor -o json");
            if output.stdout.contains(texts[0]) {
                Ok(output)
            } else {
                Err(output.stdout)
            }
        });
        expect(&output, status, texts);
    };
    plane.add_node(NODE);
    plane.install_chart(&["--set=priorityClassQuota=false"]);
    finds(1, &["insufficient quota", "priorityClassQuota=true"]);

    plane.install_chart(&["--set=listen.ipv6=false"]);
    let pod = eventually("the agent's pod", || {
        plane.list("/api/v1/namespaces/volgrow/pods").pop()
    });
    let name = &pod["metadata"]["name"];
    let path = format!("/api/v1/namespaces/volgrow/pods/{}", name.as_str().unwrap());
    let binding = json!({"metadata": {"name": name}, "target": {"name": NODE}});
    plane
        .request("POST", &format!("{path}/binding"), &binding)
        .unwrap();
    plane.patch(
        &format!("{path}/status"),
        &json!({"status": {"podIP": "fd00::7"}}),
    );
    finds(1, &["listens on IPv4 alone", "listen.ipv6=true"]);

    plane.patch(&format!("{path}/status"), &json!({"status": ready()}));
    let labels = json!({"eks.amazonaws.com/compute-type": "fargate"});
    plane.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "sandbox", "labels": labels}}));
    let ns = plane.namespace();
    let claim = unused_claim(&ns);
    let _pod = claim
        .pod()
        .edit(|pod| pod["spec"]["nodeName"] = "sandbox".into())
        .create();
    finds(0, &["No privileged pod can run on sandbox"]);
}
