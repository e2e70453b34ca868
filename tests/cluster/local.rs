//! `local` PVs, for which the agent is the missing controller.

use serde_json::json;
use volgrow_lab::{Claim, Disk, GIB, MIB, Namespace, Pod, Source};

use crate::{cluster, expect};

fn expands_in_either_order(ns: &Namespace, disk: &Disk, claim: &Claim, pod: &Pod) {
    disk.resize(GIB);
    claim.request(GIB);
    expect::completion(ns, claim, pod, GIB);

    claim.request(3 * GIB);
    disk.resize(2 * GIB);
    volgrow_lab::eventually("the shortfall", || {
        expect::report(claim, "Waiting", "DeviceTooSmall").contains("1Gi short of 3Gi")
    });
    assert_eq!((claim.volume_capacity(), claim.capacity()), (GIB, GIB));
    disk.resize(3 * GIB);
    expect::completion(ns, claim, pod, 3 * GIB);

    disk.resize(5 * GIB);
    claim.request(4 * GIB);
    expect::completion(ns, claim, pod, 4 * GIB);
    assert_eq!(claim.volume_capacity(), 4 * GIB);
    expect::grown_by_the_agent(claim, 5 * GIB);
    assert!(expect::kubelet_chatter(ns, claim) < 5);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_filesystem_on_a_device_expands_several_times() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(320 * MIB).formatted("xfs");
    let claim = ns.claim(&disk, 320 * MIB).create();
    expands_in_either_order(&ns, &disk, &claim, &claim.writer());
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_raw_device_expands_several_times() {
    let ns = cluster().namespace();
    let disk = cluster().guest().scsi_disk(64 * MIB);
    let claim = ns.claim(&disk, 64 * MIB).block().create();
    expands_in_either_order(&ns, &disk, &claim, &claim.writer());
}

fn mounted_disk() -> (Disk, String) {
    let guest = cluster().guest();
    let (disk, directory) = (guest.disk(64 * MIB).formatted("ext4"), guest.temp_dir());
    guest.sh(format!(
        "mount {} {directory}; mkdir {directory}/part",
        disk.path()
    ));
    (disk, directory)
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn the_mount_point_of_a_dedicated_filesystem_expands() {
    let ns = cluster().namespace();
    let (disk, directory) = mounted_disk();
    let claim = ns.claim(Source::local(directory), 64 * MIB).create();
    let pod = claim.writer();

    disk.resize(GIB);
    claim.request(GIB);

    expect::completion(&ns, &claim, &pod, GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_directory_on_a_shared_filesystem_is_refused() {
    let ns = cluster().namespace();
    let (disk, directory) = mounted_disk();
    let claim = ns
        .claim(Source::local(format!("{directory}/part")), 32 * MIB)
        .create();
    let pod = claim.writer();

    disk.resize(GIB);
    claim.request(GIB);

    expect::report(&claim, "Blocked", "SharedFilesystem");
    expect::no_nudge(&ns, &claim);
    assert_eq!(claim.volume_capacity(), 32 * MIB);
    assert!(pod.size() < 64 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_blocker_keeps_the_capacity_where_it_is() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let claim = ns.claim(&disk, 64 * MIB).create();
    let _pod = claim.writer();
    crate::healing::record_an_error(&disk);

    disk.resize(GIB);
    claim.request(GIB);

    let message = expect::report(&claim, "Blocked", "FilesystemErrors");
    assert!(message.contains("fsck"), "{message}");
    expect::no_nudge(&ns, &claim);
    assert_eq!(claim.volume_capacity(), 64 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_stale_allocation_is_reported_with_a_remedy_that_works() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let claim = ns.claim(&disk, 64 * MIB).create();
    let pod = claim.writer();
    let stale = json!({"status": {"allocatedResources": {"storage": "64Mi"}}});
    cluster().patch(&format!("{}/status", claim.path()), &stale);

    disk.resize(GIB);
    claim.request(GIB);

    let message = expect::report(&claim, "Blocked", "StaleAllocation");
    assert_eq!(claim.volume_capacity(), 64 * MIB);
    let (_, remedy) = message.split_once("kubectl ").expect("a command");
    cluster().kubectl(
        &remedy
            .split(' ')
            .map(|word| word.trim_matches('\''))
            .collect::<Vec<_>>(),
    );
    claim.wait_for_capacity(GIB);
    expect::space(&pod, GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_full_partition_asks_for_the_room_after_it() {
    let (ns, guest) = (cluster().namespace(), cluster().guest());
    let disk = guest.disk(4 * GIB);
    let partition = guest.partition(disk.path(), "label: gpt\n,64M").remove(0);
    guest.sh(format!("mkfs.ext4 -q {partition}"));
    let claim = (ns.claim(Source::local(&partition), 64 * MIB))
        .class_annotation("volgrow.io/grow-partition", "true")
        .class_annotation("volgrow.io/auto-limit", "1Gi")
        .create();

    let _pod = claim
        .pod()
        .script("busybox fallocate -l 50000000 /data/file; sleep 9999")
        .create();

    claim.wait_for_capacity(GIB);
    assert_eq!(
        guest.sh(format!("blockdev --getsize64 {partition}")),
        GIB.to_string()
    );
}
