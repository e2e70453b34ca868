//! Layered volumes, grown from inside the DaemonSet's pod.

use volgrow_lab::{GIB, MIB, Mode};

use crate::{cluster, expect};

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_partition_grows_to_the_target_once_its_class_allows_it() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(4 * GIB);
    let partition = cluster()
        .guest()
        .partition(disk.path(), "label: gpt\n,64M")
        .remove(0);
    cluster().guest().sh(format!("mkfs.ext4 -q {partition}"));
    let volume = cluster().csi_volume(&partition);
    let claim = ns
        .claim(&volume, 64 * MIB)
        .annotation("volgrow.io/grow-partition", "true")
        .create();
    let pod = claim.writer();

    claim.expand(GIB, Mode::Recovery);
    expect::report(&claim, "Blocked", "PartitionGrowthDisabled");
    let allow =
        serde_json::json!({"metadata": {"annotations": {"volgrow.io/grow-partition": "true"}}});
    cluster().patch(&claim.class_path(), &allow);

    claim.wait_for_capacity(GIB);
    expect::space(&pod, GIB);
    assert_eq!(
        cluster()
            .guest()
            .sh(format!("blockdev --getsize64 {partition}")),
        GIB.to_string()
    );
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_disk_that_goes_offline_is_named_at_the_next_sample() {
    let ns = cluster().namespace();
    let disk = cluster().guest().scsi_disk(64 * MIB);
    let claim = ns.claim(&disk, 64 * MIB).block().create();
    let _pod = claim.pod().script("exec sleep 9999").create();
    claim.wait_for_state("Ok");
    let state = format!("/sys/block/{}/device/state", &disk.path()[5..]);

    cluster().guest().sh(format!("echo offline >{state}"));
    expect::report(&claim, "Unknown", "MeasurementFailed");
    assert!(
        claim
            .annotation("volgrow.io/message")
            .unwrap()
            .contains("is offline")
    );

    cluster().guest().sh(format!("echo running >{state}"));
    claim.wait_for_state("Ok");
}
