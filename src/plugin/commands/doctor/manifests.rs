//! Says what protects a raised claim from the manifest that declares it.

use super::diagnosis::{Diagnosis, Outcome};
use crate::plugin::cluster::Cluster;
use crate::plugin::cluster::protection::Protection;
use crate::plugin::cluster::snapshot::PvcInfo;
use crate::plugin::error::Error;

pub(super) async fn check(cluster: &Cluster, pvcs: &[PvcInfo]) -> Result<Diagnosis, Error> {
    if Protection::find(cluster).await?.is_in_force() {
        return Ok(Outcome::Ok.because(
            "A MutatingAdmissionPolicy keeps a raised size when an older manifest is applied.",
        ));
    }
    let applied = pvcs.iter().filter(|it| it.summary.claim.applier.is_some());
    let held = applied
        .clone()
        .filter(|it| it.summary.claim.hazard(it.allows_drift).is_some());
    Ok(match (applied.count(), held.count()) {
        (0, _) => Outcome::Ok.because("No policy keeps a raised size, and no tool applies a claim."),
        (applied, held) => Outcome::Warning
            .because(format!(
                "No policy keeps a raised size. Tools apply {applied} of the claims, and fail on one that is larger \
                 than its manifest. volgrow leaves {held} of those alone, which their tool could delete."
            ))
            .remedy("From Kubernetes 1.36, upgrading the chart installs the policy. Until then, commit what `kubectl volgrow drift` lists."),
    })
}
