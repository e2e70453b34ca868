//! What `status` and `explain` say of a StatefulSet as a whole.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::claim::{StatefulSet, Template};
use crate::model::{Bytes, Finding, columns, printable};
use crate::plugin::cluster::member::{MOST_REPLICAS, mistakes};
use crate::plugin::cluster::selection::Scope;
use crate::plugin::cluster::snapshot::PvcInfo;
use crate::plugin::output::{paragraph, size};

#[derive(Debug, Serialize)]
pub(crate) struct SetSummary {
    namespace: String,
    name: String,
    replicas: usize,
    templates: Vec<TemplateSummary>,
    warnings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
struct TemplateSummary {
    name: String,
    size: Option<Bytes>,
    declared: Option<Bytes>,
    claims: Vec<ClaimSummary>,
    /// The largest request of a replica, if a new one would not get as much.
    #[serde(skip)]
    outgrown_by: Option<Bytes>,
    /// Why a replica does not get the declared size.
    #[serde(skip)]
    obstacle: Option<Finding>,
}

#[derive(Debug, Serialize)]
struct ClaimSummary {
    name: String,
    ordinal: u32,
    size: Option<Bytes>,
    standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Standing {
    Replica,
    Smaller,
    NotCreated,
    ScaledAway,
}

impl SetSummary {
    pub(crate) fn all(scope: &Scope, pvcs: &[PvcInfo]) -> Vec<Self> {
        let namespace = scope.namespace.as_deref().unwrap_or_default();
        let sets = scope.whole_sets().iter();
        sets.map(|set| Self::of(namespace, set, pvcs)).collect()
    }

    fn of(namespace: &str, set: &StatefulSet, pvcs: &[PvcInfo]) -> Self {
        let templates = set.templates.iter();
        Self {
            namespace: namespace.into(),
            name: set.name.clone(),
            replicas: set.ordinals.len(),
            templates: templates
                .map(|it| TemplateSummary::of(set, it, pvcs))
                .collect(),
            warnings: mistakes(set).cloned().collect(),
        }
    }

    pub(crate) fn has(&self, claim: &str) -> bool {
        let mut claims = self.templates.iter().flat_map(|it| &it.claims);
        claims.any(|it| it.name == claim)
    }

    /// Without `lists_all`, only the claims that stand out are named.
    pub(crate) fn draw(&self, lists_all: bool) -> String {
        let Self {
            namespace,
            name,
            replicas,
            ..
        } = self;
        let plural = if *replicas == 1 { "" } else { "s" };
        let mut lines = vec![format!(
            "StatefulSet {namespace}/{name}: {replicas} replica{plural}"
        )];
        for template in &self.templates {
            let declared = (template.declared).map(|size| format!(", declared {size}"));
            lines.push(format!(
                "  Template {}: {}{}",
                printable(&template.name),
                size(template.size),
                declared.unwrap_or_default()
            ));
            let claims = template.claims.iter();
            let shown = claims.filter(|it| lists_all || it.standing != Standing::Replica);
            let rows = columns(shown.map(|it| it.row(largest_replica(&template.claims))));
            lines.extend(rows.iter().map(|row| format!("    {row}")));
            lines.extend((template.obstacle.iter()).map(|note| paragraph("    ", &note.message)));
            if let Some(request) = template.outgrown_by {
                let choice = (self.templates.len() > 1)
                    .then(|| format!(" --template {}", printable(&template.name)));
                lines.push(format!(
                    "    A new replica would be smaller. To raise the template and all claims:\n    \
                     kubectl volgrow resize sts/{name} -n {namespace} --to {} --update-template{}",
                    request.to_quantity(),
                    choice.unwrap_or_default()
                ));
            }
        }
        lines.extend((self.warnings.iter()).map(|note| paragraph("  warning: ", &note.message)));
        lines.join("\n")
    }
}

impl TemplateSummary {
    fn of(set: &StatefulSet, template: &Template, pvcs: &[PvcInfo]) -> Self {
        let ordinal = |pvc: &PvcInfo| {
            let (origin, ordinal) = set.origin_of(&pvc.summary.claim.name)?;
            (origin == template).then_some(ordinal)
        };
        let expected = set.ordinals.clone().take(MOST_REPLICAS).map(|n| (n, None));
        let existing = pvcs
            .iter()
            .filter_map(|pvc| Some((ordinal(pvc)?, Some(pvc))));
        let by_ordinal: BTreeMap<_, _> = expected.chain(existing).collect();

        let claim = |(&ordinal, pvc): (&u32, &Option<&PvcInfo>)| ClaimSummary {
            name: set.claim_name(template, ordinal),
            ordinal,
            size: pvc.and_then(present_size),
            standing: match pvc {
                None => Standing::NotCreated,
                Some(_) if set.ordinals.contains(&ordinal) => Standing::Replica,
                Some(_) => Standing::ScaledAway,
            },
        };
        let mut claims: Vec<_> = by_ordinal.iter().map(claim).collect();
        let largest = largest_replica(&claims);
        for claim in claims
            .iter_mut()
            .filter(|it| it.standing == Standing::Replica)
        {
            if claim.size.is_some() && claim.size < largest {
                claim.standing = Standing::Smaller;
            }
        }

        let replicas = || {
            by_ordinal
                .range(set.ordinals.clone())
                .filter_map(|(_, pvc)| *pvc)
        };
        let declared = template.declared.clone().ok().flatten();
        let largest_request = replicas().map(|pvc| pvc.summary.claim.request).max();
        Self {
            name: template.name.clone(),
            size: template.size,
            outgrown_by: largest_request.filter(|&it| Some(it) > template.size.max(declared)),
            obstacle: replicas().find_map(PvcInfo::declared_size_obstacle),
            declared,
            claims,
        }
    }
}

impl ClaimSummary {
    fn row(&self, largest: Option<Bytes>) -> Vec<String> {
        let remark = match self.standing {
            Standing::Replica => String::new(),
            Standing::Smaller => format!("smaller than the largest ({})", size(largest)),
            Standing::NotCreated => "not created yet".into(),
            Standing::ScaledAway => "left by scaling down".into(),
        };
        vec![printable(&self.name), size(self.size), remark]
    }
}

fn largest_replica(claims: &[ClaimSummary]) -> Option<Bytes> {
    let replicas = claims
        .iter()
        .filter(|it| it.standing != Standing::ScaledAway);
    replicas.filter_map(|it| it.size).max()
}

/// What the pod has, which may be less than Kubernetes says.
fn present_size(pvc: &PvcInfo) -> Option<Bytes> {
    let measured = pvc.published().and_then(|it| it.report.in_use);
    let size = match measured {
        _ if pvc.is_measured() => pvc.wanted(),
        Some(in_use) => in_use.min(pvc.declared()),
        None => pvc.summary.claim.capacity,
    };
    pvc.summary.bound.then_some(size)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::claim::State;
    use crate::claim::fixtures::stateful_set;
    use crate::plugin::cluster::snapshot::fixtures::{healthy, reported};

    #[test]
    fn the_set_is_drawn_as_one_thing() {
        let named = |name: &str, gib| {
            let mut pvc = healthy(gib);
            pvc.summary.claim.name = name.into();
            pvc
        };
        let mut short = named("data-db-1", 3);
        short.report = Ok(reported(State::Short, 2));
        let pvcs = [
            named("data-db-0", 3),
            short,
            named("data-db-10", 9),
            named("wal-db-0", 2),
        ];
        let set = stateful_set(json!({"size.volgrow.io/wal": "2Gi"}));
        assert_eq!(
            SetSummary::of("prod", &set, &pvcs).draw(true),
            "StatefulSet prod/db: 2 replicas
  Template data: 1Gi
    data-db-0   3Gi
    data-db-1   2Gi  smaller than the largest (3Gi)
    data-db-10  9Gi  left by scaling down
    A new replica would be smaller. To raise the template and all claims:
    kubectl volgrow resize sts/db -n prod --to 3Gi --update-template --template data
  Template wal: 1Gi, declared 2Gi
    wal-db-0  2Gi
    wal-db-1  -    not created yet"
        );
    }
}
