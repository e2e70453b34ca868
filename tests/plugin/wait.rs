//! `wait`, and `status --watch`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use volgrow_lab::{Failure, Image, MIB, Mode};

use crate::*;

/// Starts a command. The function reads on to a line with this text, and tells whether there was one.
fn follow(ns: &Namespace, arguments: &str) -> (Child, impl FnMut(&str) -> bool + use<>) {
    let mut command = plane().plugin_command(&format!("{arguments} -n {}", ns.name()));
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, move |text: &str| {
        lines.any(|line| line.unwrap().contains(text))
    })
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_size_that_is_only_declared_does_not_end_the_wait() {
    let (node, ns) = (served_node(), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let _agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");
    volume.claim.request(GIB);
    let name = volume.claim.name();
    let (mut waiting, mut reads) = follow(&ns, &format!("wait {name} --timeout 2m"));
    assert!(reads("WaitingForController"));

    volume.claim.controller(Mode::Recovery).start();
    volume
        .claim
        .controller(Mode::Recovery)
        .finish_without_node();
    assert!(reads("DeviceTooSmall"));
    expect(
        &run(&ns, format!("wait {name} --timeout 1s")),
        1,
        &["timed out"],
    );
    volume.image.resize(GIB);

    assert!(reads("measured 1Gi"));
    assert!(node.filesystem_size(&volume) > 900 * MIB);
    assert!(waiting.wait().unwrap().success());
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_blocked_or_deleted_claim_ends_it() {
    let ns = plane().namespace();
    let [refused, deleted] = [(); 2].map(|()| unused_claim(&ns));
    refused.request(2 * GIB);
    refused.controller(Mode::Recovery).start();
    refused.controller(Mode::Recovery).fail(Failure::Infeasible);
    expect(
        &run(&ns, format!("wait {}", refused.name())),
        4,
        &["Blocked (ControllerFailed)"],
    );

    let (waiting, mut reads) = follow(&ns, &format!("wait {} --timeout 2m", deleted.name()));
    assert!(reads("NotMounted"));
    drop(deleted);
    expect(
        &waiting.wait_with_output().unwrap().into(),
        1,
        &["was deleted"],
    );
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_watch_prints_each_change_and_ends_quietly_with_its_reader() {
    let ns = plane().namespace();
    let claim = unused_claim(&ns);
    let (watching, mut reads) = follow(&ns, "status --watch");
    assert!(reads("CLAIM") && reads("Unmeasured"));
    claim.request(2 * GIB);
    assert!(reads("WaitingForController"));

    drop(reads);
    claim.request(3 * GIB);

    let output = Output::from(watching.wait_with_output().unwrap());
    assert_eq!((output.status, output.stderr.as_str()), (0, ""));
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn it_gives_up_on_a_volume_that_no_agent_will_measure() {
    let (served, unserved, ns) = (served_node(), BareNode::new(plane()), plane().namespace());
    let [unused, unreported, agentless] = [(); 3].map(|()| unused_claim(&ns));
    let _pods = (served.pod(&unreported), unserved.pod(&agentless));
    let waits = [
        (unused.name(), "is used by no pod"),
        (unreported.name(), "lack of a report"),
        (agentless.name(), "agent is not ready"),
    ];
    for ((waiting, _reads), why) in
        waits.map(|(name, why)| (follow(&ns, &format!("wait {name}")), why))
    {
        expect(
            &waiting.wait_with_output().unwrap().into(),
            1,
            &[why, "no agent will measure it"],
        );
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn after_a_remedy_the_agent_gets_time_to_look_again() {
    let (node, ns) = (served_node(), plane().namespace());
    let volume = node.mount(unused_claim(&ns), Image::xfs(320 * MIB), "csi", "/mount");
    node.sh(&format!("mount -o remount,ro {}", volume.path));
    volume.image.resize(GIB);
    let agent = node.agent(&[]);
    volume.claim.wait_for_state("Blocked");
    let wait = format!("wait {}", volume.claim.name());
    expect(&run(&ns, &wait), 4, &["Blocked"]);

    agent.signal("STOP");
    node.sh(&format!("mount -o remount,rw {}", volume.path));
    let (mut waiting, mut reads) = follow(&ns, &wait);
    assert!(reads("Blocked"));
    agent.signal("CONT");

    assert!(reads("measured 1Gi") && waiting.wait().unwrap().success());
}
