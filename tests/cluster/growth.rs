//! A pending expansion, on every kind of claim.

use std::sync::Arc;

use serde_json::json;
use volgrow_lab::{Expand, GIB, MIB, Mode, eventually};

use crate::{cluster, expect};

/// The driver grows nothing here, so any space that appears is the agent's work.
fn expands(filesystem: &str, mode: Mode) {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(320 * MIB).formatted(filesystem);
    let volume = cluster().csi_volume(disk.path());
    volume.on_expand(Expand::Nothing);
    let claim = ns.claim(&volume, 320 * MIB).create();
    let pod = claim.writer();
    expect::report(&claim, "Ok", "CoversCapacity");

    disk.resize(GIB);
    claim.expand(GIB, mode);

    expect::completion(&ns, &claim, &pod, GIB);
    expect::grown_by_the_agent(&claim, GIB);
    expect::event(&claim, "VolumeGrown");
    assert_eq!(volume.calls("NodeExpandVolume"), 1);
    let report = claim.report();
    assert_eq!(report["claimUid"], claim.get()["metadata"]["uid"]);
    assert_eq!(
        (&report["inUse"], &report["layers"][0]["kind"]),
        (&json!(GIB), &json!(filesystem))
    );
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn ext4_expands_in_recovery_mode() {
    expands("ext4", Mode::Recovery);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn xfs_expands_in_legacy_mode() {
    expands("xfs", Mode::Legacy);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn btrfs_expands_in_recovery_mode() {
    expands("btrfs", Mode::Recovery);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_raw_volume_is_refreshed_and_a_filesystem_inside_it_left_alone() {
    let ns = cluster().namespace();
    let disk = cluster().guest().scsi_disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).block().create();
    let contents = disk.hash();
    let _pod = claim.pod().script("sleep 600").create();
    expect::report(&claim, "Ok", "CoversCapacity");

    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);

    expect::grown_by_the_agent(&claim, GIB);
    assert_eq!((disk.kernel_size(), disk.hash()), (GIB, contents));
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn one_claim_in_several_pods_with_sub_paths_gets_one_nudge() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pods = ["a", "b"].map(|directory| claim.pod().sub_path(directory).create());
    pods.iter().for_each(|pod| pod.wait_until_writing());

    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);

    for pod in &pods {
        expect::completion(&ns, &claim, pod, GIB);
    }
    expect::grown_by_the_agent(&claim, GIB);
    assert_eq!(
        ns.audit()
            .iter()
            .filter(|write| expect::is_nudge(write))
            .count(),
        1
    );
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_generic_ephemeral_volume_expands() {
    let ns = cluster().namespace();
    let disk = Arc::new(cluster().guest().disk(64 * MIB).formatted("ext4"));
    let volume = cluster().csi_volume(disk.path());
    let (claim, pod) = ns.claim(&volume, 64 * MIB).ephemeral();
    let pod = pod.start();
    let _resizer = claim.resizer(Mode::Recovery, &disk);

    claim.request(GIB);

    expect::grown_by_the_agent(&claim, GIB);
    claim.wait_for_capacity(GIB);
    expect::space(&pod, GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_second_expansion_during_the_first_ends_right() {
    let ns = cluster().namespace();
    let disk = Arc::new(cluster().guest().disk(64 * MIB).formatted("ext4"));
    let volume = cluster().csi_volume(disk.path());
    volume.delay_expand(expect::A_WHILE);
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();
    let _resizer = claim.resizer(Mode::Recovery, &disk);

    claim.request(512 * MIB);
    eventually("kubelet's first call", || {
        volume.calls("NodeExpandVolume") == 1
    });
    claim.request(GIB);

    claim.wait_for_capacity(GIB);
    expect::grown_by_the_agent(&claim, GIB);
    expect::space(&pod, GIB);
    // The second request fails kubelet's write, so it repeats a call, and needs no nudge for that.
    let nudges = ns.audit().into_iter().filter(expect::is_nudge).count();
    assert!(
        nudges == 2 && volume.calls("NodeExpandVolume") >= 2,
        "{nudges} nudges"
    );
    assert_eq!(claim.report()["target"], GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_request_lowered_after_a_failed_expansion_ends_right() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();
    let controller = claim.controller(Mode::Recovery);

    claim.request(900 * GIB);
    controller.start();
    controller.fail(volgrow_lab::Failure::Infeasible);
    expect::no_nudge(&ns, &claim);
    assert_eq!(claim.report()["target"], 64 * MIB);
    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);

    expect::completion(&ns, &claim, &pod, GIB);
    expect::grown_by_the_agent(&claim, GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn observing_changes_nothing_not_even_by_a_rescan() {
    let ns = cluster().namespace();
    let disk = cluster().guest().scsi_disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns
        .claim(&volume, 64 * MIB)
        .class_annotation("volgrow.io/policy", " Observe")
        .create();
    claim.annotate("volgrow.io/policy", "grow");
    let pod = claim.writer();

    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);

    expect::report(&claim, "Short", "Observing");
    expect::no_nudge(&ns, &claim);
    assert_eq!(
        (disk.kernel_size(), &claim.report()["base"]),
        (64 * MIB, &json!(GIB))
    );

    cluster().patch(
        &claim.class_path(),
        &json!({"metadata": {"annotations": null}}),
    );
    expect::grown_by_the_agent(&claim, GIB);
    expect::space(&pod, GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_blocker_is_reported_once_and_kubelet_is_not_nudged_into_it() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();
    crate::healing::record_an_error(&disk);

    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);

    expect::report(&claim, "Blocked", "FilesystemErrors");
    expect::event(&claim, "FilesystemErrors");
    expect::no_nudge(&ns, &claim);
    assert_eq!(
        claim
            .events()
            .iter()
            .filter(|event| event.reason == "FilesystemErrors")
            .count(),
        1
    );
    assert!(pod.size() < 64 * MIB);
}
