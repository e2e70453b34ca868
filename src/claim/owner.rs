//! Who else has a say in a claim's size.

use crate::kubernetes::Metadata;

const TRIDENT: &str = "trident.netapp.io/autogrowPolicy";
const OTHER_AUTOSCALERS: [&str; 4] = [
    "resize.topolvm.io/",
    "pvc.autoscaling.gardener.cloud/",
    "volume.autoscaler.kubernetes.io/",
    TRIDENT,
];

/// The prefix of another autoscaler's annotations, if the claim has any.
pub(super) fn other_autoscaler(claim: &Metadata) -> Option<&'static str> {
    // That is how a claim opts out of Trident's.
    let set = (claim.annotations.iter())
        .filter(|(key, value)| *key != TRIDENT || !value.eq_ignore_ascii_case("none"));
    let keys = set.map(|(key, _)| key);
    OTHER_AUTOSCALERS
        .into_iter()
        .find(|prefix| keys.clone().any(|key| key.starts_with(prefix)))
}

/// Names the resource from which an operator sets the claim's size, and would set it back.
pub(super) fn operator(claim: &Metadata) -> Option<String> {
    let label = |key| claim.labels.get(key);
    if let Some(cluster) = label("cnpg.io/cluster") {
        return Some(format!("the CloudNativePG Cluster {cluster}"));
    }
    if let Some(cluster) = label("strimzi.io/cluster") {
        return Some(match label("strimzi.io/pool-name") {
            Some(pool) => format!("the Strimzi KafkaNodePool {pool}"),
            None => format!("the Strimzi Kafka {cluster}"),
        });
    }
    // Pods and StatefulSets own claims too, but never touch their size.
    let mut owners = claim.owner_references.iter();
    let owner = owners
        .find(|o| o.controller == Some(true) && !matches!(&*o.api_version, "v1" | "apps/v1"))?;
    Some(format!("the {} {}", owner.kind, owner.name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn operators_are_named_and_workloads_are_not() {
        let owned = |api: &str, kind: &str| json!({"ownerReferences": [{"apiVersion": api, "kind": kind, "name": "db", "uid": "u", "controller": true}]});
        for (metadata, expected) in [
            (
                json!({"labels": {"cnpg.io/cluster": "pg"}}),
                Some("the CloudNativePG Cluster pg"),
            ),
            (
                json!({"labels": {"strimzi.io/cluster": "k"}}),
                Some("the Strimzi Kafka k"),
            ),
            (owned("example.com/v1", "Database"), Some("the Database db")),
            (owned("apps/v1", "StatefulSet"), None),
            (owned("v1", "Pod"), None),
        ] {
            assert_eq!(
                operator(&serde_json::from_value(metadata).unwrap()).as_deref(),
                expected
            );
        }
    }

    #[test]
    fn another_autoscaler_is_known_by_its_annotations() {
        let annotated =
            |key: &str| serde_json::from_value(json!({"annotations": {key: "1"}})).unwrap();
        assert_eq!(
            other_autoscaler(&annotated("resize.topolvm.io/storage_limit")),
            Some("resize.topolvm.io/")
        );
        assert!(other_autoscaler(&annotated("trident.netapp.io/autogrowPolicy")).is_some());
        let opted_out = serde_json::from_value(json!({"annotations": {TRIDENT: "None"}}));
        assert_eq!(other_autoscaler(&opted_out.unwrap()), None);
        for key in ["volgrow.io/auto-limit", "trident.netapp.io/snapshotPolicy"] {
            assert_eq!(other_autoscaler(&annotated(key)), None);
        }
    }
}
