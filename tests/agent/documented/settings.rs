//! The annotations and flags with which people steer the agent, each by its effect.

use serde_json::json;
use volgrow_lab::pattern::wait_for_match;
use volgrow_lab::{GIB, MIB, eventually};

use super::scenarios::Stage;
use crate::{plane, request_of};

type Pairs = &'static [(&'static str, &'static str)];

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn the_class_sets_the_policy_and_the_rest_can_only_narrow_it() {
    let stage = Stage::new();
    let claim = stage.claim(GIB).annotation("volgrow.io/policy", "grow");
    let volume = stage.mount(claim, GIB, GIB);
    let claim = &volume.claim;
    let node = format!("/api/v1/nodes/{}", stage.node.name);
    let set = |path: &str, policy| {
        plane().patch(
            path,
            &json!({"metadata": {"annotations": {"volgrow.io/policy": policy}}}),
        );
    };
    let becomes = |policy: Option<&str>| {
        eventually(&format!("the policy {policy:?}"), || {
            claim.report()["policy"].as_str() == policy
        });
    };

    let agent = stage.node.agent(&["--default-policy=observe"]);
    becomes(Some("observe"));
    for (path, policy, in_force) in [
        (&claim.class_path(), " Grow ", Some("grow")),
        (&node, "observe", Some("observe")),
        (&node, "grow", Some("grow")),
        (&claim.path(), "ignore", None),
        (&claim.path(), "grow", Some("grow")),
    ] {
        set(path, policy);
        becomes(in_force);
    }
    drop(agent);
    let _agent = stage.node.agent(&["--policy=observe"]);
    becomes(Some("observe"));
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn automatic_growth_follows_its_settings() {
    const FULL: &str = "fallocate -l $(($(df -B1 --output=avail . | tail -n 1) * 95 / 100)) data";
    const HALF_FULL: &str = "fallocate -l 500M data";
    const MANY_FILES: &str = "xfs_growfs -m 1 .; touch {1..5000}";
    // The claim's size, the class's and the claim's settings, its contents, and the new request.
    #[rustfmt::skip]
    let cases: [(u64, Pairs, Pairs, &str, u64); 8] = [
        (10 * GIB, &[], &[], FULL, 12 * GIB),
        (GIB, &[("step", "3Gi")], &[], FULL, 4 * GIB),
        (GIB, &[("step", "3Gi")], &[("step", "400%")], FULL, 5 * GIB),
        (GIB, &[("step", "5Gi"), ("max-step", "2Gi")], &[], FULL, 3 * GIB),
        (GIB, &[], &[("limit", "1536Mi")], FULL, 1536 * MIB),
        (GIB, &[("min-free", "60%")], &[], HALF_FULL, 2 * GIB),
        (GIB, &[], &[("min-free", "600Mi")], HALF_FULL, 2 * GIB),
        (GIB, &[("min-free-inodes", "90%")], &[], MANY_FILES, 2 * GIB),
    ];
    let stage = Stage::new();
    let volumes = cases.map(|(size, on_class, on_claim, contents, _)| {
        let mut claim = stage
            .claim(size)
            .class_annotation("volgrow.io/auto-limit", "99Gi");
        for (key, value) in on_class {
            claim = claim.class_annotation(&format!("volgrow.io/auto-{key}"), value);
        }
        for (key, value) in on_claim {
            claim = claim.annotation(&format!("volgrow.io/auto-{key}"), value);
        }
        let volume = stage.mount(claim, size, size);
        stage.node.sh(&format!("cd {}; {contents}", volume.path));
        volume
    });
    let opted_out = stage.mount_full(
        stage
            .auto_claim("9Gi")
            .annotation("volgrow.io/auto-limit", "off"),
    );
    let owned = stage.auto_claim("9Gi").edit_claim(|claim| {
        claim["metadata"]["labels"] = json!({"strimzi.io/cluster": "db"});
    });
    let owned = stage.mount_full(owned);

    let _agent = stage.node.agent(&["--auto-grow"]);

    for (volume, case @ (size, .., request)) in volumes.iter().zip(cases) {
        eventually(&format!("{case:?}"), || request_of(&volume.claim) > size);
        assert_eq!(request_of(&volume.claim), request, "{case:?}");
    }
    opted_out.claim.wait_for_state("Ok");
    assert!(opted_out.claim.report()["auto"].is_null());

    let left_alone = json!({"warnings": [{"reason": "AutoLeftAlone"}]});
    wait_for_match("an operator's claim", &left_alone, || owned.claim.report());
    let allowed = json!({"metadata": {"annotations": {"volgrow.io/auto-operator-owned": "true"}}});
    plane().patch(&owned.claim.class_path(), &allowed);
    eventually("its request", || request_of(&owned.claim) == 2 * GIB);
}
