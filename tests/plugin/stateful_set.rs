//! A size that a StatefulSet declares: what the agent makes of it, and what the plugin shows.

use std::process::Stdio;

use serde_json::{Value, json};
use volgrow_lab::{BareNode, BareVolume, Claim, GIB, Namespace, Output, StatefulSet, eventually};

use crate::{expect, plane, request_of, run, served_node};

const SIZE: &str = "size.volgrow.io/data";
const LIMIT: &str = "volgrow.io/statefulset-limit";

pub fn set_on(node: &BareNode, ns: &Namespace, replicas: u32) -> StatefulSet {
    let mut set = ns.stateful_set(replicas, GIB);
    set.manifest["spec"]["template"]["spec"]["nodeName"] = node.name.as_str().into();
    set.create();
    set
}

/// Waits for the agent's request, and plays the controller.
#[track_caller]
fn grant(volume: &BareVolume, size: u64) {
    eventually("the request", || request_of(&volume.claim) == size);
    volume.grant(size);
}

fn events(claim: &Claim, text: &str) -> usize {
    let events = claim.events();
    events.iter().filter(|it| it.message.contains(text)).count()
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn every_replica_gets_the_declared_size_now_and_after_a_scale_up() {
    let (node, ns) = (served_node(), plane().namespace());
    let set = set_on(&node, &ns, 2);
    let volumes = [0, 1].map(|ordinal| node.replica(&set, ordinal, GIB));
    let _agent = node.agent(&["--statefulsets", "--auto-grow"]);
    set.annotate(SIZE, "2Gi");
    volumes.iter().for_each(|it| it.claim.wait_for_state("Ok"));
    expect(
        &run(&ns, "wait sts/db --timeout 0"),
        4,
        &["DeclaredSizeOff", LIMIT],
    );
    assert_eq!(request_of(&volumes[0].claim), GIB);

    set.annotate_class(LIMIT, "10Gi");
    grant(&volumes[0], 2 * GIB);
    let texts = [
        "db: 2 replicas",
        "Template data: 1Gi, declared 2Gi",
        "data-db-1 1Gi smaller than the largest",
    ];
    expect(&run(&ns, "status sts/db"), 0, &texts);
    expect(&run(&ns, "explain sts/db"), 0, &texts);
    grant(&volumes[1], 2 * GIB);

    set.scale(3);
    let mut wait = plane().plugin_command(&format!("wait sts/db -n {}", ns.name()));
    let wait = wait.stdout(Stdio::piped()).spawn().unwrap();
    let third = node.replica(&set, 2, GIB);
    grant(&third, 2 * GIB);
    expect(
        &wait.wait_with_output().map(Output::from).unwrap(),
        0,
        &["data-db-2: measured 2Gi"],
    );
    assert_eq!(set.template_size(), GIB);

    // Automatic growth goes on from there, and the declared size takes nothing back.
    set.annotate_class("volgrow.io/auto-limit", "9Gi");
    node.fill(&volumes[0]);
    grant(&volumes[0], 3 * GIB);
    assert_eq!(
        events(&volumes[0].claim, "The StatefulSet db declares 2Gi"),
        1
    );

    set.scale(2);
    drop(third.pod);
    let summary =
        run(&ns, "status sts/db -o json").json()["statefulSets"][0]["templates"][0].take();
    let claims = summary["claims"].as_array().unwrap().iter();
    let claims: Value = claims
        .map(|it| json!([it["size"], it["standing"]]))
        .collect();
    assert_eq!(
        claims,
        json!([
            [3 * GIB, "replica"],
            [2 * GIB, "smaller"],
            [2 * GIB, "scaledAway"]
        ])
    );
    expect(&run(&ns, "wait sts/db --timeout 0"), 0, &[]);
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn a_mistake_is_named_in_the_report_and_in_one_event_and_grows_nothing() {
    let (node, ns) = (served_node(), plane().namespace());
    let set = set_on(&node, &ns, 1);
    let volume = node.replica(&set, 0, GIB);
    let (claim, path, image) = (&volume.claim, &volume.path, volume.image.path());
    node.sh(&format!(
        "umount {path}; mount -o loop,sizelimit={} {image} {path}",
        4 * GIB
    ));
    set.annotate_class(LIMIT, "10Gi");
    let mut agent = node.agent(&["--statefulsets"]);
    let mistakes = [
        (
            "size.volgrow.io/dta",
            "2Gi",
            "names no claim template: it has data",
        ),
        (SIZE, "plenty", "size.volgrow.io/data is"),
        (SIZE, "11Gi", "statefulset-limit is 10Gi"),
        (SIZE, "5Gi", "allows 4Gi at most"),
    ];
    for (key, value, text) in mistakes {
        set.annotate(key, value);
        eventually(text, || {
            claim.report()["warnings"].to_string().contains(text) && events(claim, text) > 0
        });
        drop(agent);
        agent = node.agent(&["--statefulsets"]);
        expect(&run(&ns, "wait sts/db --timeout 0"), 4, &[text]);
        expect(
            &run(&ns, "status sts/db --problems"),
            0,
            &["data-db-0", text],
        );
        assert_eq!(request_of(claim), GIB);
        set.annotate(key, Value::Null);
    }
    set.annotate("size.volgrow.io/DATA", " 2 gib ");
    grant(&volume, 2 * GIB);
    assert_eq!(mistakes.map(|(_, _, text)| events(claim, text)), [1; 4]);
}
