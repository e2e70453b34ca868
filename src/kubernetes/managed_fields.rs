//! Who last wrote which part of an object, as the API server records it.

use kube::api::Patch;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

/// The names under which the agent and the plugin write.
pub(crate) const AGENT_MANAGER: &str = "volgrow";
pub(crate) const PLUGIN_MANAGER: &str = "kubectl-volgrow";

/// An entry of `metadata.managedFields`, with the fields that bear on a PVC's size.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct FieldManager {
    pub manager: String,
    operation: String,
    #[serde(rename = "fieldsV1")]
    fields: Option<Root>,
}

#[derive(Clone, Debug, Deserialize)]
struct Root {
    #[serde(rename = "f:metadata")]
    metadata: Option<Metadata>,
    #[serde(rename = "f:spec")]
    spec: Option<Spec>,
}

#[derive(Clone, Debug, Deserialize)]
struct Metadata {
    #[serde(rename = "f:labels")]
    labels: Option<Keys>,
    #[serde(rename = "f:annotations")]
    annotations: Option<Keys>,
}

#[derive(Clone, Debug, Deserialize)]
struct Keys {
    #[serde(rename = "f:kustomize.toolkit.fluxcd.io/ssa")]
    flux_apply_policy: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
struct Spec {
    #[serde(rename = "f:accessModes")]
    access_modes: Option<IgnoredAny>,
    #[serde(rename = "f:resources")]
    resources: Option<Resources>,
}

#[derive(Clone, Debug, Deserialize)]
struct Resources {
    #[serde(rename = "f:requests")]
    requests: Option<Requests>,
}

#[derive(Clone, Debug, Deserialize)]
struct Requests {
    #[serde(rename = "f:storage")]
    storage: Option<IgnoredAny>,
}

impl FieldManager {
    pub(crate) fn is_volgrow(&self) -> bool {
        [AGENT_MANAGER, PLUGIN_MANAGER].contains(&self.manager.as_str())
    }

    pub(crate) fn applies_server_side(&self) -> bool {
        self.operation == "Apply"
    }

    /// Whether it has written a PVC whole. Access modes cannot change, so nobody writes them alone.
    pub(crate) fn has_created(&self) -> bool {
        self.spec().is_some_and(|spec| spec.access_modes.is_some())
    }

    pub(crate) fn owns_request(&self) -> bool {
        let storage = || self.spec()?.resources.as_ref()?.requests.as_ref()?.storage;
        storage().is_some()
    }

    /// Whether it wrote the label or annotation `kustomize.toolkit.fluxcd.io/ssa`.
    pub(crate) fn owns_flux_apply_policy(&self) -> bool {
        let metadata = self.fields.iter().flat_map(|it| &it.metadata);
        let mut keys = metadata.flat_map(|it| it.labels.iter().chain(&it.annotations));
        keys.any(|it| it.flux_apply_policy.is_some())
    }

    fn spec(&self) -> Option<&Spec> {
        self.fields.as_ref()?.spec.as_ref()
    }
}

/// The positions of volgrow's own entries.
pub(crate) fn own_entries(managers: &[FieldManager]) -> Vec<usize> {
    let own = managers
        .iter()
        .enumerate()
        .filter(|(_, it)| it.is_volgrow());
    own.map(|(position, _)| position).collect()
}

/// A JSON patch that removes these entries from this version of an object. The fields keep their
/// values, and whoever applies another then meets no conflict.
pub(crate) fn release(entries: &[usize], resource_version: &str) -> Value {
    let condition =
        json!({"op": "replace", "path": "/metadata/resourceVersion", "value": resource_version});
    let remove = |it| json!({"op": "remove", "path": format!("/metadata/managedFields/{it}")});
    [condition]
        .into_iter()
        .chain(entries.iter().rev().map(remove))
        .collect()
}

/// A list is a JSON patch, and an object a merge patch.
pub(crate) fn as_patch(change: Value) -> Patch<Value> {
    let operations = Deserialize::deserialize(&change);
    operations.map_or(Patch::Merge(change), Patch::Json)
}
