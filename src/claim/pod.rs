//! Which claims a pod uses. Only the fields that matter are read, so nothing else
//! in a pod can make it unreadable.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1;
use serde::Deserialize;

use crate::kubernetes::Fields;

pub(crate) type Pod = Fields<v1::Pod, Spec, Status>;

/// A claim's namespace and name.
pub(crate) type ClaimKey = (String, String);

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    node_name: Option<String>,
    #[serde(default)]
    volumes: Vec<Volume>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
    #[serde(default)]
    read_only: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Status {
    phase: Option<String>,
}

/// One pod's use of one claim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Consumer {
    pub pod_name: String,
    pub pod_uid: String,
    /// `None` until the pod is scheduled.
    pub node: Option<String>,
    pub running: bool,
    pub read_only: bool,
    /// Kubelet uses such a claim only if the pod owns it.
    pub ephemeral: bool,
    /// Kubelet names these volumes' directories as the tenant chose, beside those named for PVs.
    pub inline_volumes: Vec<String>,
    /// The StatefulSet that controls the pod, if the claim is named for the pod as a template's is.
    pub stateful_set: Option<Owner>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    pub name: String,
    pub uid: String,
}

/// The claims that a live pod uses.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PodClaims {
    pub uid: String,
    /// Whether kubelet surely has a directory by this UID.
    pub has_directory: bool,
    namespace: String,
    claims: Vec<(String, Consumer)>,
}

/// `None` for a pod that is going or gone: nothing starts for it.
pub(crate) fn digest(pod: Pod) -> Option<PodClaims> {
    let phase = pod
        .status
        .and_then(|status| status.phase)
        .unwrap_or_default();
    if pod.metadata.deletion_timestamp.is_some() || phase == "Succeeded" || phase == "Failed" {
        return None;
    }
    let spec = pod.spec?;
    let (claimed, inline): (Vec<_>, Vec<_>) = (spec.volumes.into_iter())
        .partition(|volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some());
    let stateful_set = (pod.metadata.owner_references.into_iter())
        .find(|it| {
            it.controller == Some(true) && it.api_version == "apps/v1" && it.kind == "StatefulSet"
        })
        .filter(|it| is_object_name(&it.name))
        .map(|it| Owner {
            name: it.name,
            uid: it.uid,
        });
    let consumer = Consumer {
        pod_name: pod.metadata.name,
        pod_uid: pod.metadata.uid,
        node: spec.node_name,
        running: phase == "Running",
        inline_volumes: inline.into_iter().map(|volume| volume.name).collect(),
        ..Consumer::default()
    };
    let claims = claimed
        .into_iter()
        .map(|volume| match volume.persistent_volume_claim {
            Some(source) => {
                let is_replicas = source.claim_name.ends_with(&consumer.pod_name);
                let consumer = Consumer {
                    read_only: source.read_only,
                    stateful_set: stateful_set.clone().filter(|_| is_replicas),
                    ..consumer.clone()
                };
                (source.claim_name, consumer)
            }
            None => (
                format!("{}-{}", consumer.pod_name, volume.name),
                Consumer {
                    ephemeral: true,
                    ..consumer.clone()
                },
            ),
        });
    let is_mirror = pod
        .metadata
        .annotations
        .contains_key("kubernetes.io/config.mirror");
    Some(PodClaims {
        claims: claims.filter(|(name, _)| is_object_name(name)).collect(),
        has_directory: consumer.running && !is_mirror,
        uid: consumer.pod_uid,
        namespace: pod.metadata.namespace,
    })
}

/// The API server accepts any text as a `claimName`, and a name goes into selectors and URLs.
pub(crate) fn is_object_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
    (1..=253).contains(&name.len()) && name.chars().all(allowed) && !name.starts_with('.')
}

pub(crate) fn consumers_by_claim<'a>(
    pods: impl IntoIterator<Item = &'a PodClaims>,
) -> BTreeMap<ClaimKey, Vec<Consumer>> {
    let mut consumers = BTreeMap::<_, Vec<_>>::new();
    for pod in pods {
        for (claim, consumer) in &pod.claims {
            consumers
                .entry((pod.namespace.clone(), claim.clone()))
                .or_default()
                .push(consumer.clone());
        }
    }
    consumers
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(phase: &str, deletion: Value) -> Pod {
        let pod = json!({
            "metadata": {"name": "db", "uid": "u", "deletionTimestamp": deletion},
            "spec": {"containers": "not even a list", "volumes": [
                {"name": "a", "persistentVolumeClaim": {"claimName": "data", "readOnly": true}},
                {"name": "b", "persistentVolumeClaim": {"claimName": "x,metadata.name!=y"}},
                {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}},
                {"name": "tmp", "emptyDir": {}},
            ]},
            "status": {"phase": phase},
        });
        serde_json::from_value(pod).unwrap()
    }

    #[test]
    fn named_and_ephemeral_claims_are_found() {
        let claims = digest(pod("Pending", Value::Null)).unwrap().claims;
        let found: Vec<_> = claims
            .iter()
            .map(|(name, u)| (&**name, u.read_only, u.ephemeral))
            .collect();
        assert_eq!(found, [("data", true, false), ("db-scratch", false, true)]);
        assert_eq!(claims[0].1.inline_volumes, ["tmp"]);
    }

    #[test]
    fn a_pod_that_is_going_uses_no_claim() {
        assert_eq!(digest(pod("Running", json!("2026-01-01T00:00:00Z"))), None);
        assert_eq!(digest(pod("Running", json!("9999-12-31T23:59:59Z"))), None);
        assert_eq!(digest(pod("Succeeded", Value::Null)), None);
    }
}
