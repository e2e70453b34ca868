//! A replacement of a StatefulSet that release 0.2.0 began, and left just before the deletion.

use serde_json::{Value, json};
use volgrow_lab::{GIB, Namespace, bytes_of, eventually};

use crate::{expect, plane, run};

const FILE: &str = include_str!("../../fixtures/0.2.0-resume.json");
const RETENTION: &str = include_str!("../../fixtures/0.2.0-retention-policy.json");
const ANNOTATION: &str = "volgrow.io/retention-policy";
const POLICY: &str = "persistentVolumeClaimRetentionPolicy";
const CLAIMS: [&str; 2] = ["data-db-0", "data-db-1"];

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Makes the set as the release left it, but for its claims' requests.
fn create_interrupted(ns: &Namespace, saved: &Value) {
    let mut spec = saved["statefulSet"]["spec"].clone();
    let class = &spec["volumeClaimTemplates"][0]["spec"]["storageClassName"];
    plane().create(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": class},
        "provisioner": "absent.example", "allowVolumeExpansion": true,
    }));
    for claim in CLAIMS {
        let name = format!("{}-{claim}", ns.name());
        plane().create(&json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {
                "storageClassName": class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
                "claimRef": {"namespace": ns.name(), "name": claim},
                "csi": {"driver": "absent.example", "volumeHandle": name},
            },
        }));
    }
    spec[POLICY] = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
    plane().create(&json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "spec": spec,
        "metadata": {"namespace": ns.name(), "name": "db", "annotations": {ANNOTATION: RETENTION}},
    }));
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn the_plugin_finishes_what_an_earlier_release_began() {
    let ns = plane().namespace();
    let original: Value = serde_json::from_str(FILE).unwrap();
    let namespace = text(&original["statefulSet"]["metadata"]["namespace"]);
    let mut file = FILE.replace(namespace, ns.name());
    let saved: Value = serde_json::from_str(&file).unwrap();
    create_interrupted(&ns, &saved);
    let set = format!("/apis/apps/v1/namespaces/{}/statefulsets/db", ns.name());
    let pods = || {
        let pods = plane().list(&format!("/api/v1/namespaces/{}/pods", ns.name()));
        Vec::from_iter(pods.iter().map(|pod| pod["metadata"]["uid"].clone()))
    };
    let claims = CLAIMS.map(|it| {
        format!(
            "/api/v1/namespaces/{}/persistentvolumeclaims/{it}",
            ns.name()
        )
    });
    for (claim, old) in claims.iter().zip(saved["claimUids"].as_array().unwrap()) {
        let bound = eventually("the claim to be bound", || {
            (plane().try_get(claim).ok()).filter(|it| it["status"]["phase"] == "Bound")
        });
        file = file.replace(text(old), text(&bound["metadata"]["uid"]));
        plane().patch(
            claim,
            &json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}),
        );
    }
    eventually("the replicas", || {
        plane().get(&set)["status"]["replicas"] == 2
    });
    let (uid, replicas) = (plane().get(&set)["metadata"]["uid"].take(), pods());
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("db.json");
    let old_uid = text(&saved["statefulSet"]["metadata"]["uid"]);
    std::fs::write(&path, file.replace(old_uid, text(&uid))).unwrap();

    let afresh = run(&ns, "resize sts/db --to 2Gi --update-template --dry-run");
    expect(&afresh, 4, &["interrupted", RETENTION]);
    let resumed = plane().plugin(&format!("resize --resume {}", path.display()));

    expect(&resumed, 0, &[]);
    let (new, mut spec) = (plane().get(&set), saved["statefulSet"]["spec"].clone());
    spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = "2Gi".into();
    volgrow_lab::pattern::assert_matches("the new set", &new["spec"], &spec);
    assert_ne!(new["metadata"]["uid"], uid);
    assert!(new["metadata"]["annotations"][ANNOTATION].is_null());
    assert_eq!(pods(), replicas);
    for claim in &claims {
        let claim = eventually("the new set to own the claim", || {
            Some(plane().get(claim))
                .filter(|it| it["metadata"]["ownerReferences"][0]["uid"] == new["metadata"]["uid"])
        });
        assert_eq!(
            bytes_of(&claim["spec"]["resources"]["requests"]["storage"]),
            Some(2 * GIB)
        );
    }
    assert!(!path.exists());
}
