//! A StatefulSet as JSON, so that fields which this plugin does not know survive its replacement.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::claim::{StatefulSet, annotation};
use crate::kubernetes::managed_fields::PLUGIN_MANAGER;
use crate::model::Bytes;

pub(super) const POLICY: &str = "persistentVolumeClaimRetentionPolicy";
const TEMPLATES: &str = "volumeClaimTemplates";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Manifest(pub Value);

pub(super) fn retaining_policy() -> Value {
    json!({"whenDeleted": "Retain", "whenScaled": "Retain"})
}

impl Manifest {
    /// Null if there is no such field.
    pub(super) fn at(&self, pointer: &str) -> &Value {
        self.0.pointer(pointer).unwrap_or(&Value::Null)
    }

    pub(super) fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    pub(super) fn list(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn map(&self, pointer: &str) -> Map<String, Value> {
        self.at(pointer).as_object().cloned().unwrap_or_default()
    }

    pub(super) fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub(super) fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub(super) fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.at("/metadata/labels").get(key)?.as_str()
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.at("/metadata/annotations").get(key)?.as_str()
    }

    /// It has no templates if it cannot be read.
    pub(super) fn read(&self) -> StatefulSet {
        let object = serde_json::from_value(self.0.clone());
        object.map(StatefulSet::read).unwrap_or_default()
    }

    pub(super) fn size_of(&self, template: &str) -> Option<Bytes> {
        self.read().template(template)?.size
    }

    pub(super) fn is_being_deleted(&self) -> bool {
        !self.at("/metadata/deletionTimestamp").is_null()
    }

    /// Whether its controller has acted on its present spec.
    pub(super) fn is_observed(&self) -> bool {
        self.at("/status/observedGeneration") == self.at("/metadata/generation")
    }

    pub(super) fn has_all_replicas(&self) -> bool {
        self.at("/status/replicas") == self.at("/spec/replicas")
    }

    /// While its feature gate is off, the API server keeps `maxUnavailable` in an old set and drops
    /// it from a new one, and the controller ignores it in both.
    pub(super) fn without_fields_dropped_from(mut self, admitted: &Self) -> Self {
        const ROLLING: &str = "/spec/updateStrategy/rollingUpdate";
        if admitted.at(ROLLING).get("maxUnavailable").is_none()
            && let Some(Value::Object(rolling)) = self.0.pointer_mut(ROLLING)
        {
            rolling.remove("maxUnavailable");
        }
        self
    }

    pub(super) fn policy(&self) -> &Value {
        self.at("/spec").get(POLICY).unwrap_or(&Value::Null)
    }

    pub(super) fn deletes_claims(&self) -> bool {
        !self.policy().is_null() && *self.policy() != retaining_policy()
    }

    /// The policy that it had before the plugin set `Retain`. Null if that cannot be read.
    pub(super) fn own_policy(&self) -> Option<Value> {
        let json = self.annotation(annotation::RETENTION_POLICY)?;
        Some(serde_json::from_str(json).unwrap_or_default())
    }

    /// Whether the plugin has set its policy to `Retain`, and nobody has changed that.
    pub(super) fn is_retained_by_plugin(&self) -> bool {
        self.own_policy().is_some() && !self.deletes_claims()
    }

    /// Whether the plugin, which never edits a selector, still counts as the author of all its fields.
    pub(super) fn is_managed_by_plugin(&self) -> bool {
        self.list("/metadata/managedFields").iter().any(|entry| {
            entry.get("manager").is_some_and(|it| it == PLUGIN_MANAGER)
                && entry.pointer("/fieldsV1/f:spec/f:selector").is_some()
        })
    }

    /// A field of the spec, other than `ignored`, in which the two differ.
    pub(super) fn difference(&self, other: &Self, ignored: &str) -> Option<String> {
        let specs = [self.at("/spec"), other.at("/spec")];
        let [ours, theirs] = specs;
        let mut fields = (specs.into_iter().filter_map(Value::as_object)).flat_map(|it| it.keys());
        (fields.find(|field| *field != ignored && ours.get(field) != theirs.get(field))).cloned()
    }

    /// Takes over the labels and annotations of a later version.
    pub(super) fn update_metadata(&mut self, later: &Self) {
        let Some(metadata) = self.0.get_mut("metadata").and_then(Value::as_object_mut) else {
            return;
        };
        let mut annotations = later.map("/metadata/annotations");
        annotations.remove(annotation::RETENTION_POLICY);
        metadata.insert("annotations".into(), annotations.into());
        metadata.insert("labels".into(), later.map("/metadata/labels").into());
    }

    /// What to create under this name: the same set, with another size in one template.
    pub(super) fn successor(&self, name: &str, template: &str, size: Bytes) -> Self {
        let mut spec = self.at("/spec").clone();
        let templates = spec.get_mut(TEMPLATES).and_then(Value::as_array_mut);
        let chosen = (templates.into_iter().flatten()).filter(|it| {
            it.pointer("/metadata/name")
                .is_some_and(|name| name == template)
        });
        for request in chosen.filter_map(|it| it.pointer_mut("/spec/resources/requests/storage")) {
            *request = size.to_quantity().into();
        }
        Self(json!({
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": {
                "namespace": self.namespace(),
                "name": name,
                "labels": self.map("/metadata/labels"),
                "annotations": self.map("/metadata/annotations"),
            },
            "spec": spec,
        }))
    }
}
