//! A report that nobody would keep up is removed: once, and even if that takes several attempts.

use std::time::{Duration, Instant};

use serde_json::json;
use volgrow_lab::{
    AgentProcess, BareNode, Claim, GIB, Image, MIB, Mode, Namespace, driverless_csi, eventually,
};

use crate::chances::{two_passes, wait_for_watchers};
use crate::{
    accepted_claim_writes, agent_writes, assert_count, forbid, own_plane, plane, wait_until_let_go,
};

/// Runs `act` while an unrelated class keeps changing, which wakes every claim's task.
fn amid_distractions(act: impl FnOnce() + Send) {
    let elsewhere = plane().namespace();
    let bystander = elsewhere.claim(driverless_csi(), GIB).create();
    std::thread::scope(|scope| {
        let acting = scope.spawn(act);
        for n in (1..).take_while(|_| !acting.is_finished()) {
            let cooldown = json!({"volgrow.io/auto-cooldown": format!("{n}s")});
            plane().patch(
                &bystander.class_path(),
                &json!({"metadata": {"annotations": cooldown}}),
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    });
}

fn refused_writes(ns: &Namespace) -> usize {
    let refused = |write: &&volgrow_lab::Write| write.by_agent() && write.code == 422;
    ns.audit().iter().filter(refused).count()
}

fn raw_claim(ns: &Namespace, access_mode: &str) -> Claim {
    let claim = ns.claim(driverless_csi(), 64 * MIB).block();
    claim.access_mode(access_mode).create()
}

/// Hands the claim to its controller, so that a withdrawal has to wait.
fn begin_the_controllers_turn(agent: &AgentProcess, claim: &Claim) {
    claim.request(GIB);
    claim.controller(Mode::Recovery).start();
    two_passes(agent, claim);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn an_ignored_claim_loses_the_report_that_nobody_would_keep_up() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let _agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");

    volume.claim.annotate("volgrow.io/policy", "ignore");
    eventually("the report to go", || volume.claim.report().is_null());
    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);

    volume.claim.annotate("volgrow.io/policy", "observe");
    volume.claim.wait_for_state("Short");
    assert_count(2 + 1, || agent_writes(&ns, "persistentvolumeclaims"));
    assert_eq!(node.device_size(&volume.device), 320 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn other_news_before_the_watch_shows_a_withdrawal_does_not_repeat_it() {
    const ROUNDS: usize = 30;
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let claim = &volume.claim;
    let _agent = node.agent(&[]);
    claim.wait_for_state("Ok");

    amid_distractions(|| {
        for _ in 0..ROUNDS {
            claim.annotate("volgrow.io/policy", "grow");
            claim.wait_for_state("Ok");
            claim.annotate("volgrow.io/policy", "ignore");
            eventually("the report to go", || claim.report().is_null());
        }
    });

    claim.annotate("volgrow.io/policy", "grow");
    claim.wait_for_state("Ok");
    assert_count(2 * ROUNDS + 1, || {
        agent_writes(&ns, "persistentvolumeclaims")
    });
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_refused_withdrawal_is_tried_again_and_not_hammered() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let claim = &volume.claim;
    let _agent = node.agent(&[]);
    claim.wait_for_state("Ok");
    let refusal = forbid("persistentvolumeclaims", ns.name(), &claim.path());

    let began = Instant::now();
    claim.annotate("volgrow.io/policy", "ignore");
    eventually("the refusal", || refused_writes(&ns) > 0);
    amid_distractions(|| eventually("two more attempts", || refused_writes(&ns) >= 3));

    // The pause starts at a second and doubles.
    let attempts = refused_writes(&ns);
    let allowed = 1 + (began.elapsed().as_secs() + 1).ilog2() as usize;
    assert!(attempts <= allowed, "{attempts} of {allowed}");
    plane().delete(&refusal);
    eventually("the report to go", || claim.report().is_null());
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_node_that_has_left_a_shared_claim_withdraws_after_a_refusal_too() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let image = Image::blank(64 * MIB);
    let claim = raw_claim(&ns, "ReadWriteMany");
    let (pod, _device) = node.map(&claim, &image);
    let agent = node.agent(&[]);
    claim.wait_for_state("Ok");
    let refusal = forbid("persistentvolumeclaims", ns.name(), &claim.path());

    pod.delete();

    eventually("the refusal", || refused_writes(&ns) > 0);
    assert!(!agent.http("/metrics").1.contains(claim.name()));
    plane().delete(&refusal);
    eventually("the report to go", || claim.report().is_null());
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn an_agent_told_to_ignore_everything_withdraws_nothing_even_when_the_pod_goes() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let earlier = node.agent(&[]);
    volume.claim.wait_for_state("Ok");
    drop(earlier);
    wait_for_watchers(&volume.claim, 0);
    let _agent = node.agent(&["--policy=ignore"]);
    wait_for_watchers(&volume.claim, 1);

    volume.pod.delete();

    wait_for_watchers(&volume.claim, 0);
    assert_eq!(agent_writes(&ns, "persistentvolumeclaims"), 1);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_waiting_withdrawal_is_dropped_when_a_pod_returns_to_the_node() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let (claim, image) = (raw_claim(&ns, "ReadWriteMany"), Image::blank(64 * MIB));
    let (first, _device) = node.map(&claim, &image);
    let agent = node.agent(&[]);
    claim.wait_for_state("Ok");
    begin_the_controllers_turn(&agent, &claim);
    first.delete();
    wait_until_let_go(&agent, &claim);

    let (second, _) = node.map(&claim, &image);
    two_passes(&agent, &claim);

    image.resize(GIB);
    claim.controller(Mode::Recovery).finish();
    eventually("the new report", || claim.report()["inUse"] == GIB);
    eventually("the nudge", || second.annotation("volgrow.io/nudge"));
    two_passes(&agent, &claim);
    assert_eq!(accepted_claim_writes(&ns), 2);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_waiting_withdrawal_spares_the_report_of_the_node_that_the_pod_moved_to() {
    let ([old, new], ns) = (
        [(); 2].map(|()| BareNode::new(plane())),
        plane().namespace(),
    );
    let (claim, image) = (raw_claim(&ns, "ReadWriteOnce"), Image::blank(64 * MIB));
    let (first, _device) = old.map(&claim, &image);
    let agent = old.agent(&[]);
    claim.wait_for_state("Ok");
    begin_the_controllers_turn(&agent, &claim);
    let ignore = json!({"metadata": {"annotations": {"volgrow.io/policy": "ignore"}}});
    plane().patch(&format!("/api/v1/nodes/{}", old.name), &ignore);
    wait_until_let_go(&agent, &claim);
    first.delete();
    let _second = new.map(&claim, &image);
    let other_agent = new.agent(&[]);
    two_passes(&other_agent, &claim);
    wait_for_watchers(&claim, 2);

    // Stopped, the old agent cannot remove its own report before the new one replaces it.
    agent.signal("STOP");
    image.resize(GIB);
    claim.controller(Mode::Recovery).finish();
    eventually("the new report", || claim.report()["node"] == new.name);
    agent.signal("CONT");

    wait_for_watchers(&claim, 1);
    assert_eq!(claim.report()["node"], new.name);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_waiting_withdrawal_outlasts_an_api_server_restart() {
    let plane = own_plane(&["--set=nodeSelector.absent=node"]);
    let (node, ns) = (BareNode::new(plane), plane.namespace());
    let (claim, image) = (raw_claim(&ns, "ReadWriteMany"), Image::blank(64 * MIB));
    let (pod, _device) = node.map(&claim, &image);
    let agent = node.agent(&[]);
    claim.wait_for_state("Ok");
    begin_the_controllers_turn(&agent, &claim);
    pod.delete();
    wait_until_let_go(&agent, &claim);

    plane.stop_api_server();
    eventually("the agent to notice", || {
        let metrics = agent.http("/metrics").1;
        (metrics.lines()).any(|it| it.starts_with("volgrow_watches_down") && !it.ends_with(" 0"))
    });
    plane.start_api_server();
    claim.controller(Mode::Recovery).finish();

    eventually("the report to go", || claim.report().is_null());
}
