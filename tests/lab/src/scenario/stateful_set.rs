//! A StatefulSet whose replicas write to their volumes. The real controller makes its pods and claims.

use std::sync::Arc;

use serde_json::{Value, json};

use super::namespace::Scope;
use super::{Claim, ClaimBuilder, Pod, PodBuilder, Source, bytes_of, quantity};

/// It is called `db`, and its claim template `data`. It goes with its namespace.
pub struct StatefulSet {
    scope: Arc<Scope>,
    /// What [`create`](Self::create) sends.
    pub manifest: Value,
    class: String,
    bytes: u64,
}

impl StatefulSet {
    pub(super) fn new(scope: Arc<Scope>, class: String, replicas: u32, bytes: u64) -> Self {
        let mut pod = PodBuilder::new(Arc::clone(&scope), json!({}), false).into_spec();
        pod["volumes"].as_array_mut().expect("volumes").remove(0);
        let (labels, size) = (json!({"app": "db"}), json!({"storage": quantity(bytes)}));
        let claim = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": size}});
        let manifest = json!({
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": {"namespace": scope.name, "name": "db"},
            "spec": {
                "replicas": replicas,
                "serviceName": "db",
                "podManagementPolicy": "Parallel",
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
                "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
            },
        });
        Self {
            scope,
            manifest,
            class,
            bytes,
        }
    }

    /// Makes the PV of a replica, at the first size. The claim exists once the replica does.
    pub fn provide(&self, ordinal: u32, source: impl Into<Source>) -> Claim {
        ClaimBuilder::new(Arc::clone(&self.scope), source.into(), self.bytes)
            .reserved_for(&format!("data-db-{ordinal}"), &self.class)
    }

    pub fn create(&self) {
        self.scope.api.create(&self.manifest);
    }

    pub fn path(&self) -> String {
        format!(
            "/apis/apps/v1/namespaces/{}/statefulsets/db",
            self.scope.name
        )
    }

    pub fn get(&self) -> Value {
        self.scope.api.get(&self.path())
    }

    pub fn template_size(&self) -> u64 {
        let template = &self.get()["spec"]["volumeClaimTemplates"][0];
        bytes_of(&template["spec"]["resources"]["requests"]["storage"]).expect("a size")
    }

    pub fn scale(&self, replicas: u32) {
        (self.scope.api).patch(&self.path(), &json!({"spec": {"replicas": replicas}}));
    }

    pub fn annotate(&self, key: &str, value: impl Into<Value>) {
        let annotations = json!({key: value.into()});
        (self.scope.api).patch(
            &self.path(),
            &json!({"metadata": {"annotations": annotations}}),
        );
    }

    pub fn annotate_class(&self, key: &str, value: &str) {
        let path = format!("/apis/storage.k8s.io/v1/storageclasses/{}", self.class);
        (self.scope.api).patch(&path, &json!({"metadata": {"annotations": {key: value}}}));
    }

    /// Waits until the controller has made this replica's pod.
    pub fn pod(&self, ordinal: u32) -> Pod {
        Pod::awaited(Arc::clone(&self.scope), format!("db-{ordinal}"))
    }
}
