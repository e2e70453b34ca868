//! Volumes that predate CSI.

use serde_json::json;
use volgrow_lab::{GIB, MIB, eventually};

use crate::{cluster, expect};

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_migrated_volume_is_pending_by_the_controller_managers_annotation() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let volume = cluster().migrated_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();

    claim.request(GIB);
    eventually("the annotation", || {
        claim.annotation("volume.kubernetes.io/storage-resizer")
    });
    disk.resize(GIB);
    // No condition and no other annotation says that the node's step is due.
    cluster().patch(
        &claim.volume_path(),
        &json!({"spec": {"capacity": {"storage": "1Gi"}}}),
    );

    expect::completion(&ns, &claim, &pod, GIB);
    expect::grown_by_the_agent(&claim, GIB);
    assert_eq!(volume.calls("NodeExpandVolume"), 1);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn an_iscsi_filesystem_grows_to_its_request_and_kubelet_stays_quiet() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let target = disk.serve_over_iscsi();
    let claim = ns.claim(&target, 64 * MIB).create();
    let pod = claim.writer();

    disk.resize(GIB);
    claim.request(GIB);

    expect::space(&pod, GIB);
    expect::warning(&claim, "StatusNotUpdated");
    pod.touch();
    assert!(expect::kubelet_chatter(&ns, &claim) < 5);
    assert_eq!(
        (claim.volume_capacity(), claim.capacity()),
        (64 * MIB, 64 * MIB)
    );
    pod.delete();
    pod.wait_until_gone();
}

/// This is why the docs say to raise the request instead.
#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_raw_iscsi_volume_follows_its_pv_too_but_kubelet_then_loops() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB);
    let target = disk.serve_over_iscsi();
    let claim = ns.claim(&target, 64 * MIB).block().create();
    let pod = claim.writer();

    disk.resize(GIB);
    cluster().patch(
        &claim.volume_path(),
        &json!({"spec": {"capacity": {"storage": "1Gi"}}}),
    );

    expect::space(&pod, GIB);
    expect::no_nudge(&ns, &claim);
    pod.touch();
    eventually("kubelet to loop", || {
        expect::kubelet_chatter(&ns, &claim) >= 5
    });
    assert_eq!(claim.capacity(), 64 * MIB);
    pod.delete();
    pod.wait_until_gone();
}
