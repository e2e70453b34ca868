//! Who else has a say in a claim's size.

mod applier;
mod operator;

pub(crate) use applier::{Applier, Hazard, LAST_APPLIED, Tool};
pub(crate) use operator::{Operator, Tolerance};

use crate::kubernetes::Metadata;

const TRIDENT: &str = "trident.netapp.io/autogrowPolicy";
const OTHER_AUTOSCALERS: [&str; 6] = [
    "pvc-autoscaler.lorenzophys.io/",
    "storage.cast.ai/",
    "resize.topolvm.io/",
    "pvc.autoscaling.gardener.cloud/",
    "volume.autoscaler.kubernetes.io/",
    TRIDENT,
];

/// Whether a StatefulSet or a pod had it made from a template.
pub(super) fn is_from_template(claim: &Metadata) -> bool {
    let mut creators = claim.managed_fields.iter().filter(|it| it.has_created());
    creators.any(|it| it.manager == "kube-controller-manager")
}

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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
