//! Raising a claim keeps what declares it working: real Helm 3, Helm 4 and kubectl, with the chart's
//! policy and without it. Flux, Argo CD, Terraform and the operators are only their labels and managers.

mod gitops;
mod manifests;
mod operators;
mod tool;

use volgrow_lab::{BareVolume, ClaimBuilder, Image};

use crate::*;

const VALUES: &str = "--set=autoGrow=true,statefulSets=true,nodeSelector.absent=node";

/// A control plane of its own, whose API has MutatingAdmissionPolicy.
fn plane_with_policy() -> &'static ControlPlane {
    let plane = Box::leak(Box::new(ControlPlane::start()));
    plane.serve_mutating_policies();
    plane.install_chart(&[VALUES]);
    let ns = plane.namespace();
    let claim = unused_claim(&ns);
    let lower = json!({"metadata": {"annotations": {"volgrow.io/raised-from": "1Mi"}}, "spec": {"resources": {"requests": {"storage": "1Mi"}}}});
    eventually("the policy to load", || {
        plane.request("PATCH", &format!("{}?dryRun=All", claim.path()), &lower)
    });
    plane
}

fn protected() -> &'static ControlPlane {
    static SHARED: OnceLock<&ControlPlane> = OnceLock::new();
    SHARED.get_or_init(plane_with_policy)
}

fn ask(plane: &ControlPlane, ns: &Namespace, arguments: impl AsRef<str>) -> Output {
    plane.plugin(&format!("{} -n {}", arguments.as_ref(), ns.name()))
}

fn growing(ns: &Namespace) -> ClaimBuilder {
    (ns.claim(driverless_csi(), GIB)).class_annotation("volgrow.io/auto-limit", "99Gi")
}

fn mount(node: &BareNode, claim: Claim) -> BareVolume {
    node.mount(claim, Image::xfs(GIB), "csi", "/mount")
}

#[track_caller]
fn wait_for_warning(claim: &Claim, words: &str) {
    eventually(words, || {
        claim.report()["warnings"].to_string().contains(words)
    });
}

fn drift(plane: &ControlPlane, ns: &Namespace, claim: &Claim) -> Value {
    ask(plane, ns, format!("drift {} -o json", claim.name())).json()["items"][0].clone()
}
