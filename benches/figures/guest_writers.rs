//! Writers as fast as the emulation allows, with a real kubelet and `auto-limit` alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use volgrow_lab::{Cluster, GIB, Mode, Namespace, eventually_within};

use crate::row::{Row, Runs, Target};

const MEBIBYTES: u32 = 3000;

pub fn on_each_filesystem() -> Vec<Row> {
    let cluster = &Cluster::start_stock();
    let alone = cluster.exclusive_namespace();
    cluster.helm(&["--set=autoGrow=true"]);
    let names = [
        ("ext4", "3000 MiB into 1Gi of ext4, with no ENOSPC"),
        ("btrfs", "3000 MiB into 1Gi of Btrfs, with no ENOSPC"),
        ("xfs", "3000 MiB into 1Gi of XFS, with no ENOSPC"),
    ];
    let row = |(filesystem, name)| {
        Row(
            name,
            Runs::of([rate(cluster, &alone, filesystem)], " MiB/s"),
            Target::None,
        )
    };
    names.map(row).into()
}

fn rate(cluster: &Cluster, parent: &Namespace, filesystem: &str) -> f64 {
    let ns = parent.sibling();
    let disk = Arc::new(cluster.guest().disk(GIB).formatted(filesystem));
    let volume = cluster.csi_volume(disk.path());
    let claim = (ns.claim(&volume, GIB))
        .class_annotation("volgrow.io/auto-limit", "20Gi")
        .create();
    let _resizer = claim.resizer(Mode::Recovery, &disk);
    let script = format!(
        "until [ -e /data/go ]; do sleep 1; done; dd if=/dev/zero of=/data/file bs=1M count={MEBIBYTES} conv=fsync"
    );
    let pod = claim
        .pod()
        .script(&script)
        .edit(|pod| pod["spec"]["restartPolicy"] = "Never".into())
        .create();
    pod.wait_until_settled();
    claim.wait_for_state("Ok");
    (cluster.guest()).write(format!("{}/go", pod.volume_on_node()), "");
    let began = Instant::now();
    let phase = eventually_within(Duration::from_mins(15), "the writer to end", || {
        Some(pod.get()["status"]["phase"].take()).filter(|it| it != "Running")
    });
    assert_eq!(phase, "Succeeded", "{filesystem}");
    f64::from(MEBIBYTES) / began.elapsed().as_secs_f64()
}
