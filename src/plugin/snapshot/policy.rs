//! Finds the setting by which an agent ignores a claim. An ignored claim has no report to say so.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;

use super::PvcInfo;
use crate::claim::{Annotations, Policy, annotation};
use crate::kubernetes::MetadataOnly;
use crate::plugin::agents::Agent;
use crate::plugin::cluster::{CONCURRENCY, Cluster, get, if_allowed};
use crate::plugin::error::Error;

pub(super) fn policy_in(annotations: &Annotations) -> Option<Policy> {
    let (_, text) = annotations
        .iter()
        .find(|(key, _)| key.eq_ignore_ascii_case(annotation::POLICY))?;
    Some(Policy::parse(text).unwrap_or(Policy::IF_MISTYPED))
}

/// Where `ignore` is set, apart from the Node.
pub(super) fn ignored_by(
    claim: &Annotations,
    of_class: Option<Option<Policy>>,
    agent: Option<&Agent>,
) -> Option<&'static str> {
    let settings = agent
        .and_then(|agent| agent.settings)
        .map(|it| it.defaults());
    let places = [
        (
            policy_in(claim) == Some(Policy::Ignore),
            "volgrow.io/policy on the claim",
        ),
        (
            of_class.flatten() == Some(Policy::Ignore),
            "volgrow.io/policy on its StorageClass",
        ),
        (
            settings.is_some_and(|it| it.widest == Policy::Ignore),
            "the chart's value policy",
        ),
        (
            of_class == Some(None) && settings.is_some_and(|it| it.class == Policy::Ignore),
            "the chart's value defaultPolicy",
        ),
    ];
    places
        .into_iter()
        .find_map(|(is_set, place)| is_set.then_some(place))
}

/// Reads the Nodes of those claims alone that await a report and have no other reason to lack one.
pub(super) async fn add_ignoring_nodes(
    cluster: &Cluster,
    pvcs: &mut [PvcInfo],
) -> Result<(), Error> {
    let is_unexplained = |pvc: &PvcInfo| {
        let claim = &pvc.summary.claim;
        pvc.report.is_err() && pvc.ignored_by.is_none() && claim.capacity < pvc.wanted()
    };
    let unexplained = pvcs.iter().filter(|pvc| is_unexplained(pvc));
    let names: BTreeSet<_> = unexplained.filter_map(|pvc| pvc.node.clone()).collect();
    let api = &cluster.all::<MetadataOnly<Node>>();
    let gets = stream::iter(names).map(|name| async move {
        let node = if_allowed(get(api, &name).await)?.flatten();
        Ok::<_, Error>((
            name,
            node.and_then(|it| policy_in(&it.metadata.annotations)),
        ))
    });
    let policies: BTreeMap<_, _> = gets.buffered(CONCURRENCY).try_collect().await?;
    for pvc in pvcs.iter_mut().filter(|pvc| is_unexplained(pvc)) {
        let policy = pvc.node.as_ref().and_then(|node| *policies.get(node)?);
        pvc.ignored_by =
            (policy == Some(Policy::Ignore)).then_some("volgrow.io/policy on its Node");
    }
    Ok(())
}
