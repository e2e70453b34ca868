//! From the last release to the files of the next, and back, each time in mid-expansion.

use volgrow_lab::{GIB, MIB, Mode, eventually};

use crate::{cluster, expect};

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn an_upgrade_and_a_rollback_disturb_no_pod_and_lose_no_report() {
    let ns = cluster().exclusive_namespace();
    let (last, next) = (cluster().last_release(), cluster().next_release());
    let disk = cluster().guest().scsi_disk(64 * MIB);
    let disk = disk.formatted("ext4");
    let claim = ns
        .claim(&cluster().csi_volume(disk.path()), 64 * MIB)
        .create();
    let pod = claim.pod().create();
    let quota = cluster().allow_priority_class();
    cluster().agent().upgrade_to(&last);
    pod.wait_until_writing();
    let grow = |size| {
        disk.resize(size);
        expect::completion(&ns, &claim, &pod, size);
        eventually("the report", || claim.report()["lastGrowth"]["to"] == size);
    };
    claim.expand(GIB, Mode::Recovery);
    grow(GIB);

    let changes: [(&dyn Fn(), _, _); 2] = [
        (
            &|| cluster().agent().upgrade_to(&next),
            env!("CARGO_PKG_VERSION"),
            2 * GIB,
        ),
        (
            &|| drop(cluster().run_helm(&["rollback", "volgrow"])),
            "0.1.0",
            3 * GIB,
        ),
    ];
    for (change, version, size) in changes {
        claim.expand(size, Mode::Recovery);
        expect::report(&claim, "Waiting", "DeviceTooSmall");
        let before = claim.report();

        change();

        cluster().agent().wait_until_ready();
        eventually("the new agent's measurement", || {
            let metrics = cluster().agent().http("/metrics");
            metrics.contains(&format!("version=\"{version}\"")) && metrics.contains(claim.name())
        });
        let after = claim.report();
        for field in ["since", "target", "inUse", "lastGrowth"] {
            assert_eq!(after[field], before[field], "{field} under {version}");
        }
        grow(size);
    }
    cluster().delete(quota);
}
