//! Every write that the agent makes to the API server, and the reads that confirm them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Client, ResourceExt};
use leaky_bucket::RateLimiter;
use serde_json::{Value, json};

use super::client::Clients;
use crate::claim::pod::Consumer;
use crate::claim::{Annotations, BoundVolume, Claim, LastRequest, Note, annotation};
use crate::kubernetes::{MetadataOnly, Object, Partial, explain};
use crate::model::Bytes;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const MANAGER: &str = "volgrow";

#[derive(Debug, thiserror::Error)]
pub(super) enum RequestError {
    /// The object has changed or gone, or the write lost a race for its namespace's quota.
    #[error("the object has changed")]
    Outdated,
    /// By RBAC, a policy or a webhook.
    #[error("{0}")]
    Refused(String),
    /// The server is there, but overloaded or starting.
    #[error("{0}")]
    Busy(String),
    /// Worth trying again.
    #[error("{0}")]
    Failed(String),
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = &error else {
            return Self::Failed(explain(&error));
        };
        match status.code {
            404 | 409 => Self::Outdated,
            400 | 403 | 422 => Self::Refused(explain(&error)),
            // A webhook that is down, and fails closed, shares its code with etcd's hiccups.
            500 if status.message.contains("failed calling webhook") => {
                Self::Refused(explain(&error))
            }
            429 | 500.. => Self::Busy(explain(&error)),
            _ => Self::Failed(explain(&error)),
        }
    }
}

pub(super) async fn timed<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, RequestError> {
    let silent = |_| RequestError::Failed(format!("no answer within {REQUEST_TIMEOUT:?}"));
    Ok(tokio::time::timeout(REQUEST_TIMEOUT, request)
        .await
        .map_err(silent)??)
}

/// A consistent read. It lists by name, so that RBAC needs no `get`.
pub(super) async fn fetch<K: Partial>(
    api: &Api<Object<K>>,
    name: &str,
) -> Result<Option<Object<K>>, RequestError> {
    let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
    Ok(timed(api.list(&by_name)).await?.items.pop())
}

/// Returns the object's new resource version.
async fn patch<K>(
    api: Api<Object<MetadataOnly<K>>>,
    name: &str,
    change: Value,
) -> Result<String, RequestError>
where
    MetadataOnly<K>: Partial,
{
    let params = PatchParams {
        field_manager: Some(MANAGER.into()),
        ..Default::default()
    };
    let patched = timed(api.patch(name, &params, &Patch::Merge(change))).await?;
    Ok(patched.resource_version().unwrap_or_default())
}

#[derive(Clone, Copy, Debug, strum::Display)]
pub(super) enum Severity {
    Normal,
    Warning,
}

pub(super) struct Writer {
    client: Client,
    throttle: Arc<RateLimiter>,
    node: String,
}

impl Writer {
    pub(super) fn new(clients: &Clients, node: &str) -> Self {
        Self {
            client: clients.for_requests(),
            throttle: clients.throttle(),
            node: node.into(),
        }
    }

    /// Replaces the report, or with `None` removes it, unless the claim has changed since it was read.
    pub(super) async fn report(
        &self,
        claim: &Claim,
        report: Option<&Annotations>,
    ) -> Result<String, RequestError> {
        self.throttle.acquire_one().await;
        let annotations: Value = annotation::REPORT_KEYS
            .into_iter()
            .map(|key| (key, json!(report.and_then(|report| report.get(key)))))
            .collect();
        let change = json!({"metadata": {"resourceVersion": claim.resource_version, "annotations": annotations}});
        let claims = Api::namespaced(self.client.clone(), &claim.namespace);
        patch::<PersistentVolumeClaim>(claims, &claim.name, change).await
    }

    /// Any change to a pod's annotations makes kubelet sync it, and with it its volumes.
    pub(super) async fn nudge(
        &self,
        claim: &Claim,
        target: Bytes,
        user: &Consumer,
    ) -> Result<(), RequestError> {
        let value = format!(
            "{} to {} at {}",
            claim.name,
            target.to_quantity(),
            Timestamp::now()
        );
        let change =
            json!({"metadata": {"uid": user.pod_uid, "annotations": {annotation::NUDGE: value}}});
        let pods = Api::namespaced(self.client.clone(), &claim.namespace);
        patch::<Pod>(pods, &user.pod_name, change).await.map(drop)
    }

    pub(super) async fn raise_capacity(
        &self,
        volume: &BoundVolume,
        to: Bytes,
    ) -> Result<(), RequestError> {
        let change = json!({
            "metadata": {"resourceVersion": volume.resource_version},
            "spec": {"capacity": {"storage": to.to_quantity()}},
        });
        patch::<PersistentVolume>(Api::all(self.client.clone()), &volume.name, change)
            .await
            .map(drop)
    }

    /// One conditional patch holds the request and its record, so no restart or other node repeats it.
    pub(super) async fn raise_request(
        &self,
        claim: &Claim,
        request: &LastRequest,
    ) -> Result<(), RequestError> {
        self.throttle.acquire_one().await;
        let record = json!({annotation::AUTO_LAST_REQUEST: json!(request).to_string()});
        let change = json!({
            "metadata": {"resourceVersion": claim.resource_version, "annotations": record},
            "spec": {"resources": {"requests": {"storage": request.to.to_quantity()}}},
        });
        let claims = Api::namespaced(self.client.clone(), &claim.namespace);
        patch::<PersistentVolumeClaim>(claims, &claim.name, change)
            .await
            .map(drop)
    }

    /// The claim and its PV as they are this instant, not as their watches last told.
    pub(super) async fn reread(&self, claim: &Claim) -> Result<(Claim, BoundVolume), RequestError> {
        // For both reads, and for the nudge or capacity that must follow them at once.
        self.throttle.acquire(3).await;
        let claims = Api::namespaced(self.client.clone(), &claim.namespace);
        let volumes = Api::all(self.client.clone());
        let (pvc, pv) = tokio::try_join!(
            fetch(&claims, &claim.name),
            fetch(&volumes, &claim.volume_name)
        )?;
        let claim = pvc.and_then(|pvc| Claim::read(pvc.or_log()?).ok()?);
        claim
            .zip(pv.and_then(|pv| BoundVolume::read(pv.or_log()?).ok()))
            .ok_or(RequestError::Outdated)
    }

    /// Records an Event on the claim. Losing one is no reason to stop.
    pub(super) async fn event(&self, claim: &Claim, severity: Severity, note: &Note) {
        self.throttle.acquire_one().await;
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some("volgrow-".into()),
                ..Default::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(severity.to_string()),
            action: Some("Grow".into()),
            reason: Some(note.reason.clone()),
            note: Some(note.message.clone()),
            reporting_controller: Some("volgrow.io/agent".into()),
            reporting_instance: Some(self.node.chars().take(128).collect()),
            regarding: Some(ObjectReference {
                api_version: Some("v1".into()),
                kind: Some("PersistentVolumeClaim".into()),
                namespace: Some(claim.namespace.clone()),
                name: Some(claim.name.clone()),
                uid: Some(claim.uid.clone()),
                ..Default::default()
            }),
            ..Default::default()
        };
        let events = Api::<Event>::namespaced(self.client.clone(), &claim.namespace);
        if let Err(error) = timed(events.create(&PostParams::default(), &event)).await {
            tracing::warn!(
                error = error.to_string(),
                reason = note.reason,
                "could not record an Event"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_answer_is_a_refusal() {
        let answer = |code, message| {
            let status = json!({"code": code, "message": message});
            RequestError::from(kube::Error::Api(serde_json::from_value(status).unwrap()))
        };
        let webhook = r#"Internal error occurred: failed calling webhook "pods.example""#;
        assert!(matches!(answer(500, webhook), RequestError::Refused(_)));
        assert!(matches!(
            answer(403, "exceeded quota"),
            RequestError::Refused(_)
        ));
        assert!(matches!(
            answer(500, "etcdserver: leader changed"),
            RequestError::Busy(_)
        ));
        assert!(matches!(
            answer(429, "too many requests"),
            RequestError::Busy(_)
        ));
    }
}
