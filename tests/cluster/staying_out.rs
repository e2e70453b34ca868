//! What the agent must leave alone.

use serde_json::json;
use volgrow_lab::{GIB, MIB, Mode, eventually, unique};

use crate::{cluster, expect};

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_hung_fuse_volume_gets_no_report_and_delays_no_other() {
    let ns = cluster().namespace();
    let guest = cluster().guest();
    let (lower, upper, pid) = (guest.temp_dir(), guest.temp_dir(), unique("/run/bindfs"));
    guest.sh(format!(
        "bindfs -f {lower} {upper} >/dev/null 2>&1 & echo $! >{pid}; until mountpoint -q {upper}; do sleep 0.2; done"
    ));
    let fuse = cluster().csi_volume(&upper);
    let fuse_claim = ns.claim(&fuse, 64 * MIB).create();
    let fuse_pod = fuse_claim.pod().create();
    let disk = guest.disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();
    fuse_pod.wait_until_writing();

    guest.sh(format!("kill -STOP $(<{pid})"));
    fuse_claim.expand(GIB, Mode::Recovery);
    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);
    expect::grown_by_the_agent(&claim, GIB);
    guest.sh(format!("kill -CONT $(<{pid})"));

    expect::space(&pod, GIB);
    assert!(fuse_claim.report().is_null());
    assert_eq!(fuse_pod.annotation("volgrow.io/nudge"), None);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_read_only_volume_is_left_alone() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let reader = claim.pod().script("sleep 600");
    let _pod = reader
        .edit(|pod| pod["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"] = true.into())
        .create();
    expect::report(&claim, "Ok", "CoversCapacity");

    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);

    expect::report(&claim, "Blocked", "ReadOnlyClaim");
    expect::no_nudge(&ns, &claim);
    assert_eq!(claim.report()["layers"][0]["bytes"], 64 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_nudge_does_not_disturb_an_in_place_resize() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let cpu = |cpu: &str| json!({"requests": {"cpu": cpu}});
    let pod = claim
        .pod()
        .edit(|pod| pod["spec"]["containers"][0]["resources"] = cpu("10m"))
        .start();
    let resize = |to: &str| {
        let patch =
            json!({"spec": {"containers": [{"name": "writer", "resources": cpu(to)}]}}).to_string();
        let subresource = if cluster().minor() >= 32 {
            "--subresource=resize"
        } else {
            "--subresource="
        };
        cluster().kubectl(&[
            "-n",
            ns.name(),
            "patch",
            "pod",
            pod.name(),
            subresource,
            "-p",
            &patch,
        ]);
    };
    let applied = || {
        let status = &pod.get()["status"]["containerStatuses"][0];
        match cluster().minor() {
            // These kubelets grant a resize, but do not carry it out on a container without limits.
            ..32 => status["allocatedResources"]["cpu"].clone(),
            _ => status["resources"]["requests"]["cpu"].clone(),
        }
    };

    // The node has two cores, some of them spoken for, so this resize stays deferred.
    resize("2");
    eventually("a deferred resize", || {
        pod.get()["status"].to_string().contains("Deferred")
    });
    let spec = pod.get()["spec"].clone();
    // Kubelet retries the resize whenever any pod changes, and may then notice an expansion unprompted.
    let mut size = 0;
    eventually("an expansion that needs a nudge", || {
        size += GIB;
        disk.resize(size);
        claim.expand(size, Mode::Recovery);
        claim.wait_for_capacity(size);
        pod.annotation("volgrow.io/nudge")
    });

    assert_eq!((&pod.get()["spec"], applied()), (&spec, json!("10m")));
    resize("20m");
    pod.touch();
    eventually("the next resize to apply", || applied() == "20m");
    expect::space(&pod, size);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_pod_deleted_during_growth_unmounts_once_the_call_returns() {
    let ns = cluster().namespace();
    let guest = cluster().guest();
    let disk = guest.disk(320 * MIB).formatted("xfs");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 320 * MIB).create();
    let pod = claim.pod().script("exec sleep 600").create();
    pod.wait_until_settled();
    let staging = guest.sh(format!("findmnt --first-only -no TARGET {}", disk.path()));
    guest.sh(format!("fsfreeze --freeze {staging}"));

    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);
    expect::report(&claim, "Growing", "GrowthRunning");
    pod.delete();
    eventually("kubelet to try to unmount", || {
        volume.calls("NodeUnpublishVolume") > 0
    });
    guest.sh(format!("fsfreeze --unfreeze {staging}"));

    pod.wait_until_gone();
    guest.wait_until_unmounted(disk.path());
    assert!(!ns.audit().iter().any(expect::is_nudge));
    guest.sh(format!("xfs_repair -n {}", disk.path()));
}
