//! Sends the agent's writes, and logs what came of them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Client;
use kube::api::{Api, ObjectMeta, PostParams};
use leaky_bucket::RateLimiter;
use serde_json::{Value, json};

use super::client::Clients;
use super::clock::Clock;
use super::metrics::Metrics;
use super::reconciler::{Call, ReportWrite, Request, RequestError, Response, Severity, UsageWrite};
use super::rest::{fetch, patch, timed};
use super::retry_after::RetryAfter;
use crate::claim::pod::Consumer;
use crate::claim::{BoundVolume, Claim, DeclaredSize, LastRequest, Note, Published, annotation};
use crate::model::Bytes;

type Outcome = Result<Response, RequestError>;

pub(super) struct Writer {
    client: Client,
    throttle: Arc<RateLimiter>,
    retry_after: RetryAfter,
    routine_usage: RateLimiter,
    urgent_usage: RateLimiter,
    node: String,
    clock: Clock,
    metrics: Arc<Metrics>,
}

impl Writer {
    pub(super) fn new(clients: &Clients, node: &str, clock: Clock, metrics: Arc<Metrics>) -> Self {
        Self {
            client: clients.for_requests(),
            throttle: clients.throttle(),
            retry_after: clients.retry_after().clone(),
            routine_usage: usage_cap(10, Duration::from_secs(60)),
            urgent_usage: usage_cap(30, Duration::from_secs(30)),
            node: node.into(),
            clock,
            metrics,
        }
    }

    pub(super) async fn send(&self, request: Box<Request>) -> Outcome {
        let Request { claim, call, .. } = &*request;
        if let Call::WriteUsage(write) = call {
            let cap = match write.is_urgent {
                true => &self.urgent_usage,
                false => &self.routine_usage,
            };
            if !cap.try_acquire(1) {
                return Err(RequestError::OverBudget);
            }
        }
        let permits = match call {
            // For both reads, and for the write that must follow them at once.
            Call::Reread(..) => 3,
            Call::Nudge(..) | Call::RaiseCapacity(..) => 0,
            _ => 1,
        };
        // The pause comes first, so that the throttle spreads what has queued behind it.
        if permits > 0 && self.retry_after.passed().await && call.raises_request() {
            // The policy may have changed meanwhile.
            return Err(RequestError::Expired);
        }
        self.throttle.acquire(permits).await;
        if request
            .expires
            .is_some_and(|at| at <= self.clock.now().time)
        {
            return Err(RequestError::Expired);
        }
        let (purpose, outcome) = match call {
            Call::WriteReport(write) => ("write the report", self.report(claim, write).await),
            Call::WriteUsage(write) => ("write the usage", self.usage(claim, write).await),
            Call::RemoveReport => {
                let removal = annotation::REPORT_KEYS.map(|key| (key, None));
                let removed = self.patch_claim(claim, removal, None).await;
                ("withdraw the report", removed)
            }
            Call::RaiseRequest(raise) => {
                ("raise the request", self.raise_request(claim, raise).await)
            }
            Call::RequestDeclaredSize(declared) => (
                "raise the request",
                self.request_declared_size(claim, declared).await,
            ),
            Call::Reread(..) => ("read the claim", self.reread(claim).await),
            Call::Nudge(pod, target) => ("nudge kubelet", self.nudge(claim, pod, *target).await),
            Call::RaiseCapacity(volume, to) => {
                ("raise the capacity", self.raise_capacity(volume, *to).await)
            }
            Call::Event(severity, note) => {
                ("record an Event", self.event(claim, *severity, note).await)
            }
        };
        match &outcome {
            Ok(_) | Err(RequestError::Outdated) => {}
            Err(error) => tracing::warn!(error = error.to_string(), "could not {purpose}"),
        }
        outcome
    }

    async fn report(&self, claim: &Claim, write: &ReportWrite) -> Outcome {
        let record = write.lost_record.as_deref();
        let response = self.patch_report(claim, &write.report, record).await?;
        let (state, headline) = (write.report.state, &write.report.headline);
        tracing::info!(%state, reason = headline.reason, detail = headline.message, "reported");
        Ok(response)
    }

    async fn usage(&self, claim: &Claim, write: &UsageWrite) -> Outcome {
        let response = self.patch_report(claim, &write.report, None).await?;
        tracing::debug!(allowance = ?write.allowance, "reported the usage");
        Ok(response)
    }

    async fn patch_report(
        &self,
        claim: &Claim,
        report: &Published,
        record: Option<&str>,
    ) -> Outcome {
        let report = report.to_annotations();
        let report = report.map_err(|error| RequestError::Failed(error.to_string()))?;
        let record = record.map(|json| (annotation::AUTO_LAST_REQUEST, Some(json)));
        let values = report.iter().map(|(key, value)| (&**key, Some(&**value)));
        self.patch_claim(claim, values.chain(record), None).await
    }

    async fn raise_request(&self, claim: &Claim, request: &LastRequest) -> Outcome {
        let (LastRequest { from, to, .. }, json) = (request, request.to_json());
        tracing::info!(%from, %to, "raising the request");
        let record = [(annotation::AUTO_LAST_REQUEST, Some(json.as_str()))];
        let outcome = self.patch_claim(claim, record, Some(*to)).await;
        match outcome {
            Ok(_) => {
                tracing::info!(%to, "raised the request");
                self.metrics.count_request("raised");
            }
            Err(RequestError::Refused(_)) => self.metrics.count_request("refused"),
            Err(_) => {}
        }
        outcome
    }

    async fn request_declared_size(&self, claim: &Claim, declared: &DeclaredSize) -> Outcome {
        let DeclaredSize { set, size: to } = declared;
        tracing::info!(from = %claim.request, %to, statefulset = set, "raising the request");
        let response = self.patch_claim(claim, [], Some(*to)).await?;
        tracing::info!(%to, "raised the request");
        Ok(response)
    }

    /// Fails if the claim has changed since it was read. An annotation without a value is removed.
    async fn patch_claim(
        &self,
        claim: &Claim,
        annotations: impl IntoIterator<Item = (&str, Option<&str>)>,
        request: Option<Bytes>,
    ) -> Outcome {
        let annotations: Value = annotations.into_iter().collect();
        let metadata =
            json!({"resourceVersion": claim.resource_version, "annotations": annotations});
        let change = match request.map(Bytes::to_quantity) {
            Some(size) => {
                json!({"metadata": metadata, "spec": {"resources": {"requests": {"storage": size}}}})
            }
            None => json!({"metadata": metadata}),
        };
        let claims = Api::namespaced(self.client.clone(), &claim.namespace);
        let version = patch::<PersistentVolumeClaim>(claims, &claim.name, change).await?;
        Ok(Response::Written(version))
    }

    /// Any change to a pod's annotations makes kubelet sync it, and with it its volumes.
    async fn nudge(&self, claim: &Claim, pod: &Consumer, target: Bytes) -> Outcome {
        tracing::info!(pod = pod.pod_name, to = %target, "nudging kubelet");
        let size = target.to_quantity();
        let value = format!("{} to {size} at {}", claim.name, Timestamp::now());
        let change =
            json!({"metadata": {"uid": pod.pod_uid, "annotations": {annotation::NUDGE: value}}});
        let pods = Api::namespaced(self.client.clone(), &claim.namespace);
        let version = patch::<Pod>(pods, &pod.pod_name, change).await?;
        tracing::info!(pod = pod.pod_name, "nudged kubelet");
        Ok(Response::Written(version))
    }

    async fn raise_capacity(&self, volume: &BoundVolume, to: Bytes) -> Outcome {
        tracing::info!(pv = volume.name, from = %volume.capacity, %to, "raising the capacity");
        let change = json!({
            "metadata": {"resourceVersion": volume.resource_version},
            "spec": {"capacity": {"storage": to.to_quantity()}},
        });
        let volumes = Api::all(self.client.clone());
        let version = patch::<PersistentVolume>(volumes, &volume.name, change).await?;
        tracing::info!(pv = volume.name, "raised the capacity");
        Ok(Response::Written(version))
    }

    /// The claim and its PV as they are this instant, not as their watches last told.
    async fn reread(&self, claim: &Claim) -> Outcome {
        let claims = Api::namespaced(self.client.clone(), &claim.namespace);
        let volumes = Api::all(self.client.clone());
        let (pvc, pv) = tokio::try_join!(
            fetch(&claims, &claim.name),
            fetch(&volumes, &claim.volume_name)
        )?;
        let claim = pvc.and_then(|pvc| Claim::read(pvc.or_log()?).ok()?);
        let both = claim.zip(pv.and_then(|pv| BoundVolume::read(pv.or_log()?).ok()));
        Ok(Response::Read(Box::new(
            both.ok_or(RequestError::Outdated)?,
        )))
    }

    async fn event(&self, claim: &Claim, severity: Severity, note: &Note) -> Outcome {
        let regarding = ObjectReference {
            kind: Some("PersistentVolumeClaim".into()),
            namespace: Some(claim.namespace.clone()),
            name: Some(claim.name.clone()),
            uid: Some(claim.uid.clone()),
            ..Default::default()
        };
        self.create_event(None, regarding, "Grow", severity, note)
            .await
    }

    /// Fails as outdated if another node has taken the name.
    pub(super) async fn reconnect_event(&self, name: String) -> Result<(), RequestError> {
        let regarding = ObjectReference {
            kind: Some("Node".into()),
            name: Some(self.node.clone()),
            ..Default::default()
        };
        let note = Note::new(
            "Reconnecting",
            "A watch of volgrow's broke, and is opened again at once.",
        );
        self.retry_after.passed().await;
        let created = self.create_event(Some(name), regarding, "Watch", Severity::Normal, &note);
        let outcome = created.await.map(drop);
        tracing::debug!(?outcome, "asked to reconnect first");
        outcome
    }

    async fn create_event(
        &self,
        name: Option<String>,
        regarding: ObjectReference,
        action: &str,
        severity: Severity,
        note: &Note,
    ) -> Outcome {
        let namespace = regarding.namespace.as_deref().unwrap_or("default");
        let events = Api::<Event>::namespaced(self.client.clone(), namespace);
        let event = Event {
            metadata: ObjectMeta {
                generate_name: name.is_none().then(|| "volgrow-".into()),
                name,
                ..Default::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(severity.to_string()),
            action: Some(action.into()),
            reason: Some(note.reason.clone()),
            note: Some(note.message.clone()),
            reporting_controller: Some("volgrow.io/agent".into()),
            reporting_instance: Some(self.node.chars().take(128).collect()),
            regarding: Some(ObjectReference {
                api_version: Some("v1".into()),
                ..regarding
            }),
            ..Default::default()
        };
        let created = timed(events.create(&PostParams::default(), &event)).await?;
        let version = created.metadata.resource_version.unwrap_or_default();
        Ok(Response::Written(version))
    }
}

/// A node's cap on writes of usage: this many at once, and then one in each interval.
fn usage_cap(burst: usize, interval: Duration) -> RateLimiter {
    RateLimiter::builder()
        .max(burst)
        .initial(burst)
        .refill(1)
        .interval(interval)
        .build()
}
