//! Reads the objects related to some claims, as far as the user may.

mod failures;
mod policy;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::api::ListParams;

use super::member::Member;
use super::{CONCURRENCY, Cluster, agents, if_allowed, list, list_objects, readable, timed};
use crate::claim::owner::LAST_APPLIED;
use crate::claim::pod::{self, ClaimKey, Consumer};
use crate::claim::{
    Annotations, BoundVolume, Claim, Class, Phase, Pv, Pvc, ReportAnnotations, StatefulSet,
    StorageClass, Unreadable, required_storage,
};
use crate::kubernetes::Object;
use crate::model::Bytes;
use crate::plugin::error::Error;
use failures::Failures;

/// For more claims than this, one list of all PVs is cheaper than a request for each.
const FETCHED_SINGLY: usize = 32;

/// A claim in any phase, with the fields that only people need.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PvcSummary {
    /// Until it is bound, only its names and request are known.
    pub claim: Claim,
    pub bound: bool,
    pub class: Option<String>,
    /// The size in the manifest that was last applied with kubectl.
    pub applied_size: Option<Bytes>,
    /// When the newest condition appeared.
    pub condition_since: Option<Timestamp>,
    /// When the oldest did.
    pub expanding_since: Option<Timestamp>,
    pub controller_error: Option<String>,
    /// When its Events first told of that.
    pub failing_since: Option<Timestamp>,
    pub node_error: Option<String>,
}

impl PvcSummary {
    pub(crate) fn read(pvc: Pvc) -> Self {
        let (metadata, spec) = (&pvc.metadata, pvc.spec.as_ref());
        let conditions = pvc.status.as_ref().map(|status| &status.conditions);
        let conditions = || {
            conditions
                .into_iter()
                .flatten()
                .filter(|it| it.status == "True")
        };
        let message = |kind: &str| conditions().find(|it| it.type_ == kind)?.message.clone();
        let transitions =
            || conditions().filter_map(|it| it.last_transition_time.as_ref()?.parse());
        let old_class = metadata
            .annotations
            .get("volume.beta.kubernetes.io/storage-class");
        let class = old_class.or_else(|| spec?.storage_class_name.as_ref());
        let requests = spec.and_then(|spec| spec.resources.as_ref()?.requests.clone());
        let unbound = Self {
            claim: Claim {
                namespace: metadata.namespace.clone(),
                name: metadata.name.clone(),
                uid: metadata.uid.clone(),
                request: required_storage("request", requests).unwrap_or_default(),
                ..Claim::default()
            },
            applied_size: metadata
                .annotations
                .get(LAST_APPLIED)
                .and_then(|it| applied_size(it)),
            bound: false,
            class: class.filter(|name| !name.is_empty()).cloned(),
            condition_since: transitions().max(),
            expanding_since: transitions().min(),
            controller_error: message("ControllerResizeError"),
            failing_since: None,
            node_error: message("NodeResizeError"),
        };
        match Claim::read(pvc) {
            Ok(Some(claim)) => Self {
                claim,
                bound: true,
                ..unbound
            },
            Ok(None) | Err(_) => unbound,
        }
    }

    pub(crate) fn key(&self) -> ClaimKey {
        (self.claim.namespace.clone(), self.claim.name.clone())
    }
}

/// One claim with its report, PV, class, pods and agent. `None` is what the user may not read.
#[derive(Clone, Debug)]
pub(crate) struct PvcInfo {
    pub summary: PvcSummary,
    pub report: Result<ReportAnnotations, Unreadable>,
    pub volume: Option<BoundVolume>,
    pub expandable: Option<bool>,
    /// The scheduled pods that use it.
    pub consumers: Option<Vec<Consumer>>,
    /// Where it is in use, or else where it was measured.
    pub node: Option<String>,
    pub agent_ready: Option<bool>,
    pub has_agent_pod: bool,
    pub has_unscheduled_pod: bool,
    /// The setting by which the agent leaves it alone, as far as the user may see.
    pub ignored_by: Option<&'static str>,
    /// Whether its class has a limit for automatic growth, which the chart has not turned on.
    pub lacks_auto_grow: bool,
    pub allows_drift: bool,
    /// If it was selected through its StatefulSet.
    pub member: Option<Member>,
    /// What a new claim would request, if a StatefulSet's replica uses this one.
    pub template_size: Option<Bytes>,
    /// When all this was read.
    pub now: Timestamp,
}

impl PvcInfo {
    pub(crate) fn phase(&self) -> Phase {
        Phase::of(&self.summary.claim, self.volume.as_ref(), false)
    }

    /// Whether the controller has left an expansion to the node.
    pub(crate) fn awaits_kubelet(&self) -> bool {
        matches!(self.phase(), Phase::Pending(_))
    }
}

pub(crate) struct Snapshot {
    pub pvcs: Vec<PvcInfo>,
    /// The kinds of object that the user may not read.
    pub forbidden_kinds: Vec<&'static str>,
}

impl Snapshot {
    pub(crate) async fn of(cluster: &Cluster, claims: Vec<PvcSummary>) -> Result<Self, Error> {
        let namespaces: BTreeSet<_> = claims
            .iter()
            .map(|summary| &*summary.claim.namespace)
            .collect();
        let namespace = namespaces
            .first()
            .copied()
            .filter(|_| namespaces.len() == 1);
        let (volumes, consumers, classes, agents, failures) = tokio::try_join!(
            async { if_allowed(volumes(cluster, &claims).await) },
            async { if_allowed(consumers(cluster, namespace).await) },
            async { if_allowed(classes(cluster).await) },
            async { if_allowed(agents::find(cluster).await) },
            async { if_allowed(Failures::list(cluster, namespace, &claims).await) },
        )?;
        let forbidden_kinds = [
            volumes.is_none().then_some("PVs"),
            consumers.is_none().then_some("pods"),
            classes.is_none().then_some("StorageClasses"),
            agents.is_none().then_some("the agents' pods"),
            failures.is_none().then_some("Events"),
        ];
        let agents: Option<BTreeMap<_, _>> = agents.map(|mut all| {
            // Of a node's pods, one that is ready wins.
            all.sort_by_key(|agent| agent.ready);
            all.into_iter()
                .map(|agent| (agent.node.clone(), agent))
                .collect()
        });
        let namespace = namespace.map(String::from);
        let no_settings = Annotations::new();
        let (failures, now) = (failures.unwrap_or_default(), Timestamp::now());

        let pvcs = claims.into_iter().map(|summary| {
            let claim = &summary.claim;
            let report = claim.report().map(ReportAnnotations::bounded);
            let mut consumers = consumers
                .as_ref()
                .map(|all| all.get(&summary.key()).cloned().unwrap_or_default());
            let has_unscheduled_pod = consumers.iter().flatten().any(|pod| pod.node.is_none());
            consumers
                .iter_mut()
                .for_each(|pods| pods.retain(|pod| pod.node.is_some()));
            let node = node_of(
                consumers.as_deref().unwrap_or_default(),
                report.as_ref().ok(),
            );
            let class = classes.as_ref().map(|all| all.get(summary.class.as_ref()?));
            let agent = agents
                .as_ref()
                .zip(node.as_ref())
                .map(|(all, node)| all.get(node));
            let class_settings = class.map(|class| class.map_or(&no_settings, |it| &it.settings));
            let mut pvc = PvcInfo {
                volume: volumes
                    .as_ref()
                    .and_then(|all| all.get(&claim.volume_name).cloned()),
                expandable: class.and_then(|class| class.map_or(Some(false), |it| it.expandable)),
                agent_ready: agent.map(|agent| agent.is_some_and(|it| it.ready)),
                has_agent_pod: agent.flatten().is_some(),
                ignored_by: policy::ignored_by(&claim.annotations, class_settings, agent.flatten()),
                lacks_auto_grow: policy::lacks_auto_grow(
                    &claim.annotations,
                    class_settings,
                    agent.flatten(),
                ),
                allows_drift: policy::allows_drift(&claim.annotations, class_settings),
                has_unscheduled_pod,
                member: None,
                template_size: None,
                now,
                summary,
                report,
                consumers,
                node,
            };
            failures.add_to(&mut pvc);
            pvc
        });
        let mut pvcs: Vec<_> = pvcs.collect();
        policy::add_ignoring_nodes(cluster, &mut pvcs).await?;
        if_allowed(add_template_sizes(cluster, namespace.as_deref(), &mut pvcs).await)?;
        Ok(Self {
            pvcs,
            forbidden_kinds: forbidden_kinds.into_iter().flatten().collect(),
        })
    }

    pub(crate) fn note_forbidden_kinds(&self) {
        if !self.forbidden_kinds.is_empty() {
            let forbidden_kinds = self.forbidden_kinds.join(", ");
            crate::plugin::output::print_stderr(
                "note",
                &format!(
                    "you may not read {forbidden_kinds}, so this leaves out what only they would show"
                ),
            );
        }
    }
}

fn applied_size(manifest: &str) -> Option<Bytes> {
    let manifest: serde_json::Value = serde_json::from_str(manifest).ok()?;
    let size = manifest.pointer("/spec/resources/requests/storage")?;
    Bytes::from_quantity(size.to_string().trim_matches('"')).ok()
}

/// Of several nodes, the one that wrote the report.
fn node_of(consumers: &[Consumer], report: Option<&ReportAnnotations>) -> Option<String> {
    let reporter = report.map(|published| &published.report.node);
    let nodes = consumers
        .iter()
        .filter_map(|consumer| consumer.node.as_ref());
    nodes
        .max_by_key(|&node| Some(node) == reporter)
        .or(reporter)
        .cloned()
}

async fn add_template_sizes(
    cluster: &Cluster,
    namespace: Option<&str>,
    pvcs: &mut [PvcInfo],
) -> Result<(), Error> {
    let owner = |pvc: &PvcInfo| {
        pvc.consumers
            .iter()
            .flatten()
            .find_map(|pod| Some(pod.stateful_set.as_ref()?.uid.clone()))
    };
    if pvcs.iter().all(|pvc| owner(pvc).is_none()) {
        return Ok(());
    }
    let by_uid = |object| Some(StatefulSet::read(object)).map(|set| (set.uid.clone(), set));
    let sets =
        BTreeMap::from_iter(list(cluster.api(namespace), ListParams::default(), by_uid).await?);
    for pvc in pvcs {
        let set = owner(pvc).and_then(|uid| sets.get(&uid));
        pvc.template_size = set.and_then(|set| set.origin_of(&pvc.summary.claim.name)?.0.size);
    }
    Ok(())
}

async fn volumes(
    cluster: &Cluster,
    claims: &[PvcSummary],
) -> Result<BTreeMap<String, BoundVolume>, Error> {
    let (api, read) = (cluster.all::<Pv>(), |pv| BoundVolume::read(pv).ok());
    let volumes = if claims.len() > FETCHED_SINGLY {
        list(api, ListParams::default(), read).await?
    } else {
        let bound = stream::iter(claims.iter().filter(|summary| summary.bound));
        let gets = bound.map(|summary| timed(api.get_opt(&summary.claim.volume_name)));
        let found: Vec<_> = gets.buffered(CONCURRENCY).try_collect().await?;
        found
            .into_iter()
            .flatten()
            .filter_map(readable)
            .filter_map(read)
            .collect()
    };
    Ok(volumes
        .into_iter()
        .map(|volume| (volume.name.clone(), volume))
        .collect())
}

async fn consumers(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> Result<BTreeMap<ClaimKey, Vec<Consumer>>, Error> {
    let pods = list(cluster.api(namespace), ListParams::default(), pod::digest).await?;
    Ok(pod::consumers_by_claim(&pods))
}

async fn classes(cluster: &Cluster) -> Result<BTreeMap<String, Class>, Error> {
    let entry = |class: Object<StorageClass>| {
        let (_, name) = class.key();
        Some((name, readable(class).map(Class::read).unwrap_or_default()))
    };
    let classes = list_objects(cluster.all(), ListParams::default(), entry).await?;
    Ok(classes.into_iter().collect())
}

#[cfg(test)]
pub(crate) mod fixtures {
    use super::*;
    use crate::claim::fixtures::{claim, csi_volume};
    use crate::claim::{Policy, Report, State};
    use crate::model::{Finding, Reason};

    pub(crate) fn reported(state: State, gib: u32) -> ReportAnnotations {
        let report = Report {
            claim_uid: String::new(),
            node: "node-1".into(),
            since: Timestamp::UNIX_EPOCH,
            policy: Policy::Grow,
            class_policy: None,
            target: Bytes::gib(gib),
            base: Some(Bytes::gib(gib)),
            in_use: Some(Bytes::gib(gib)),
            ceiling: None,
            pool_free: None,
            extends_to: None,
            held_back: None,
            layers: Vec::new(),
            blockers: Vec::new(),
            warnings: Vec::new(),
            last_growth: None,
            auto: None,
            stateful_set_limit: None,
            usage: None,
        };
        ReportAnnotations {
            state,
            headline: Finding::new(Reason::CoversCapacity, ""),
            report,
        }
    }

    /// A CSI claim that is in use, and has been measured at its size.
    pub(crate) fn healthy(gib: u32) -> PvcInfo {
        PvcInfo {
            summary: PvcSummary {
                claim: claim(gib, gib),
                bound: true,
                class: Some("fast".into()),
                ..PvcSummary::default()
            },
            report: Ok(reported(State::Ok, gib)),
            volume: Some(csi_volume(gib)),
            expandable: Some(true),
            consumers: Some(vec![Consumer::default()]),
            node: Some("node-1".into()),
            agent_ready: Some(true),
            has_agent_pod: true,
            has_unscheduled_pod: false,
            ignored_by: None,
            lacks_auto_grow: false,
            allows_drift: false,
            member: None,
            template_size: None,
            now: Timestamp::UNIX_EPOCH,
        }
    }
}
