//! The tools that can delete a claim, unattended, for being larger than its manifest.

use super::tool::Tool;
use super::*;

const FLUX: Tool = Tool::Kubectl(&[
    "--server-side",
    "--force-conflicts",
    "--field-manager=kustomize-controller",
]);
const ARGO_CD: Tool = Tool::Kubectl(&["--field-manager=argocd-controller"]);
const TERRAFORM: Tool = Tool::Kubectl(&["--server-side", "--field-manager=Terraform"]);

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn their_claims_are_raised_only_under_the_policy_or_with_consent() {
    for (plane, has_policy) in [(plane(), false), (protected(), true)] {
        let (node, ns) = (BareNode::new(plane), plane.namespace());
        let _agent = node.agent(&["--auto-grow"]);
        for (tool, name) in [
            (FLUX, "Flux"),
            (ARGO_CD, "Argo CD"),
            (TERRAFORM, "Terraform"),
        ] {
            let volume = mount(&node, tool.create(plane, growing(&ns)).1);
            let (claim, danger) = (
                &volume.claim,
                format!("{name} declares it, and could delete it"),
            );
            let plan = |flag| {
                ask(
                    plane,
                    &ns,
                    format!("resize {} --to 2Gi --dry-run {flag}", claim.name()),
                )
            };
            claim.wait_for_state("Ok");
            if has_policy && tool != TERRAFORM {
                expect(&plan(""), 0, &[]);
                node.fill(&volume);
            } else {
                wait_for_warning(claim, &danger);
                expect(&plan(""), 4, &[&danger, "--allow-drift"]);
                expect(&plan("--allow-drift"), 0, &[]);
                node.fill(&volume);
                assert!(claim.wait_for_event("OwnerMustResize").contains(&danger));
                let explained = ask(plane, &ns, format!("explain {}", claim.name()));
                let advice = format!("by committing 2Gi to the manifest of {name}");
                expect(&explained, 0, &[&advice]);
                assert_eq!(request_of(claim), GIB);
                claim.annotate("volgrow.io/auto-drift", "Allow");
            }
            eventually("the request", || request_of(claim) == 2 * GIB);
        }
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn an_exempt_claim_grows_and_so_does_a_replicas_that_inherits_their_labels() {
    let (node, ns) = (served_node(), plane().namespace());
    let exempt = growing(&ns).annotation("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent");
    let exempt = mount(&node, FLUX.create(plane(), exempt).1);
    let set = crate::stateful_set::set_on(&node, &ns, 1);
    set.annotate_class("volgrow.io/auto-limit", "9Gi");
    let replica = node.replica(&set, 0, GIB);
    let labels = json!({"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": "db", "argocd.argoproj.io/instance": "db"}}});
    plane().patch(&replica.claim.path(), &labels);
    let _agent = node.agent(&["--auto-grow"]);

    for volume in [&exempt, &replica] {
        node.fill(volume);
        eventually("the request", || request_of(&volume.claim) == 2 * GIB);
    }

    let drift = drift(plane(), &ns, &replica.claim);
    assert_eq!(
        (&drift["declaredBy"], &drift["sizeToCommit"]),
        (&json!("the StatefulSet db"), &json!(2 * GIB))
    );
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn anothers_refusal_is_not_taken_for_a_missing_policy() {
    let (node, ns) = (BareNode::new(protected()), protected().namespace());
    let volume = mount(&node, FLUX.create(protected(), growing(&ns)).1);
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumeclaims"]});
    let is_marked = "'volgrow.io/raised-from' in object.metadata.?annotations.orValue({})";
    protected().refuse(ns.name(), rule, is_marked, &volume.claim.path());
    node.fill(&volume);

    let _agent = node.agent(&["--auto-grow"]);

    assert!(
        volume
            .claim
            .wait_for_event("AutoRequestRefused")
            .contains("not here")
    );
    let resize = format!("resize {} --to 2Gi --dry-run", volume.claim.name());
    expect(&ask(protected(), &ns, resize), 4, &["not here"]);
}
