//! What can act on pods and revisions while they have no owner, and sets that are not at rest.

use serde_json::{Value, json};
use volgrow_lab::wire::ApiFault;
use volgrow_lab::{ControlPlane, GIB, eventually};

use super::scene::Scene;
use crate::{expect, plane, request_of, run};

/// A controller that selects `app=db`, and has no pod of its own that could run.
fn rival(scene: &Scene, api_version: &str, kind: &str) -> Value {
    let labels = json!({"app": "db"});
    let mut pod =
        json!({"containers": [{"name": "a", "image": "none"}], "nodeSelector": {"absent": "node"}});
    let mut spec = json!({"selector": {"matchLabels": labels}, "replicas": 0});
    match kind {
        "ReplicationController" => spec["selector"] = labels.clone(),
        "Job" => {
            (spec["manualSelector"], spec["suspend"]) = (true.into(), true.into());
            pod["restartPolicy"] = "Never".into();
        }
        _ => {}
    }
    spec["template"] = json!({"metadata": {"labels": labels}, "spec": pod});
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": scene.ns.name(), "name": "rival"}, "spec": spec})
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn any_controller_that_could_adopt_what_is_orphaned_is_refused() {
    let scene = Scene::new("Retain");
    let uid = scene.set.get()["metadata"]["uid"].clone();
    for (api_version, kind, threatened) in [
        ("apps/v1", "DaemonSet", "pod"),
        ("apps/v1", "ReplicaSet", "pod"),
        ("v1", "ReplicationController", "pod"),
        ("batch/v1", "Job", "pod"),
        ("apps/v1", "StatefulSet", "revision"),
    ] {
        plane().create(&rival(&scene, api_version, kind));
        expect(
            &scene.resize(2, ""),
            4,
            &[&format!("The {kind} rival selects the {threatened} db-")],
        );
        plane().kubectl(&["-n", scene.ns.name(), "delete", kind, "rival"]);
    }
    assert_eq!(scene.set.get()["metadata"]["uid"], uid);

    // A Deployment's ReplicaSets select by a label of their own.
    plane().create(&rival(&scene, "apps/v1", "Deployment"));
    expect(&scene.resize(2, ""), 0, &[]);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_pod_that_another_controller_takes_meanwhile_is_no_success() {
    let scene = Scene::new("Retain");
    let binding = scene.refuse("CREATE", "!request.dryRun");
    expect(&scene.resize(2, ""), 1, &["to finish, run"]);
    let (pod, owner) = (scene.set.pod(0), scene.claims[0].get());
    let owner = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": true});
    plane().patch(
        &pod.path(),
        &json!({"metadata": {"ownerReferences": [owner]}}),
    );
    plane().delete(&binding);
    let resumed = eventually("the policy to go", || {
        Some(scene.resume()).filter(|it| !it.to_string().contains("not here"))
    });
    expect(&resumed, 1, &["has taken the pod db-0"]);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_policy_against_pods_without_an_owner_is_found_beforehand() {
    let scene = Scene::new("Retain");
    let (before, pod) = (scene.identity(), scene.set.pod(0));
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]});
    let is_ownerless = "object.metadata.?ownerReferences.orValue([]).size() == 0";
    let binding = plane().refuse(scene.ns.name(), rule, is_ownerless, &pod.path());
    expect(&scene.resize(2, ""), 4, &["without an owner", "not here"]);
    scene.assert_resized(1, &before);
    plane().delete(&binding);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn one_server_error_after_the_deletion_is_retried() {
    let scene = Scene::new("Retain");
    let (before, proxy) = (scene.identity(), plane().faulty_proxy("admin"));
    proxy.set(Some(ApiFault::ErrorAfterDeletion));
    expect(
        &scene.resize(
            2,
            &format!("--kubeconfig {}", proxy.host_kubeconfig().display()),
        ),
        0,
        &[],
    );
    assert!(format!("{:?}", proxy.passed()).contains("ErrorAfterDeletion"));
    scene.assert_resized(2, &before);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn an_old_pod_of_a_set_that_updates_on_delete_is_kept() {
    let mut scene = Scene::describe("Retain");
    scene.set.manifest["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    scene.set.create();
    scene.settle();
    let rollout = json!({"template": {"metadata": {"annotations": {"restarted": "now"}}}});
    plane().patch(&scene.set.path(), &json!({"spec": rollout}));
    let before = scene.identity();
    expect(&scene.resize(2, ""), 0, &[]);
    scene.assert_resized(2, &before);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_field_whose_feature_gate_has_been_turned_off_is_no_obstacle() {
    let plane = ControlPlane::start();
    let restart = |gate: &str| {
        plane.stop_api_server();
        plane
            .start_api_server_with(&[&format!("--feature-gates=MaxUnavailableStatefulSet={gate}")]);
    };
    restart("true");
    let ns = plane.namespace();
    let mut set = ns.stateful_set(0, GIB);
    set.manifest["spec"]["updateStrategy"] =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}});
    set.create();
    restart("false");
    assert_eq!(
        set.get()["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"],
        1
    );
    eventually("the controller", || {
        set.get()["status"]["observedGeneration"] == 1
    });
    let command = format!(
        "resize sts/db -n {} --to 2Gi --update-template --yes",
        ns.name()
    );
    expect(&plane.plugin(&command), 0, &["the template data has 2Gi"]);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_set_whose_first_pod_is_never_ready_gets_its_space() {
    let mut scene = Scene::describe("Retain");
    scene.set.manifest["spec"]["podManagementPolicy"] = "OrderedReady".into();
    scene.set.create();
    scene.claims[0].wait_until_bound();
    let pod = scene.set.pod(0);
    expect(&scene.resize(2, ""), 0, &["the template data has 2Gi"]);
    assert_eq!(request_of(&scene.claims[0]), 2 * GIB);
    assert_eq!(pod.get()["metadata"]["uid"], pod.uid());
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_claim_that_is_smaller_than_its_template_is_a_problem_with_its_command() {
    let mut scene = Scene::describe("Retain");
    scene.set.manifest["spec"]["template"]["spec"]["nodeName"] = "absent".into();
    scene.set.create();
    scene.settle();
    plane().kubectl(&[
        "-n",
        scene.ns.name(),
        "delete",
        "sts",
        "db",
        "--cascade=orphan",
    ]);
    scene.set.manifest["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] =
        "2Gi".into();
    scene.set.create();
    scene.settle();
    let command = format!("resize data-db-0 -n {} --to 2Gi", scene.ns.name());
    expect(
        &run(&scene.ns, "explain data-db-0"),
        0,
        &["SmallerThanTemplate", &command],
    );
    let planned = run(&scene.ns, "resize sts/db --to 2Gi --yes");
    assert!(
        planned.success() && !planned.stdout.contains("old size"),
        "{planned}"
    );
    assert!(
        !run(&scene.ns, "status -o json")
            .stdout
            .contains("SmallerThanTemplate")
    );
}
