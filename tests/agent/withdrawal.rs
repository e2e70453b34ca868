//! A report that nobody would keep up is removed: once, and even if that takes several attempts.

use std::time::{Duration, Instant};

use serde_json::json;
use volgrow_lab::{BareNode, GIB, Image, MIB, Mode, Namespace, driverless_csi, eventually};

use crate::{A_WHILE, agent_writes, allow, forbid, plane};

/// Runs `act` while an unrelated class keeps changing, which wakes every worker.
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

    std::thread::sleep(A_WHILE);
    assert_eq!(agent_writes(&ns, "persistentvolumeclaims"), 2);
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

    amid_distractions(|| {
        for _ in 0..ROUNDS {
            claim.annotate("volgrow.io/policy", "grow");
            claim.wait_for_state("Ok");
            claim.annotate("volgrow.io/policy", "ignore");
            eventually("the report to go", || claim.report().is_null());
        }
    });

    std::thread::sleep(A_WHILE);
    assert_eq!(agent_writes(&ns, "persistentvolumeclaims"), 2 * ROUNDS);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_refused_withdrawal_is_tried_again_and_not_hammered() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let claim = &volume.claim;
    let _agent = node.agent(&[]);
    claim.wait_for_state("Ok");
    forbid("persistentvolumeclaims", ns.name(), &claim.path());

    let began = Instant::now();
    claim.annotate("volgrow.io/policy", "ignore");
    eventually("the refusal", || refused_writes(&ns) > 0);
    amid_distractions(|| std::thread::sleep(A_WHILE));

    // The pause starts at a second and doubles.
    let attempts = refused_writes(&ns);
    let allowed = 1 + (began.elapsed().as_secs() + 1).ilog2() as usize;
    assert!(attempts <= allowed, "{attempts} of {allowed}");
    allow(ns.name());
    eventually("the report to go", || claim.report().is_null());
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_node_that_has_left_a_shared_claim_withdraws_after_a_refusal_too() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let image = Image::blank(64 * MIB);
    let claim = ns.claim(driverless_csi(), 64 * MIB).block();
    let claim = claim.access_mode("ReadWriteMany").create();
    let (pod, _device) = node.map(&claim, &image);
    let agent = node.agent(&[]);
    claim.wait_for_state("Ok");
    forbid("persistentvolumeclaims", ns.name(), &claim.path());

    pod.delete();

    eventually("the refusal", || refused_writes(&ns) > 0);
    assert!(!agent.http("/metrics").1.contains(claim.name()));
    allow(ns.name());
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
    let _agent = node.agent(&["--policy=ignore"]);
    std::thread::sleep(A_WHILE);

    volume.pod.delete();

    std::thread::sleep(A_WHILE);
    assert_eq!(agent_writes(&ns, "persistentvolumeclaims"), 1);
}
