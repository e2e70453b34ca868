//! The tool that applies a claim's manifest, and what it does when the claim is larger than that.

use std::fmt;

use crate::kubernetes::Metadata;
use crate::model::clip;

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const FLUX_MANAGER: &str = "kustomize-controller";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Terraform,
    FluxKustomization,
    FluxHelmRelease,
    ArgoCd,
    Helm,
    Kubectl,
    /// Anything else that applies server-side.
    Other,
}

/// How a tool can come to delete a claim that is larger than its manifest, unattended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hazard {
    /// It may be set to replace what the API server refuses to update. The chart's policy prevents that.
    WhenRefused,
    /// It decides so on its own side.
    Always,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Applier {
    pub tool: Tool,
    /// Of the release, the application or the field manager. It may be empty.
    pub name: String,
    pub hazard: Option<Hazard>,
}

impl Applier {
    /// A claim that a controller has made may carry a tool's labels, and is in no manifest.
    pub(crate) fn of(claim: &Metadata) -> Option<Self> {
        let is_made =
            super::is_from_template(claim) || super::operator::controller(claim).is_some();
        let (label, annotation) = (
            |key: &str| claim.labels.get(key),
            |key: &str| claim.annotations.get(key),
        );
        let has_written =
            |names: &[&str]| (claim.managed_fields.iter()).any(|it| names.contains(&&*it.manager));
        let found = |tool, managers: &[&str], name: Option<String>| {
            let applies = has_written(managers) || (name.is_some() && !is_made);
            applies.then(|| (tool, name.unwrap_or_default()))
        };
        let placed = |namespace: Option<&String>, name: Option<&String>| {
            Some(format!(
                "{}/{}",
                namespace.unwrap_or(&claim.namespace),
                name?
            ))
        };
        let flux = |group| {
            placed(
                label(&format!("{group}/namespace")),
                label(&format!("{group}/name")),
            )
        };
        let release = || {
            placed(
                annotation("meta.helm.sh/release-namespace"),
                annotation("meta.helm.sh/release-name"),
            )
        };
        let application = || {
            let tracked =
                annotation("argocd.argoproj.io/tracking-id").and_then(|it| it.split(':').next());
            tracked
                .map(String::from)
                .or(label("argocd.argoproj.io/instance").cloned())
        };
        let (tool, name) = found(Tool::Terraform, &["HashiCorp", "Terraform"], None)
            .or_else(|| {
                found(
                    Tool::FluxKustomization,
                    &[FLUX_MANAGER],
                    flux("kustomize.toolkit.fluxcd.io"),
                )
            })
            .or_else(|| {
                found(
                    Tool::FluxHelmRelease,
                    &["helm-controller"],
                    flux("helm.toolkit.fluxcd.io"),
                )
            })
            .or_else(|| {
                found(
                    Tool::ArgoCd,
                    &["argocd-controller", "argocd-application-controller"],
                    application(),
                )
            })
            .or_else(|| found(Tool::Helm, &["helm"], release()))
            .or_else(|| {
                found(
                    Tool::Kubectl,
                    &["kubectl-client-side-apply"],
                    annotation(LAST_APPLIED).map(|_| String::new()),
                )
            })
            .or_else(|| {
                let other = (claim.managed_fields.iter())
                    .find(|it| it.applies_server_side() && it.has_created());
                other
                    .filter(|_| !is_made)
                    .map(|it| match it.manager.as_str() {
                        "kubectl" => (Tool::Kubectl, String::new()),
                        other => (Tool::Other, other.into()),
                    })
            })?;
        let hazard = match tool {
            Tool::Terraform => Some(Hazard::Always),
            Tool::FluxKustomization if is_skipped_by_flux(claim) => None,
            Tool::ArgoCd if is_replaced_by_argo_cd(claim) => Some(Hazard::Always),
            Tool::FluxKustomization | Tool::FluxHelmRelease | Tool::ArgoCd => {
                Some(Hazard::WhenRefused)
            }
            Tool::Helm | Tool::Kubectl | Tool::Other => None,
        };
        Some(Self {
            tool,
            name: clip(&name, 320),
            hazard,
        })
    }

    /// Why a claim with this hazard must keep its size, and how to change that.
    pub(crate) fn danger(&self) -> String {
        let remedy = match self.hazard {
            Some(Hazard::Always) => "have it ignore the size",
            _ => "install the chart's keepRaisedSize policy, or have it ignore the size",
        };
        format!(
            "{self} declares it, and could delete it for being larger; {remedy} and set volgrow.io/auto-drift=allow"
        )
    }
}

fn is_skipped_by_flux(claim: &Metadata) -> bool {
    let has = |name: &str, value: &str| {
        let key = format!("kustomize.toolkit.fluxcd.io/{name}");
        let mut found = (claim.labels.get(&key).into_iter()).chain(claim.annotations.get(&key));
        found.any(|it| it.eq_ignore_ascii_case(value))
    };
    // Flux reads IfNotPresent from the manifest alone, so one that kubectl added protects nothing.
    let is_from_git = (claim.managed_fields.iter())
        .any(|it| it.manager == FLUX_MANAGER && it.owns_flux_apply_policy());
    has("reconcile", "disabled")
        || has("ssa", "Ignore")
        || (has("ssa", "IfNotPresent") && is_from_git)
}

/// With force, a replacement is a deletion and a creation, so no update reaches the chart's policy.
fn is_replaced_by_argo_cd(claim: &Metadata) -> bool {
    let options = claim.annotations.get("argocd.argoproj.io/sync-options");
    let mut options = options.into_iter().flat_map(|it| it.split(','));
    options.any(|it| it.trim().eq_ignore_ascii_case("Replace=true"))
}

impl fmt::Display for Applier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (named, unnamed) = match self.tool {
            Tool::Terraform => ("Terraform", "Terraform"),
            Tool::FluxKustomization => ("the Flux Kustomization", "Flux"),
            Tool::FluxHelmRelease => ("the Flux HelmRelease", "Flux"),
            Tool::ArgoCd => ("the Argo CD application", "Argo CD"),
            Tool::Helm => ("the Helm release", "Helm"),
            Tool::Kubectl => ("kubectl apply", "kubectl apply"),
            Tool::Other => ("the field manager", "a field manager"),
        };
        match self.name.as_str() {
            "" => f.write_str(unnamed),
            name => write!(f, "{named} {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::Hazard::{Always, WhenRefused};
    use super::*;

    fn applier(
        creators: &[&str],
        labels: Value,
        annotations: Value,
    ) -> Option<(String, Option<Hazard>)> {
        let entry = |manager| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": {"f:accessModes": {}}}});
        let managers = Vec::from_iter(creators.iter().map(entry));
        let metadata = json!({"namespace": "shop", "labels": labels, "annotations": annotations, "managedFields": managers});
        Applier::of(&serde_json::from_value(metadata).unwrap())
            .map(|it| (it.to_string(), it.hazard))
    }

    #[test]
    fn a_tool_is_known_by_its_marks_or_its_writes_but_not_by_inherited_labels() {
        let (none, flux) = (
            json!({}),
            json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux"}),
        );
        let (helm, in_flux) = (
            json!({"meta.helm.sh/release-name": "db"}),
            json!({"helm.toolkit.fluxcd.io/name": "db"}),
        );
        let exempt = json!({"kustomize.toolkit.fluxcd.io/ssa": "ignore"});
        let not_in_git = json!({"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"});
        let replaced = json!({"argocd.argoproj.io/sync-options": "Force=true, Replace=true"});
        let argo =
            json!({"argocd.argoproj.io/tracking-id": "shop:/PersistentVolumeClaim:shop/data"});
        let controller = "kube-controller-manager";
        for (creators, labels, annotations, expected) in [
            (&[][..], &none, &none, None),
            (
                &[],
                &flux,
                &none,
                Some(("the Flux Kustomization flux/apps", Some(WhenRefused))),
            ),
            (
                &[],
                &flux,
                &exempt,
                Some(("the Flux Kustomization flux/apps", None)),
            ),
            (
                &[FLUX_MANAGER],
                &none,
                &not_in_git,
                Some(("Flux", Some(WhenRefused))),
            ),
            (
                &["argocd-controller"],
                &none,
                &replaced,
                Some(("Argo CD", Some(Always))),
            ),
            (&[controller], &flux, &helm, None),
            (
                &[controller, "kustomize-controller"],
                &none,
                &none,
                Some(("Flux", Some(WhenRefused))),
            ),
            (
                &["helm"],
                &none,
                &helm,
                Some(("the Helm release shop/db", None)),
            ),
            (
                &[],
                &in_flux,
                &helm,
                Some(("the Flux HelmRelease shop/db", Some(WhenRefused))),
            ),
            (
                &[],
                &in_flux,
                &exempt,
                Some(("the Flux HelmRelease shop/db", Some(WhenRefused))),
            ),
            (
                &[],
                &none,
                &argo,
                Some(("the Argo CD application shop", Some(WhenRefused))),
            ),
            (
                &["argocd-controller"],
                &none,
                &none,
                Some(("Argo CD", Some(WhenRefused))),
            ),
            (
                &["HashiCorp"],
                &none,
                &none,
                Some(("Terraform", Some(Always))),
            ),
            (&["kubectl"], &none, &none, Some(("kubectl apply", None))),
            (
                &["pulumi"],
                &none,
                &none,
                Some(("the field manager pulumi", None)),
            ),
        ] {
            let expected = expected.map(|(name, hazard)| (name.to_owned(), hazard));
            assert_eq!(
                applier(creators, labels.clone(), annotations.clone()),
                expected
            );
        }
    }
}
