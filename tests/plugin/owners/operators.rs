//! Claims with operators' labels, and new replicas.

use super::*;

fn labelled(ns: &Namespace, bytes: u64, labels: &Value) -> Claim {
    let claim =
        (ns.claim(driverless_csi(), bytes)).class_annotation("volgrow.io/auto-limit", "99Gi");
    claim
        .edit_claim(|it| it["metadata"]["labels"] = labels.clone())
        .create()
}

/// An object's age is known to the second.
fn wait_until_older(claim: &Claim) {
    let created: jiff::Timestamp = claim.get()["metadata"]["creationTimestamp"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    eventually("the next second", || {
        jiff::Timestamp::now().as_second() > created.as_second()
    });
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_new_replica_steps_to_its_smallest_older_sibling() {
    let (node, ns) = (served_node(), plane().namespace());
    let role = |role| json!({"cnpg.io/cluster": "pg", "cnpg.io/pvcRole": role});
    let older = [(20, "PG_DATA"), (30, "PG_DATA"), (5, "PG_WAL")]
        .map(|(gib, it)| labelled(&ns, gib * GIB, &role(it)));
    let set = crate::stateful_set::set_on(&node, &ns, 1);
    set.annotate_class("volgrow.io/auto-limit", "99Gi");
    let first = node.replica(&set, 0, GIB);
    first.claim.request(9 * GIB);
    let _agent = node.agent(&["--auto-grow"]);
    first.grant(9 * GIB);
    older
        .iter()
        .chain([&first.claim])
        .for_each(wait_until_older);
    set.scale(2);

    let new = [
        (mount(&node, labelled(&ns, GIB, &role("PG_DATA"))), 20),
        (node.replica(&set, 1, GIB), 9),
    ];

    for (volume, gib) in &new {
        volume.claim.wait_for_state("Ok");
        assert_eq!(request_of(&volume.claim), GIB);
        node.fill(volume);
        eventually("the request", || request_of(&volume.claim) > GIB);
        assert_eq!(request_of(&volume.claim), gib * GIB);
    }
    assert!(
        event(&new[0].0.claim, "RequestRaised")
            .ends_with("Set spec.storage.size of the CloudNativePG Cluster pg to 20Gi too.")
    );
    assert_eq!(
        drift(plane(), &ns, &new[0].0.claim)["field"],
        "spec.storage.size"
    );
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn for_an_operator_that_objects_the_command_from_explain_sets_its_size() {
    let (node, ns) = (served_node(), plane().namespace());
    let (group, resource) = ("pxc.percona.com", "perconaxtradbclusters");
    plane().create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{resource}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"plural": resource, "kind": "PerconaXtraDBCluster"}, "versions": [{
            "name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        }]},
    }));
    let spec = |size| json!({"volumeSpec": {"persistentVolumeClaim": {"resources": {"requests": {"storage": size}}}}});
    let cluster = json!({"apiVersion": format!("{group}/v1"), "kind": "PerconaXtraDBCluster", "metadata": {"name": "db"}, "spec": {"pxc": spec("1Gi")}});
    let path = format!("/apis/{group}/v1/namespaces/{}/{resource}", ns.name());
    eventually("the kind", || plane().request("POST", &path, &cluster));
    let labels = json!({
        "app.kubernetes.io/managed-by": "percona-xtradb-cluster-operator",
        "app.kubernetes.io/component": "pxc", "app.kubernetes.io/instance": "db",
    });
    let volume = mount(&node, labelled(&ns, GIB, &labels));
    node.fill(&volume);
    let _agent = node.agent(&["--auto-grow"]);
    assert!(event(&volume.claim, "OwnerMustResize").contains("PerconaXtraDBCluster db"));

    let explained = run(&ns, format!("explain {}", volume.claim.name()));

    let command = explained
        .stdout
        .lines()
        .find(|it| it.contains("--type=json"))
        .unwrap_or_else(|| panic!("{explained}"));
    let words = Vec::from_iter(
        command
            .split_whitespace()
            .skip(1)
            .map(|it| it.trim_matches('\'')),
    );
    eventually("kubectl to know the kind", || {
        plane().try_kubectl(&words).success()
    });
    assert_eq!(
        plane().get(&format!("{path}/db"))["spec"],
        json!({"enableVolumeExpansion": true, "pxc": spec("2Gi")})
    );
    assert_eq!(request_of(&volume.claim), GIB);
}
