//! The chart and the image that `scripts/release` makes take over in mid-expansion.

use volgrow_lab::{GIB, MIB, Mode, eventually};

use crate::{cluster, expect};

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn an_upgrade_disturbs_no_pod_and_loses_no_report() {
    let ns = cluster().exclusive_namespace();
    let release = cluster().next_release();
    let disk = cluster().guest().scsi_disk(64 * MIB);
    let disk = disk.formatted("ext4");
    let claim = ns
        .claim(&cluster().csi_volume(disk.path()), 64 * MIB)
        .create();
    let pod = claim.writer();
    let grow = |size| {
        disk.resize(size);
        expect::completion(&ns, &claim, &pod, size);
        eventually("the report", || claim.report()["lastGrowth"]["to"] == size);
    };
    claim.expand(GIB, Mode::Recovery);
    grow(GIB);
    claim.expand(2 * GIB, Mode::Recovery);
    expect::report(&claim, "Waiting", "DeviceTooSmall");
    let before = claim.report();

    cluster().agent().upgrade_to(&release);

    eventually("the new agent's measurement", || {
        cluster().agent().http("/metrics").contains(claim.name())
    });
    let after = claim.report();
    for field in ["since", "target", "inUse", "lastGrowth"] {
        assert_eq!(after[field], before[field], "{field}");
    }
    grow(2 * GIB);
}
