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
        new[0]
            .0
            .claim
            .wait_for_event("RequestRaised")
            .ends_with("Set spec.storage.size of the CloudNativePG Cluster pg to 20Gi too.")
    );
    assert_eq!(
        drift(plane(), &ns, &new[0].0.claim)["field"],
        "spec.storage.size"
    );
}

/// Creates an operator's resource, named `db`, and returns its path.
fn custom_resource(ns: &Namespace, group: &str, kind: &str, spec: Value) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    plane().create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": kind}, "versions": [{
            "name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        }]},
    }));
    let object = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": "db"}, "spec": spec});
    let path = format!("/apis/{group}/v1/namespaces/{}/{plural}", ns.name());
    eventually("the kind", || plane().request("POST", &path, &object));
    format!("{path}/db")
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn for_an_operator_that_objects_the_command_from_explain_sets_its_size() {
    let (node, ns) = (served_node(), plane().namespace());
    let claim = |size| json!({"resources": {"requests": {"storage": size}}});
    let percona = |size| json!({"volumeSpec": {"persistentVolumeClaim": claim(size)}});
    let crunchy = |size| {
        json!({"instances": [
            {"name": "a", "dataVolumeClaimSpec": claim("1Gi")}, {"name": "b", "dataVolumeClaimSpec": claim(size)},
        ]})
    };
    let strimzi =
        |size| json!({"storage": {"volumes": [{"id": 7, "size": size}, {"id": 0, "size": "1Gi"}]}});
    let cases = [
        (
            (
                "pxc.percona.com",
                "PerconaXtraDBCluster",
                "datadir-db-pxc-0",
            ),
            json!({"app.kubernetes.io/managed-by": "percona-xtradb-cluster-operator", "app.kubernetes.io/component": "pxc", "app.kubernetes.io/instance": "db"}),
            [
                json!({"pxc": percona("1Gi")}),
                json!({"enableVolumeExpansion": true, "pxc": percona("2Gi")}),
            ],
        ),
        (
            (
                "postgres-operator.crunchydata.com",
                "PostgresCluster",
                "db-b-pgdata",
            ),
            json!({"postgres-operator.crunchydata.com/cluster": "db", "postgres-operator.crunchydata.com/role": "pgdata", "postgres-operator.crunchydata.com/instance-set": "b"}),
            ["1Gi", "2Gi"].map(crunchy),
        ),
        (
            ("kafka.strimzi.io", "KafkaNodePool", "data-7-kafka-db-0"),
            json!({"strimzi.io/cluster": "kafka", "strimzi.io/pool-name": "db"}),
            ["1Gi", "2Gi"].map(strimzi),
        ),
    ];
    for ((group, kind, name), labels, [before, after]) in cases {
        let path = custom_resource(&ns, group, kind, before);
        let claim = growing(&ns).edit_claim(|it| {
            it["metadata"]["name"] = name.into();
            it["metadata"]["labels"] = labels;
        });
        let volume = mount(&node, claim.create());
        node.fill(&volume);
        let _agent = node.agent(&["--auto-grow"]);
        assert!(
            volume
                .claim
                .wait_for_event("OwnerMustResize")
                .contains(&format!("{kind} db"))
        );

        let explained = run(&ns, format!("explain {name}"));

        let command = explained
            .stdout
            .lines()
            .find(|it| it.contains("--type=json"));
        let command = command.unwrap_or_else(|| panic!("{explained}"));
        eventually("kubectl to know the kind", || {
            let output = plane().shell(command);
            output.success().then_some(()).ok_or(output.to_string())
        });
        assert_eq!(plane().get(&path)["spec"], after);
        assert_eq!(request_of(&volume.claim), GIB);
    }
}
