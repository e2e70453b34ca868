//! A claim that is larger than what declares it. Pure.

use serde::Serialize;

use crate::claim::StatefulSet;
use crate::claim::owner::Tool;
use crate::model::Bytes;
use crate::plugin::cluster::snapshot::PvcSummary;

const REQUEST: &str = "spec.resources.requests.storage";

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Drift {
    pub namespace: String,
    pub name: String,
    /// `None` if nothing shows who.
    pub declared_by: Option<String>,
    /// Where it has the size.
    pub field: Option<String>,
    pub declared: Bytes,
    pub size_to_commit: Bytes,
}

impl Drift {
    /// `set` is the StatefulSet that has a template for the claim. With the chart's policy, a tool can
    /// own the request and yet have applied a smaller one.
    pub(crate) fn of(
        pvc: &PvcSummary,
        set: Option<&StatefulSet>,
        may_have_policy: bool,
    ) -> Option<Self> {
        let claim = &pvc.claim;
        let template = set
            .and_then(|set| Some((set, set.origin_of(&claim.name)?.0)))
            .filter(|_| claim.applier.is_none());
        let is_taken_over = !may_have_policy && claim.is_request_declared;
        let is_applied_whole = (claim.applier.as_ref())
            .is_some_and(|it| matches!(it.tool, Tool::Kubectl | Tool::ArgoCd));
        let of_template =
            template.and_then(|(_, it)| it.size.max(it.declared.clone().ok().flatten()));
        let declared = (of_template.or(pvc.applied_size.filter(|_| is_applied_whole)))
            .or(claim.raised_from().filter(|_| !is_taken_over))
            .filter(|&it| it < claim.request)?;
        let (declared_by, field) = match (&claim.operator, template, &claim.applier) {
            (Some(operator), ..) if claim.applier.is_none() => (
                Some(operator.to_string()),
                operator.field().map(String::from),
            ),
            (_, Some((set, template)), _) => (
                Some(format!("the StatefulSet {}", set.name)),
                Some(format!(
                    "spec.volumeClaimTemplates[{}].{REQUEST}",
                    template.name
                )),
            ),
            (_, _, applier) => (
                applier.as_ref().map(ToString::to_string),
                Some(REQUEST.into()),
            ),
        };
        Some(Self {
            namespace: claim.namespace.clone(),
            name: claim.name.clone(),
            declared_by,
            field,
            declared,
            size_to_commit: claim.request,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::claim::fixtures::{applier, claim, stateful_set};
    use crate::claim::{Claim, annotation};

    fn raised(manager: &str) -> PvcSummary {
        let claim = Claim {
            name: "data-db-0".into(),
            annotations: [(annotation::RAISED_FROM.into(), "1Gi".into())].into(),
            applier: applier(manager),
            ..claim(3, 3)
        };
        PvcSummary {
            claim,
            ..PvcSummary::default()
        }
    }

    #[test]
    fn a_replica_drifts_until_its_template_or_its_declared_size_has_caught_up() {
        let drift = |annotations| Drift::of(&raised(""), Some(&stateful_set(annotations)), true);
        assert_eq!(
            drift(json!({})).unwrap().declared_by.unwrap(),
            "the StatefulSet db"
        );
        assert_eq!(
            drift(json!({"size.volgrow.io/data": "2Gi"}))
                .unwrap()
                .declared,
            Bytes::gib(2)
        );
        assert_eq!(drift(json!({"size.volgrow.io/data": "3Gi"})), None);
    }

    #[test]
    fn owning_the_request_shows_that_a_tool_has_caught_up_only_without_the_policy() {
        for (is_declared, may_have_policy, drifts) in [
            (true, false, false),
            (true, true, true),
            (false, false, true),
        ] {
            let mut pvc = raised("helm");
            pvc.claim.is_request_declared = is_declared;
            assert_eq!(Drift::of(&pvc, None, may_have_policy).is_some(), drifts);
        }
    }
}
