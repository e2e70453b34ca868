//! Which claims are a StatefulSet's. Pure.

use crate::claim::{DeclaredSize, Pvc, StatefulSet};
use crate::model::Finding;

/// More replicas than this are not checked for a missing claim.
pub(crate) const MOST_REPLICAS: usize = 10_000;

/// A claim's place in its StatefulSet.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    /// Otherwise it was left by scaling down.
    pub is_replica: bool,
    pub declared: Option<DeclaredSize>,
}

impl Member {
    pub(crate) fn of(set: &StatefulSet, claim: &str) -> Option<Self> {
        let (template, ordinal) = set.origin_of(claim)?;
        let declared = template.declared.clone().ok().flatten();
        Some(Self {
            is_replica: set.ordinals.contains(&ordinal),
            declared: declared.map(|size| DeclaredSize {
                set: set.name.clone(),
                size,
            }),
        })
    }
}

/// The labels tell the claim of a replica that was scaled away from, say, a dated clone.
pub(crate) fn is_claim_of(set: &StatefulSet, claim: &Pvc) -> bool {
    let has = |(key, value)| claim.metadata.labels.get(key) == Some(value);
    Member::of(set, &claim.metadata.name)
        .is_some_and(|it| it.is_replica || set.labels.iter().all(has))
}

/// The names of the claims that the set's replicas have or will have.
pub(crate) fn replicas_claims(set: &StatefulSet) -> impl Iterator<Item = String> {
    let ordinals = set.ordinals.clone().take(MOST_REPLICAS);
    ordinals.flat_map(move |n| set.templates.iter().map(move |it| set.claim_name(it, n)))
}

/// What is wrong with the set's `size.volgrow.io` annotations.
pub(crate) fn mistakes(set: &StatefulSet) -> impl Iterator<Item = &Finding> {
    let of_sizes = (set.templates.iter()).filter_map(|it| it.declared.as_ref().err());
    of_sizes.chain(&set.mistakes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::claim::fixtures::stateful_set;

    #[test]
    fn a_stateful_set_does_not_take_its_namesakes_claims() {
        let included = |name: &str, app: &str| {
            let claim = json!({"metadata": {"name": name, "labels": {"app": app}}});
            is_claim_of(
                &stateful_set(json!({})),
                &serde_json::from_value(claim).unwrap(),
            )
        };
        assert!(included("data-db-1", "made-by-hand") && included("data-db-12", "db"));
        assert!(!included("data-db-20240101", "backup"));
        for name in ["data-db-1-0", "data-db-old-0", "data-db-"] {
            assert!(!included(name, "db"), "{name}");
        }
    }
}
