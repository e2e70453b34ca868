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
