//! The agent as a service: logs, health, signals, outages and load.

use serde_json::json;
use volgrow_lab::{BareNode, BareVolume, GIB, MIB, Mode, eventually, eventually_within};

use crate::chances::two_reports;
use crate::{agent_writes, assert_count, own_plane, plane, wait_until_let_go};

/// Until the file `thaw` exists, or a minute has passed: a frozen filesystem would outlive a failed test.
pub fn freeze(node: &BareNode, volume: &BareVolume) {
    node.sh(&format!(
        "fsfreeze --freeze {0}; setsid sh -c 'timeout 60 sh -c \"until test -e thaw; do sleep 0.1; done\"; fsfreeze --unfreeze {0}' >/dev/null 2>&1 &",
        volume.path
    ));
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn each_change_is_logged_before_and_after_and_sigterm_is_clean() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let mut agent = node.agent(&[]);
    assert_eq!(agent.http("/livez").0, 200);
    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);
    eventually("the nudge", || volume.pod.annotation("volgrow.io/nudge"));

    agent.signal("TERM");

    assert_eq!(agent.process.wait().unwrap().code(), Some(0));
    let records = agent.records();
    let told: Vec<_> = records
        .iter()
        .map(|record| record["message"].as_str().unwrap())
        .filter(|&m| m != "reported")
        .collect();
    let changes = [
        "growing",
        "grew",
        "growing",
        "grew",
        "nudging kubelet",
        "nudged kubelet",
    ];
    assert_eq!((told[0], told.last()), ("starting", Some(&"stopped")));
    assert_eq!(
        told.iter()
            .filter(|m| changes.contains(m))
            .copied()
            .collect::<Vec<_>>(),
        changes
    );
    let nudging = records
        .iter()
        .find(|record| record["message"] == "nudging kubelet");
    assert_eq!(nudging.unwrap()["to"], "1Gi");
    let grew = records
        .iter()
        .rfind(|record| record["message"] == "grew")
        .unwrap();
    assert_eq!((&grew["kind"], &grew["to"]), (&json!("xfs"), &json!(GIB)));
    assert_eq!(grew["span"]["pvc"], volume.claim.name());
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn an_idle_agent_writes_nothing_and_holds_nothing_also_after_a_kill() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    volume.image.resize(GIB);
    plane().patch(
        &volume.claim.volume_path(),
        &json!({"spec": {"capacity": {"storage": "1Gi"}}}),
    );
    let killed = node.agent(&[]);
    eventually("the growth", || {
        volume.claim.report()["lastGrowth"]["to"] == GIB
    });
    eventually("the audit log to show it", || {
        agent_writes(&ns, "persistentvolumeclaims") > 0
    });
    drop(killed);
    let writes = agent_writes(&ns, "persistentvolumeclaims");

    let agent = node.agent(&[]);

    eventually("the volume to be measured", || {
        agent.http("/metrics").1.contains(volume.claim.name())
    });
    two_reports(&volume.claim);
    assert_count(writes + 2, || agent_writes(&ns, "persistentvolumeclaims"));
    // It reads sysfs for an instant whenever another test resizes a loop device.
    eventually_within(
        std::time::Duration::from_secs(2),
        "no open file of a volume",
        || {
            let open = node.sh(&format!("ls -l /proc/{}/fd | cat", agent.process.id()));
            match open.contains("socket") && !open.contains(&node.root) && !open.contains("loop") {
                true => Ok(()),
                false => Err(open),
            }
        },
    );
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_frozen_filesystem_delays_no_other() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let [frozen, healthy] = [(); 2].map(|()| node.volume(&ns, 320 * MIB));
    let _agent = node.agent(&[]);
    freeze(&node, &frozen);
    let expand = |volume: &BareVolume| {
        volume.image.resize(GIB);
        volume.claim.expand(GIB, Mode::Recovery);
    };

    expand(&frozen);
    frozen.claim.wait_for_state("Growing");
    expand(&healthy);

    eventually("the healthy one's nudge", || {
        healthy.pod.annotation("volgrow.io/nudge")
    });
    assert_eq!(frozen.pod.annotation("volgrow.io/nudge"), None);
    node.sh("touch thaw");
    eventually("the frozen one's nudge", || {
        frozen.pod.annotation("volgrow.io/nudge")
    });
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_claim_that_is_ignored_in_mid_growth_loses_its_series_and_report() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let agent = node.agent(&[]);
    freeze(&node, &volume);
    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);
    volume.claim.wait_for_state("Growing");

    volume.claim.annotate("volgrow.io/policy", "ignore");

    wait_until_let_go(&agent, &volume.claim);
    eventually("the report to go", || volume.claim.report().is_null());
    assert!(node.filesystem_size(&volume) < 320 * MIB);
    node.sh("touch thaw");
    eventually("the call to end", || {
        node.filesystem_size(&volume) > 900 * MIB
    });
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn without_its_node_object_the_agent_says_so_and_is_not_ready() {
    // The pods of a deleted node are collected, and the agent's token with them, only much later.
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");

    plane().delete(&format!("/api/v1/nodes/{}", node.name));

    eventually("the agent to notice", || {
        agent.http("/readyz") == (503, "the Node object has been deleted\n".into())
    });
    let says_so = |record: &serde_json::Value| {
        record["level"] == "ERROR" && record["message"].to_string().contains("Node object")
    };
    assert!(agent.records().iter().any(says_so));
    plane().add_node(&node.name);
    eventually("the agent to serve again", || {
        agent.http("/readyz").0 == 200 && agent.http("/metrics").1.contains(volume.claim.name())
    });
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn the_agent_outlasts_an_api_server_restart() {
    let plane = own_plane(&[]);
    let (node, ns) = (BareNode::new(plane), plane.namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");

    plane.stop_api_server();
    eventually("the agent to notice", || agent.http("/readyz").0 == 503);
    assert_eq!(agent.http("/livez").0, 200);
    plane.start_api_server();
    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);

    eventually("the nudge", || volume.pod.annotation("volgrow.io/nudge"));
    assert_eq!(agent.http("/readyz").0, 200);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn agents_in_a_larger_cluster_start_further_apart() {
    let plane = own_plane(&["--set=nodeSelector.absent=node"]);
    let node = BareNode::new(plane);
    let wait = || node.unready_agent(&[]).startup_delay().as_millis();
    assert_eq!(wait(), 0);

    (0..50).for_each(|n| plane.add_node(&format!("other-{n}")));

    let waits = [(); 12].map(|()| wait());
    assert!(waits.iter().all(|&ms| ms <= 2000), "{waits:?}");
    assert!(
        waits.iter().any(|&ms| ms.abs_diff(waits[0]) > 200),
        "{waits:?}"
    );
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn watches_that_broke_are_resumed_without_a_list() {
    let plane = own_plane(&["--set=nodeSelector.absent=node"]);
    let (node, ns) = (BareNode::new(plane), plane.namespace());
    let _agent = node.agent(&[]);
    let volume = node.volume(&ns, 320 * MIB);
    volume.claim.wait_for_state("Ok");
    let lists = plane.all_agent_lists();
    assert!(!lists.is_empty());

    plane.reset_connections();
    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);

    eventually("the nudge", || volume.pod.annotation("volgrow.io/nudge"));
    // The reads of the claim and its PV that come before a nudge are lists by name.
    assert_eq!(plane.all_agent_lists().len(), lists.len() + 2);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn hundreds_of_watches_share_a_few_connections_and_block_no_write() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let crowd = ns.pod(json!({"emptyDir": {}})).edit(|pod| {
        pod["spec"]["nodeName"] = node.name.as_str().into();
        let claims = (0..250).map(|n| json!({"name": format!("v{n}"), "persistentVolumeClaim": {"claimName": format!("c{n}")}}));
        pod["spec"]["volumes"].as_array_mut().unwrap().extend(claims);
    });
    let _crowd = crowd.create();
    let agent = node.agent(&[]);

    let volume = node.volume(&ns, 320 * MIB);
    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);

    eventually("the nudge", || volume.pod.annotation("volgrow.io/nudge"));
    let connections = agent.connections().len();
    assert!(connections <= 8, "{connections}");

    let requests = eventually("every claim's list and watch", || {
        Some(plane().agent_requests(&node.name)).filter(|requests| requests.len() > 500)
    });
    // A lower bound, so no slow machine fails it: past its burst, the agent sends 50 a second.
    let span = requests[500].duration_since(requests[0]);
    assert!(span.as_secs() >= 7, "500 requests within {span:#}");
}
