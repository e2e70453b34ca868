//! One claim in use on two nodes.

use volgrow_lab::{BareNode, GIB, Image, MIB, Mode, driverless_csi, eventually};

use crate::chances::two_reports;
use crate::{accepted_claim_writes, agent_writes, assert_count, plane, wait_for_reason};

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_raw_volume_is_refreshed_on_both_and_its_report_does_not_flap() {
    let (nodes, ns) = (
        [BareNode::new(plane()), BareNode::new(plane())],
        plane().namespace(),
    );
    let image = Image::blank(64 * MIB);
    let claim = ns
        .claim(driverless_csi(), 64 * MIB)
        .block()
        .access_mode("ReadWriteMany")
        .create();
    let uses = nodes.each_ref().map(|node| node.map(&claim, &image));
    let _agents = nodes.each_ref().map(|node| node.agent(&[]));
    claim.wait_for_state("Ok");

    // In a backend's order: a disk that grew before the request would earn a report of its own.
    let controller = claim.controller(Mode::Recovery);
    claim.request(GIB);
    controller.start();
    image.resize(GIB);
    controller.finish();

    for (node, (_, device)) in nodes.iter().zip(&uses) {
        eventually("the refresh", || node.device_size(device) == GIB);
    }
    let finished = serde_json::json!({"capacity": {"storage": "1Gi"}, "conditions": null, "allocatedResourceStatuses": null});
    eventually("the new report", || claim.report()["inUse"] == GIB);
    plane().patch(
        &format!("{}/status", claim.path()),
        &serde_json::json!({"status": finished}),
    );
    two_reports(&claim);
    assert_count(2 + 2, || accepted_claim_writes(&ns));

    let author = nodes
        .iter()
        .position(|node| claim.report()["node"] == node.name)
        .unwrap();
    uses[author].0.delete();
    eventually("the other node to take over", || {
        claim.report()["node"] == nodes[1 - author].name
    });
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_filesystem_that_several_nodes_may_write_is_left_alone() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let claim = ns
        .claim(driverless_csi(), 320 * MIB)
        .access_mode("ReadWriteMany")
        .create();
    let volume = node.mount(claim, Image::xfs(320 * MIB), "csi", "/mount");
    let _agent = node.agent(&[]);

    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);

    wait_for_reason(&volume.claim, "MultiNodeFilesystem");
    two_reports(&volume.claim);
    assert_eq!(
        (node.device_size(&volume.device), agent_writes(&ns, "pods")),
        (320 * MIB, 0)
    );
}
