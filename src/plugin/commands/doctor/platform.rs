//! Why the agents' pods are not created, or never become ready, on one distribution or another.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;

use super::diagnosis::{Diagnosis, Outcome, some_of};
use crate::kubernetes::MetadataOnly;
use crate::plugin::cluster::agents::Agent;
use crate::plugin::cluster::objects::{DaemonSet, Event};
use crate::plugin::cluster::{Cluster, if_allowed, list};
use crate::plugin::error::Error;

/// Of nodes that run each pod in a sandbox of its own, and no DaemonSet.
const VIRTUAL_NODES: [&str; 2] = [
    "eks.amazonaws.com/compute-type=fargate",
    "type=virtual-kubelet",
];

/// Words of a refusal in lower case, and its remedy. The first that matches decides.
const REMEDIES: [(&str, &str); 6] = [
    (
        "insufficient quota to match these scopes",
        "The priority class needs a ResourceQuota, as on GKE: upgrade with priorityClassQuota=true, or with priorityClassName=.",
    ),
    (
        "security context constraint",
        "On OpenShift, upgrade the release with openShift=true.",
    ),
    (
        "violates podsecurity",
        "Label the agent's namespace pod-security.kubernetes.io/enforce=privileged.",
    ),
    (
        "privileged",
        "volgrow cannot run without a privileged pod. GKE Autopilot and AKS Automatic refuse those; elsewhere, exempt its namespace from that rule.",
    ),
    ("denied", "Exempt the agent's pods from that rule."),
    (
        "",
        "Remove that cause; the DaemonSet tries again by itself.",
    ),
];

/// `None` if no DaemonSet lacks a pod for that reason.
pub(super) async fn refused(
    cluster: &Cluster,
    sets: &[DaemonSet],
) -> Result<Option<Diagnosis>, Error> {
    let lacks_pods = |set: &&DaemonSet| {
        let status = set.status.as_ref();
        // The controller writes no status while it fails to create pods.
        status.is_none_or(|it| it.current_number_scheduled < it.desired_number_scheduled.max(1))
    };
    for set in sets.iter().filter(lacks_pods) {
        let params =
            ListParams::default().fields(&format!("involvedObject.uid={}", set.metadata.uid));
        let creation = |event: Event| {
            let (at, reason) = (event.last_seen()?, event.reason?);
            let is_creation = reason == "FailedCreate" || reason == "SuccessfulCreate";
            // Within one second, a success is taken to be the later.
            is_creation.then_some((at, reason != "FailedCreate", event.message?))
        };
        let events = list(cluster.api(Some(&set.metadata.namespace)), params, creation).await?;
        if let Some((_, false, message)) = events.into_iter().max() {
            return Ok(Some(diagnose(&message)));
        }
    }
    Ok(None)
}

fn diagnose(refusal: &str) -> Diagnosis {
    let words = refusal.to_lowercase();
    let known = REMEDIES
        .into_iter()
        .find(|(cause, _)| words.contains(cause));
    let refused = Outcome::Failed.because(format!("The agent's pod is refused. {refusal}"));
    refused.remedy(known.map_or("", |(_, remedy)| remedy))
}

/// Kubelet probes a pod at its first address.
pub(super) fn deaf_to_ipv6(agents: &[Agent]) -> Option<Diagnosis> {
    let is_deaf = |agent: &&Agent| !agent.ready && agent.is_deaf_to_ipv6;
    let nodes = some_of(agents.iter().filter(is_deaf).map(|agent| &*agent.node))?;
    let deaf = Outcome::Failed.because(format!(
        "The agent listens on IPv4 alone, and has an IPv6 address on {nodes}."
    ));
    Some(deaf.remedy("Upgrade the release with listen.ipv6=true."))
}

/// Empty if the user may not list nodes.
pub(super) async fn virtual_nodes(cluster: &Cluster) -> Result<BTreeSet<String>, Error> {
    let mut names = BTreeSet::new();
    for labels in VIRTUAL_NODES {
        let name = |node: MetadataOnly<Node>| Some(node.metadata.name);
        let listed = list(cluster.all(), ListParams::default().labels(labels), name).await;
        names.extend(if_allowed(listed)?.unwrap_or_default());
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_distributions_refusal_has_its_remedy() {
        for (refusal, remedy) in [
            (
                "unable to validate against any security context constraint: [provider privileged: Forbidden]",
                "openShift=true",
            ),
            (
                r#"violates PodSecurity "baseline:latest": privileged (container "agent")"#,
                "Label",
            ),
            (
                "GKE Warden rejected the request: container agent is Privileged; not allowed in Autopilot",
                "cannot run",
            ),
            (
                "a webhook denied the request: images must be signed",
                "Exempt",
            ),
            (
                "no PriorityClass with name high was found",
                "Remove that cause",
            ),
        ] {
            assert!(
                diagnose(refusal).remedy.unwrap().contains(remedy),
                "{refusal}"
            );
        }
    }
}
