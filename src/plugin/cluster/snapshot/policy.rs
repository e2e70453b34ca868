//! Finds the setting by which an agent ignores a claim. An ignored claim has no report to say so.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;

use super::PvcInfo;
use crate::claim::settings::keys;
use crate::claim::{Annotations, Defaults, Policy, Settings};
use crate::kubernetes::MetadataOnly;
use crate::plugin::cluster::agents::Agent;
use crate::plugin::cluster::{CONCURRENCY, Cluster, get, if_allowed};
use crate::plugin::error::Error;

/// Where `ignore` is set, apart from the Node. `class` is `None` if the user may not read it.
pub(super) fn ignored_by(
    claim: &Annotations,
    class: Option<&Annotations>,
    agent: Option<&Agent>,
) -> Option<&'static str> {
    let (none, chart) = (
        &Annotations::new(),
        agent.and_then(|it| Some(it.settings?.defaults())),
    );
    let by_default = chart
        .zip(class)
        .is_some_and(|(chart, class)| is_ignored(chart, class, none, none));
    let places = [
        (
            is_ignored(Defaults::WIDEST, none, none, claim),
            "volgrow.io/policy on the claim",
        ),
        (
            is_ignored(Defaults::WIDEST, class.unwrap_or(none), none, none),
            "volgrow.io/policy on its StorageClass",
        ),
        (
            chart.is_some_and(|it| it.widest == Policy::Ignore),
            "the chart's value policy",
        ),
        (by_default, "the chart's value defaultPolicy"),
    ];
    places
        .into_iter()
        .find_map(|(is_set, place)| is_set.then_some(place))
}

pub(super) fn lacks_auto_grow(
    claim: &Annotations,
    class: Option<&Annotations>,
    agent: Option<&Agent>,
) -> bool {
    let is_off = agent
        .and_then(|it| it.settings)
        .is_some_and(|it| !it.auto_grow);
    let would_grow = |class| {
        Settings::resolve(Defaults::WIDEST, class, &Annotations::new(), claim)
            .auto
            .is_some()
    };
    is_off && class.is_some_and(would_grow)
}

pub(super) fn allows_drift(claim: &Annotations, class: Option<&Annotations>) -> bool {
    let none = &Annotations::new();
    Settings::resolve(Defaults::WIDEST, class.unwrap_or(none), none, claim).allows_drift
}

fn is_ignored(
    defaults: Defaults,
    class: &Annotations,
    node: &Annotations,
    claim: &Annotations,
) -> bool {
    Settings::resolve(defaults, class, node, claim).policy == Policy::Ignore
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
        let none = &Annotations::new();
        let ignores = node
            .is_some_and(|it| is_ignored(Defaults::WIDEST, none, &keys::ours(&it.metadata), none));
        Ok::<_, Error>((name, ignores))
    });
    let policies: BTreeMap<_, _> = gets.buffered(CONCURRENCY).try_collect().await?;
    for pvc in pvcs.iter_mut().filter(|pvc| is_unexplained(pvc)) {
        let is_ignored = pvc
            .node
            .as_ref()
            .is_some_and(|node| policies.get(node) == Some(&true));
        pvc.ignored_by = is_ignored.then_some("volgrow.io/policy on its Node");
    }
    Ok(())
}
