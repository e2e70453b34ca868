//! The chart under the rules of particular distributions, recreated on a plain API server.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use volgrow_lab::{ControlPlane, NODE, eventually};

/// Once the DaemonSet's controller has made all that it wants to.
fn nodes_with_agents(api: &ControlPlane) -> BTreeSet<String> {
    eventually("the agents' pods", || {
        let set = api.get("/apis/apps/v1/namespaces/volgrow/daemonsets/volgrow");
        let (status, pods) = (&set["status"], api.list("/api/v1/namespaces/volgrow/pods"));
        let node = |pod: &Value| {
            let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
            required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
                .as_str()
                .unwrap()
                .into()
        };
        let is_done = status["observedGeneration"] == set["metadata"]["generation"]
            && status["desiredNumberScheduled"] == pods.len();
        is_done.then(|| pods.iter().map(node).collect())
    })
}

#[test]
#[ignore = "needs the lab: scripts/test deploy"]
fn no_agent_is_sent_to_fargate_or_a_virtual_node_whatever_the_affinity() {
    let api = ControlPlane::start();
    for (node, labels) in [
        ("plain", json!({})),
        (
            "auto",
            json!({"eks.amazonaws.com/compute-type": "auto", "disks": "yes"}),
        ),
        (
            "fargate",
            json!({"eks.amazonaws.com/compute-type": "fargate", "disks": "yes"}),
        ),
        (
            "virtual",
            json!({"type": "virtual-kubelet", "disks": "yes"}),
        ),
    ] {
        api.add_node(node);
        api.patch(
            &format!("/api/v1/nodes/{node}"),
            &json!({"metadata": {"labels": labels}}),
        );
    }
    api.install_chart(&[]);
    assert_eq!(Vec::from_iter(nodes_with_agents(&api)), ["auto", "plain"]);

    let terms = json!([{"matchExpressions": [{"key": "disks", "operator": "Exists"}]}, {}]);
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    api.install_chart(&[&format!("--set-json=affinity={affinity}")]);
    assert_eq!(Vec::from_iter(nodes_with_agents(&api)), ["auto"]);
}

#[test]
#[ignore = "needs the lab: scripts/test deploy"]
fn on_openshift_only_the_agents_pod_is_privileged_and_no_nudge_changes_an_scc() {
    let api = ControlPlane::start();
    api.add_node(NODE);
    api.install_chart(&["--set=openShift=true,admissionPolicies.enabled=false"]);
    let (token, ns) = (api.agent_token(NODE), api.namespace());
    let may_use_privileged = |namespace: &str| {
        let right = json!({"namespace": namespace, "verb": "use", "group": "security.openshift.io", "resource": "securitycontextconstraints", "name": "privileged"});
        let (path, review) = (
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            json!({"spec": {"resourceAttributes": right}}),
        );
        api.request_as(&token, "POST", path, &review).unwrap()["status"]["allowed"] == true
    };
    eventually("the role", || may_use_privileged("volgrow"));
    assert!(!may_use_privileged(ns.name()));

    // SCC admission writes the annotation anew on an update.
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]});
    let patch = json!([{"op": "add", "path": "/metadata/annotations/openshift.io~1scc", "value": "restricted-v2"}]);
    api.mutate(ns.name(), rule, &patch);
    let [same, other] = ["restricted-v2", "anyuid"].map(|scc| {
        let pod = ns.pod(json!({"emptyDir": {}}));
        pod.edit(|pod| pod["metadata"]["annotations"]["openshift.io/scc"] = scc.into())
            .create()
    });
    let nudge = json!({"metadata": {"annotations": {"volgrow.io/nudge": "1"}}});
    let send = |path: String| {
        api.request_as(&token, "PATCH", &path, &nudge)
            .map_err(|it| it.message)
    };
    eventually("the webhook and the policy", || {
        match send(other.path() + "?dryRun=All") {
            Err(message) if message.contains("no annotation but volgrow.io/nudge") => Ok(()),
            other => Err(other),
        }
    });
    assert!(send(other.path()).is_err());
    assert_eq!(other.annotation("openshift.io/scc").unwrap(), "anyuid");
    assert!(send(same.path()).is_ok());
}
