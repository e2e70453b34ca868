//! The chart and the plain manifest, each on a control plane of its own.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use volgrow_lab::{ControlPlane, NODE, eventually};

const DAEMON_SET: &str = "/apis/apps/v1/namespaces/volgrow/daemonsets/volgrow";

/// Every `VERB RESOURCE` that the API server says a token may do in the agent's namespace.
fn rights(api: &ControlPlane, token: &str) -> BTreeSet<String> {
    let path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
    let review = api
        .request_as(
            token,
            "POST",
            path,
            &json!({"spec": {"namespace": "volgrow"}}),
        )
        .unwrap();
    let mut rights = BTreeSet::new();
    for rule in review["status"]["resourceRules"].as_array().unwrap() {
        for resource in words(&rule["resources"]) {
            rights.extend(
                words(&rule["verbs"])
                    .iter()
                    .map(|verb| format!("{verb} {resource}")),
            );
        }
    }
    rights
}

fn words(list: &Value) -> Vec<String> {
    serde_json::from_value(list.clone()).unwrap()
}

#[test]
#[ignore = "needs the lab: scripts/test deploy"]
fn rbac_shrinks_with_the_features() {
    let api = ControlPlane::start();
    api.install_chart(&[]);
    let token = api.kubectl(&["-n", "volgrow", "create", "token", "volgrow"]);
    let of_anyone = rights(&api, &api.kubectl(&["create", "token", "default"]));
    let read = [
        "nodes",
        "pods",
        "persistentvolumeclaims",
        "persistentvolumes",
        "storageclasses",
    ];
    let read = read
        .iter()
        .flat_map(|resource| [format!("list {resource}"), format!("watch {resource}")]);
    let always: BTreeSet<_> = read
        .chain([
            "patch persistentvolumeclaims".into(),
            "create events".into(),
        ])
        .collect();

    for (values, more) in [
        ("policy=grow", &["patch pods"][..]),
        ("nudge=false", &[]),
        (
            "expandLocal=true",
            &["patch pods", "patch persistentvolumes"],
        ),
        ("expandLocal=true,policy=observe", &[]),
    ] {
        api.install_chart(&["--set", values]);
        let expected = &always | &more.iter().map(|&right| right.into()).collect();
        eventually(&format!("{expected:?} for {values}"), || {
            let found = &rights(&api, &token) - &of_anyone;
            if found == expected {
                Ok(())
            } else {
                Err(found)
            }
        });
    }
}

#[test]
#[ignore = "needs the lab: scripts/test deploy"]
fn the_plain_manifest_installs_where_baseline_security_is_the_default() {
    let api = ControlPlane::start();
    api.add_node(NODE);

    let applied = api.try_kubectl(&[
        "apply",
        "-f",
        concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/volgrow.yaml"),
    ]);

    assert!(applied.success() && applied.stderr.is_empty(), "{applied}");
    let pod = eventually("the agent's pod", || {
        api.list("/api/v1/namespaces/volgrow/pods").pop()
    });
    let mut spec = pod["spec"].clone();
    assert_eq!(
        spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"],
        true
    );
    assert_eq!(
        [&spec["hostNetwork"], &spec["hostPID"], &spec["hostIPC"]],
        [&Value::Null; 3]
    );

    // The same pod is refused elsewhere, so the default is really enforced.
    spec["serviceAccountName"] = "default".into();
    let copy = json!({"metadata": {"name": "copy"}, "spec": spec});
    let refusal = api
        .request("POST", "/api/v1/namespaces/default/pods", &copy)
        .unwrap_err();
    assert!(
        refusal.message.contains("violates PodSecurity \"baseline"),
        "{refusal:?}"
    );
}

#[test]
#[ignore = "needs the lab: scripts/test deploy"]
fn values_reach_the_pod() {
    let api = ControlPlane::start();
    let digest = format!("sha256:{}", "0".repeat(64));
    api.install_chart(&[
        &format!("--set=image.repository=registry.example/volgrow,image.digest={digest}"),
        "--set=imagePullSecrets[0].name=pull,seLinuxOptions.type=spc_t,hostNetwork=true",
        "--set=kubeletRoot=/var/lib/k0s/kubelet/,listen.address=::,multipath.socket=true,nudge=false",
        "--set=reportUsage=false",
    ]);

    let pod = &api.get(DAEMON_SET)["spec"]["template"]["spec"];
    let agent = &pod["containers"][0];
    assert_eq!(agent["image"], format!("registry.example/volgrow@{digest}"));
    assert_eq!(agent["securityContext"]["seLinuxOptions"]["type"], "spc_t");
    assert_eq!(pod["imagePullSecrets"][0]["name"], "pull");
    assert_eq!(pod["hostNetwork"], true);
    for flag in [
        "--kubelet-root=/var/lib/k0s/kubelet",
        "--listen=[::]:9808",
        "--host-root=/host",
        "--no-nudge",
        "--no-usage-reports",
    ] {
        assert!(
            words(&agent["args"]).contains(&flag.into()),
            "{flag} in {}",
            agent["args"]
        );
    }
    let mounts = agent["volumeMounts"].as_array().unwrap();
    let paths: Vec<_> = mounts.iter().map(|mount| &mount["mountPath"]).collect();
    assert_eq!(paths, ["/var/lib/k0s/kubelet", "/dev", "/sys", "/host/run"]);
}
