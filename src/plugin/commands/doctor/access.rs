//! Checks that the agent may write what it must, and no more.

use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicy;
use k8s_openapi::api::authorization::v1::{SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, PostParams};
use serde_json::json;

use super::diagnosis::{Diagnosis, Outcome, some_of};
use crate::claim::{Policy, annotation};
use crate::kubernetes::{MetadataOnly, Object};
use crate::plugin::cluster::agents::Agent;
use crate::plugin::cluster::installation::{AgentSettings, RequestBounds};
use crate::plugin::cluster::objects::{DaemonSet, PolicyBinding, pod_spec};
use crate::plugin::cluster::snapshot::PvcInfo;
use crate::plugin::cluster::{Cluster, get, patch, timed};
use crate::plugin::error::Error;
use crate::rbac::Right;

const NEVER_NEEDED: [Right; 3] = [
    Right("get", "secrets"),
    Right("get", "nodes/proxy"),
    Right("patch", "persistentvolumeclaims/status"),
];

/// One installation of the chart.
pub(super) struct Release<'a> {
    namespace: &'a str,
    name: &'a str,
    account: String,
    pub settings: AgentSettings,
    pub bounds: Option<RequestBounds>,
}

impl<'a> Release<'a> {
    pub(super) fn of(set: &'a DaemonSet) -> Option<Self> {
        let (namespace, pod) = (&set.metadata.namespace, pod_spec(set)?);
        let account = pod.service_account_name.as_deref().unwrap_or("default");
        Some(Self {
            namespace,
            name: &set.metadata.name,
            account: format!("system:serviceaccount:{namespace}:{account}"),
            settings: AgentSettings::of(&set.spec.as_ref()?.template.metadata)?,
            bounds: RequestBounds::of(&set.metadata),
        })
    }

    pub(super) async fn rbac(&self, cluster: &Cluster) -> Result<Diagnosis, Error> {
        let needed = Right::of_agent(
            self.settings.policy,
            self.settings.nudge,
            self.settings.expand_local,
            self.settings.stateful_sets,
        );
        let missing = self.rights_where(cluster, &needed, false).await?;
        let excess = self.rights_where(cluster, &NEVER_NEEDED, true).await?;
        Ok(match (missing, excess) {
            (Some(missing), _) => Outcome::Failed
                .because(format!("The agent may not {missing}."))
                .remedy(
                    "Apply the chart's ClusterRole and its binding again, with the same values.",
                ),
            (None, Some(excess)) => Outcome::Warning
                .because(format!("The agent may {excess}, and never needs to."))
                .remedy("Remove its service account from every binding but the chart's."),
            (None, None) => Outcome::Ok.because("The agent has the rights that it needs."),
        })
    }

    async fn rights_where(
        &self,
        cluster: &Cluster,
        rights: &[Right],
        allowed: bool,
    ) -> Result<Option<String>, Error> {
        let groups = [
            "system:authenticated".into(),
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{}", self.namespace),
        ];
        let reviews = Api::all(cluster.client.clone());
        let mut found = Vec::new();
        for right in rights {
            let spec = SubjectAccessReviewSpec {
                user: Some(self.account.clone()),
                groups: Some(groups.to_vec()),
                resource_attributes: Some(right.attributes()),
                ..Default::default()
            };
            let review = SubjectAccessReview {
                spec,
                ..Default::default()
            };
            let answer = timed(reviews.create(&PostParams::default(), &review)).await?;
            if answer.status.is_some_and(|status| status.allowed) == allowed {
                found.push(right.to_string());
            }
        }
        Ok(some_of(found.iter().map(String::as_str)))
    }

    pub(super) async fn admission(&self, cluster: &Cluster) -> Result<Diagnosis, Error> {
        let mut open = Vec::new();
        for resource in ["pods", "persistentvolumeclaims", "persistentvolumes"] {
            let name = format!("{}-{resource}", self.name);
            let policy = get(
                &cluster.all::<MetadataOnly<ValidatingAdmissionPolicy>>(),
                &name,
            )
            .await?;
            let binding = get(&cluster.all::<PolicyBinding>(), &name).await?;
            let actions = policy
                .and(binding)
                .and_then(|binding| binding.spec?.validation_actions);
            if !actions.is_some_and(|actions| actions.iter().any(|action| action == "Deny")) {
                open.push(resource);
            }
        }
        Ok(match some_of(open) {
            Some(open) => Outcome::Failed
                .because(format!("No policy confines the agent's writes to {open}."))
                .remedy("Upgrade the release with admissionPolicies.enabled=true."),
            None => Outcome::Ok.because("Policies confine the agent's writes."),
        })
    }

    /// Sends the agent's very patch, as the agent, to a pod that has a volume. Nothing is stored.
    pub(super) async fn nudge(
        &self,
        cluster: &Cluster,
        agents: &[Agent],
        pvcs: &[PvcInfo],
    ) -> Result<Diagnosis, Error> {
        if self.settings.policy != Policy::Grow || !self.settings.nudge {
            return Ok(Outcome::Ok.because("Turned off."));
        }
        let is_served = |node: &&str| {
            agents
                .iter()
                .any(|agent| agent.namespace == self.namespace && agent.node == *node)
        };
        let candidate = pvcs.iter().find_map(|pvc| {
            let consumer = pvc.consumers.as_ref()?.first()?;
            Some((
                &pvc.summary.claim.namespace,
                &consumer.pod_name,
                consumer.node.as_deref().filter(is_served)?,
            ))
        });
        let Some((namespace, pod, node)) = candidate else {
            return Ok(Outcome::Unknown.because("No pod with a volume runs beside an agent yet."));
        };
        let pods = Api::<Object<MetadataOnly<Pod>>>::namespaced(
            cluster.as_agent(&self.account, node)?,
            namespace,
        );
        let change = json!({"metadata": {"annotations": {annotation::NUDGE: Timestamp::now()}}});
        match patch(&pods, pod, change, true).await {
            Ok(()) => {
                Ok(Outcome::Ok.because(format!("A dry run on {namespace}/{pod} was accepted.")))
            }
            // The chart's own policy, which is there to refuse this.
            Err(Error::Refused { message, .. })
                if message.contains("volgrow may change no annotation") =>
            {
                let message = format!(
                    "Admission would change more of {namespace}/{pod} than the nudge does, such as its SCC, so volgrow's policy refuses the nudge."
                );
                let remedy = "None is needed: kubelet finishes at its next sync. Keep the policy.";
                Ok(Outcome::Warning.because(message).remedy(remedy))
            }
            Err(Error::Refused { message, .. }) if !message.contains("cannot impersonate") => {
                let remedy = "Exempt the agent's service account from that rule, or install with nudge=false.";
                Ok(Outcome::Failed
                    .because(format!(
                        "A dry run on {namespace}/{pod} was refused: {message}"
                    ))
                    .remedy(remedy))
            }
            Err(error) => Err(error),
        }
    }
}
