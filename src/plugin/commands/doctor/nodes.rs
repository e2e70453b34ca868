//! Checks that the agents run where they are needed, and can work there.

use std::collections::BTreeSet;

use kube::api::ListParams;

use super::diagnosis::{Diagnosis, NAMES_SHOWN, Outcome, some_of};
use crate::claim::Source;
use crate::model::Reason;
use crate::plugin::cluster::agents::Agent;
use crate::plugin::cluster::objects::{DaemonSet, Event, pod_spec};
use crate::plugin::cluster::snapshot::PvcInfo;
use crate::plugin::cluster::{Cluster, list, timed};
use crate::plugin::error::Error;
use crate::plugin::view::pvc_status::Stale;

const OLDEST_KUBERNETES: u32 = 30;

pub(super) fn coverage(
    agents: &[Agent],
    pvcs: &[PvcInfo],
    virtual_nodes: &BTreeSet<String>,
) -> Diagnosis {
    let served = pvcs.iter().filter(|pvc| {
        pvc.volume
            .as_ref()
            .is_none_or(|volume| !matches!(volume.source, Source::Other { .. }))
    });
    let consumers = served.flat_map(|pvc| pvc.consumers.iter().flatten());
    let (unservable, nodes): (BTreeSet<_>, BTreeSet<_>) = consumers
        .filter_map(|consumer| consumer.node.as_deref())
        .partition(|&node| virtual_nodes.contains(node));
    let present: BTreeSet<_> = agents.iter().map(|agent| &*agent.node).collect();
    if let Some(uncovered) = some_of(nodes.difference(&present).copied()) {
        let remedy =
            "Check the chart's nodeSelector, affinity and tolerations, and the DaemonSet's events.";
        return Outcome::Failed
            .because(format!(
                "No agent runs on {uncovered}, where volumes are in use."
            ))
            .remedy(remedy);
    }
    let unready = || agents.iter().filter(|agent| !agent.ready);
    if let Some(names) = some_of(unready().map(|agent| &*agent.node)) {
        let messages = unready()
            .find_map(|agent| agent.last_error.as_deref())
            .unwrap_or_default();
        let matters = unready().any(|agent| nodes.contains(&*agent.node));
        let outcome = if matters {
            Outcome::Failed
        } else {
            Outcome::Warning
        };
        let message = format!("The agent is not ready on {names}. {messages}");
        return outcome
            .because(message.trim_end())
            .remedy("Read its pod's events and log.");
    }
    if let Some(names) = some_of(unservable) {
        let message =
            format!("No privileged pod can run on {names}, so the volumes there are not served.");
        return (Outcome::Warning.because(message))
            .remedy("Those are Fargate or virtual nodes; move the pods that need volgrow.");
    }
    Outcome::Ok.because(format!(
        "Ready on each node that has volumes ({}).",
        nodes.len()
    ))
}

/// An agent checks the root as it starts, and kubelet refuses to mount one that does not exist.
pub(super) async fn kubelet_root(cluster: &Cluster, agents: &[Agent]) -> Result<Diagnosis, Error> {
    let mut wrong = Vec::new();
    for agent in agents.iter().filter(|agent| !agent.ready).take(NAMES_SHOWN) {
        let params = ListParams::default().fields(&format!(
            "reason=FailedMount,involvedObject.name={}",
            agent.name
        ));
        let mut messages = list(
            cluster.api(Some(&agent.namespace)),
            params,
            |event: Event| event.message,
        )
        .await?;
        messages.extend(agent.last_error.clone());
        if messages.iter().any(|text| text.contains("kubelet-root")) {
            wrong.push(&*agent.node);
        }
    }
    Ok(match some_of(wrong) {
        Some(nodes) => Outcome::Failed.because(format!("It is not kubelet's on {nodes}.")).remedy("Set the chart's kubeletRoot to kubelet's --root-dir; `pgrep -a kubelet` on a node shows it."),
        None if agents.iter().any(|agent| agent.ready) => Outcome::Ok.because("Each ready agent has confirmed it."),
        None => Outcome::Unknown.because("No agent is ready to confirm it."),
    })
}

pub(super) fn capabilities(sets: &[DaemonSet], pvcs: &[PvcInfo]) -> Diagnosis {
    const REMEDY: &str = "Run the agent privileged, outside a user namespace, as the chart does; check for a policy that alters its pod.";
    let is_privileged = |set: &DaemonSet| {
        let container = pod_spec(set)?.containers.first()?;
        Some(container.security_context.privileged)
    };
    if sets.iter().any(|set| is_privileged(set) != Some(true)) {
        return Outcome::Failed
            .because("The DaemonSet's container is not privileged.")
            .remedy(REMEDY);
    }
    let current = pvcs
        .iter()
        .filter(|pvc| pvc.status().stale != Some(Stale::Unmeasured))
        .filter_map(PvcInfo::published);
    let lacking = current.filter(|published| {
        published
            .notes()
            .any(|note| note.is(Reason::MissingCapability))
    });
    match some_of(lacking.map(|published| &*published.report.node)) {
        Some(nodes) => Outcome::Failed
            .because(format!("Claims on {nodes} report MissingCapability."))
            .remedy(REMEDY),
        None => Outcome::Ok.because("Privileged, and no claim reports one missing."),
    }
}

pub(super) async fn versions(cluster: &Cluster, agents: &[Agent]) -> Result<Diagnosis, Error> {
    let (ours, server) = (
        env!("CARGO_PKG_VERSION"),
        timed(cluster.client.apiserver_version()).await?,
    );
    let kubernetes = &server.git_version;
    if server
        .minor
        .trim_end_matches('+')
        .parse()
        .is_ok_and(|minor: u32| minor < OLDEST_KUBERNETES)
    {
        let old = format!("Kubernetes {kubernetes} is older than 1.{OLDEST_KUBERNETES}.");
        return Ok(Outcome::Failed.because(old).remedy("Upgrade the cluster."));
    }
    let versions = agents
        .iter()
        .map(|agent| agent.version.as_deref().unwrap_or("no version"));
    Ok(match some_of(versions.filter(|&version| version != ours)) {
        Some(others) => Outcome::Warning
            .because(format!(
                "The plugin is {ours}, and there are agents with {others}."
            ))
            .remedy("Let the rollout finish, and use the plugin of the same release."),
        None => Outcome::Ok.because(format!(
            "volgrow {ours} throughout, on Kubernetes {kubernetes}."
        )),
    })
}
