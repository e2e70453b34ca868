//! An older manifest after a raise.

use volgrow_lab::{Failure, Mode, TIB};

use super::tool::*;
use super::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart");
const TOOLS: [Tool; 6] = [
    HELM_3,
    HELM_4,
    CLIENT_SIDE,
    SERVER_SIDE,
    FORCING_CONFLICTS,
    FORCING,
];

fn managers(claim: &Claim) -> String {
    claim.get()["metadata"]["managedFields"].to_string()
}

/// Raises it to 2Gi, with the test as its controller.
fn resize(plane: &ControlPlane, ns: &Namespace, claim: &Claim) -> Output {
    std::thread::scope(|scope| {
        let resizing =
            scope.spawn(|| ask(plane, ns, format!("resize {} --to 2Gi --yes", claim.name())));
        eventually("the request", || request_of(claim) == 2 * GIB);
        claim.controller(Mode::Recovery).start();
        claim.controller(Mode::Recovery).finish_without_node();
        resizing.join().unwrap()
    })
}

fn assert_manifests_apply(ns: &Namespace, tool: Tool, manifest: &Manifest, claim: &Claim) {
    let uid = claim.get()["metadata"]["uid"].take();
    let is_kept = |size| request_of(claim) == size && claim.get()["metadata"]["uid"] == uid;
    let drift = || drift(protected(), ns, claim);
    for output in [Some(manifest.apply("1Gi")), manifest.roll_back()]
        .into_iter()
        .flatten()
    {
        assert!(output.success() && is_kept(2 * GIB), "{tool:?}: {output}");
    }
    assert_eq!(
        [&drift()["declared"], &drift()["sizeToCommit"]],
        [GIB, 2 * GIB],
        "{tool:?}"
    );

    // Helm 3 then sends no size at all.
    expect(&manifest.apply("2Gi"), 0, &[]);
    assert_eq!(drift().is_null(), tool != HELM_3, "{tool:?}");
    expect(&manifest.apply("3Gi"), 0, &[]);
    assert!(
        is_kept(3 * GIB) && drift().is_null(),
        "{tool:?}: {}",
        claim.get()
    );
    expect(&manifest.apply("1Gi"), 0, &[]);
    assert!(
        is_kept(3 * GIB) && drift()["declared"] == GIB,
        "{tool:?}: {}",
        claim.get()
    );
    // A raise from a dashboard or a script is in no manifest.
    claim.request(4 * GIB);
    assert_eq!(drift()["declared"], GIB, "{tool:?}");
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn after_the_agents_raise_every_tool_applies_its_old_manifest_and_a_larger_one() {
    let (node, ns) = (BareNode::new(protected()), protected().namespace());
    let _agent = node.agent(&["--auto-grow"]);
    for tool in TOOLS {
        let (manifest, claim) = tool.create(protected(), growing(&ns));
        let volume = mount(&node, claim);
        node.fill(&volume);
        let (claim, message) = (&volume.claim, volume.claim.wait_for_event("RequestRaised"));
        volume.grant(2 * GIB);

        let owner = match tool {
            Tool::Helm(_) => format!("the Helm release {}/{}", ns.name(), manifest.release()),
            Tool::Kubectl(_) => "kubectl apply".into(),
        };
        let commit = format!("Commit 2Gi to the manifest of {owner}.");
        assert!(message.ends_with(&commit), "{message}");
        expect(
            &ask(protected(), &ns, format!("explain {}", claim.name())),
            0,
            &[&commit],
        );
        eventually("the agent to give up the field", || {
            !managers(claim).contains("volgrow.io/raised-from")
        });
        assert_manifests_apply(&ns, tool, &manifest, claim);
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn so_they_do_as_soon_as_the_plugin_has_exited() {
    let ns = protected().namespace();
    for tool in TOOLS {
        let (manifest, claim) = tool.create(protected(), growing(&ns));

        expect(
            &resize(protected(), &ns, &claim),
            0,
            &["Commit 2Gi to the manifest of"],
        );

        assert_manifests_apply(&ns, tool, &manifest, &claim);
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn the_policy_lets_a_failed_request_be_lowered_and_leaves_other_claims_alone() {
    let ns = protected().namespace();
    let [(raised_manifest, raised), (manifest, untouched)] =
        [(); 2].map(|()| CLIENT_SIDE.create(protected(), growing(&ns)));
    resize(protected(), &ns, &raised);
    raised.request(TIB);
    raised.controller(Mode::Recovery).start();
    raised.controller(Mode::Recovery).fail(Failure::Infeasible);
    expect(&raised_manifest.apply("3Gi"), 0, &[]);
    assert_eq!(request_of(&raised), 3 * GIB);

    // As `kubectl replace` does, with no annotations at all.
    let mut replacement = raised.get();
    (
        replacement["metadata"]["annotations"],
        replacement["spec"]["resources"]["requests"]["storage"],
    ) = (Value::Null, "1Gi".into());
    protected()
        .request("PUT", &raised.path(), &replacement)
        .unwrap();
    assert_eq!(
        (
            request_of(&raised),
            raised.annotation("volgrow.io/raised-from")
        ),
        (3 * GIB, Some("1Gi".into()))
    );

    untouched.request(2 * GIB);
    expect(&manifest.apply("1Gi"), 1, &["is invalid"]);
    assert_eq!(untouched.annotation("volgrow.io/raised-from"), None);
    assert_eq!(drift(protected(), &ns, &untouched)["declared"], GIB);

    // All that 0.2.0 left.
    untouched.annotate("volgrow.io/auto-last-request", "{}");
    expect(&manifest.apply("1Gi"), 0, &[]);
    assert_eq!(request_of(&untouched), 2 * GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn without_the_policy_the_old_manifest_fails_and_the_size_to_commit_applies() {
    let ns = plane().namespace();
    for tool in [HELM_3, HELM_4, CLIENT_SIDE, SERVER_SIDE, FORCING_CONFLICTS] {
        let (manifest, claim) = tool.create(plane(), growing(&ns));
        resize(plane(), &ns, &claim);

        expect(&manifest.apply("1Gi"), 1, &["is invalid"]);
        expect(
            &run(&ns, format!("drift {}", claim.name())),
            0,
            &["DECLARED COMMIT", "1Gi 2Gi"],
        );
        expect(&manifest.apply("2Gi"), 0, &[]);
        expect(&manifest.apply("3Gi"), 0, &[]);
        assert_eq!(
            (request_of(&claim), drift(plane(), &ns, &claim)),
            (3 * GIB, Value::Null),
            "{tool:?}"
        );
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn the_policy_outlives_an_uninstall_until_nothing_drifts() {
    let plane = plane_with_policy();
    let ns = plane.namespace();
    let (manifest, claim) = SERVER_SIDE.create(plane, growing(&ns));
    let policies = || {
        plane
            .kubectl(&[
                "get",
                "mutatingadmissionpolicies,mutatingadmissionpolicybindings",
                "-oname",
            ])
            .lines()
            .count()
    };
    // As 0.2.0 left it, with the field.
    let raise = r#"{"metadata":{"annotations":{"volgrow.io/raised-from":"1Gi"}},"spec":{"resources":{"requests":{"storage":"2Gi"}}}}"#;
    plane.kubectl(&[
        "-n",
        ns.name(),
        "patch",
        "pvc",
        claim.name(),
        "--field-manager=volgrow",
        "-p",
        raise,
    ]);
    assert!(
        plane
            .plugin("doctor")
            .stdout
            .contains("A MutatingAdmissionPolicy keeps")
    );

    plane.run_helm(&["uninstall", "volgrow", "--wait"]);
    for release in ["another", "volgrow"] {
        plane.run_helm(&[
            "install",
            release,
            CHART,
            "--set=namespace.create=false,namespace.name=default",
        ]);
        let is_adopted = plane
            .run_helm(&["get", "manifest", release])
            .contains("kind: MutatingAdmissionPolicy");
        assert_eq!(is_adopted, release == "volgrow");
        plane.run_helm(&["uninstall", release]);
    }
    expect(&manifest.apply("1Gi"), 1, &["conflict"]);

    expect(&plane.plugin("cleanup -A"), 0, &["--drop-protection"]);
    expect(&manifest.apply("1Gi"), 0, &[]);
    assert_eq!((request_of(&claim), policies()), (2 * GIB, 2));
    expect(
        &plane.plugin("cleanup -A --drop-protection --dry-run"),
        0,
        &["deleted (dry run)"],
    );

    expect(&manifest.apply("2Gi"), 0, &[]);
    expect(
        &plane.plugin("cleanup -A"),
        0,
        &["mutatingadmissionpolicy/volgrow-keep-raised-size deleted"],
    );
    assert_eq!(policies(), 0);
    assert!(
        !claim.get().to_string().contains("volgrow"),
        "{}",
        claim.get()
    );
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn repeating_an_interrupted_resize_gives_up_the_field() {
    let ns = protected().namespace();
    let (manifest, claim) = SERVER_SIDE.create(protected(), growing(&ns));
    let command = format!("resize {} --to 2Gi --yes", claim.name());
    let raise = r#"{"metadata":{"annotations":{"volgrow.io/raised-from":"1Gi"}},"spec":{"resources":{"requests":{"storage":"2Gi"}}}}"#;
    protected().kubectl(&[
        "-n",
        ns.name(),
        "patch",
        "pvc",
        claim.name(),
        "--field-manager=kubectl-volgrow",
        "-p",
        raise,
    ]);
    claim.controller(Mode::Recovery).start();
    claim.controller(Mode::Recovery).finish_without_node();
    expect(&manifest.apply("1Gi"), 1, &["conflict"]);

    expect(&ask(protected(), &ns, command), 0, &[]);

    expect(&manifest.apply("1Gi"), 0, &[]);
}
