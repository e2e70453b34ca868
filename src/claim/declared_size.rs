//! The size that a StatefulSet declares for a claim.

#[cfg(feature = "node")]
use super::{StatefulSet, pod::Consumer};
use crate::model::{Bytes, Finding, Reason};

/// What a StatefulSet declares for one claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeclaredSize {
    pub set: String,
    pub size: Bytes,
}

impl DeclaredSize {
    /// Anyone who may create a pod can name any claim and any owner. So the set counts only if it
    /// controls the very replica that its template made the claim for.
    #[cfg(feature = "node")]
    pub(super) fn read(
        set: &StatefulSet,
        claim: &str,
        consumers: &[Consumer],
        invalid: &mut Vec<Finding>,
    ) -> Option<Self> {
        let (template, ordinal) = set.origin_of(claim)?;
        let replica = (consumers.iter()).find(|pod| pod.pod_name == set.pod_name(ordinal))?;
        if replica.stateful_set.as_ref()?.uid != set.uid || !set.ordinals.contains(&ordinal) {
            return None;
        }
        invalid.extend(template.declared.clone().err());
        invalid.extend_from_slice(&set.mistakes);
        Some(Self {
            set: set.name.clone(),
            size: template.declared.clone().ok()??,
        })
    }

    /// A sentence on this size, and what came of it.
    pub(crate) fn note(&self, reason: Reason, rest: &str) -> Finding {
        let Self { set, size } = self;
        Finding::new(
            reason,
            format!("The StatefulSet {set} declares {size}, {rest}"),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::claim::fixtures::stateful_set;
    use crate::claim::pod::Owner;

    #[test]
    fn only_the_set_that_controls_the_replica_is_trusted() {
        let set = stateful_set(json!({"size.volgrow.io/data": "2Gi"}));
        let is_trusted = |claim, pod: &str, uid: &str| {
            let owner = Owner {
                name: "db".into(),
                uid: uid.into(),
            };
            let pod = Consumer {
                pod_name: pod.into(),
                stateful_set: Some(owner),
                ..Consumer::default()
            };
            DeclaredSize::read(&set, claim, &[pod], &mut Vec::new()).is_some()
        };
        assert!(is_trusted("data-db-1", "db-1", "set-uid"));
        assert!(!is_trusted("data-db-1", "db-1", "an earlier set's"));
        assert!(!is_trusted("data-db-1", "db-0", "set-uid"));
        assert!(!is_trusted("data-db-7", "db-7", "set-uid"));
        assert!(!is_trusted("logs-db-1", "db-1", "set-uid"));
    }
}
