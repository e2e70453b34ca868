//! False success: the claim says that it is done, and the volume is short.

use serde_json::json;
use volgrow_lab::{Bus, Claim, Disk, GIB, MIB, Mode, eventually};

use crate::{cluster, expect};

/// Kubernetes ends up at 1Gi, with no node having been asked.
fn declare_success(claim: &Claim) {
    claim.request(GIB);
    claim.controller(Mode::Recovery).start();
    claim.controller(Mode::Recovery).finish_without_node();
}

/// A 64Mi filesystem on a 1Gi disk, as a snapshot restored into a larger claim is.
fn restored_snapshot() -> Disk {
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    disk.resize(GIB);
    disk
}

pub fn record_an_error(disk: &Disk) {
    let name = disk.path().trim_start_matches("/dev/");
    cluster().guest().sh(format!(
        "echo test >/sys/fs/ext4/{name}/trigger_fs_error; sync"
    ));
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_disk_that_grows_only_afterwards_is_waited_for() {
    let ns = cluster().namespace();
    // The kernel announces the first one's new size. The second's is found by polling.
    let volumes = [Bus::Virtio, Bus::Scsi].map(|bus| {
        let disk = cluster()
            .guest()
            .new_disk(64 * MIB)
            .bus(bus)
            .plug()
            .formatted("ext4");
        let claim = ns
            .claim(&cluster().csi_volume(disk.path()), 64 * MIB)
            .create();
        (claim.pod().create(), claim, disk)
    });

    for (pod, claim, disk) in &volumes {
        pod.wait_until_writing();
        declare_success(claim);
        let message = expect::report(claim, "Waiting", "DeviceTooSmall");
        assert!(message.contains("960Mi short of 1Gi"), "{message}");
        disk.resize(GIB);

        expect::space(pod, GIB);
        expect::report(claim, "Ok", "CoversCapacity");
        let metrics = cluster().agent().http("/metrics");
        let announced = metrics
            .lines()
            .find_map(|it| it.strip_prefix("volgrow_resize_uevents_total "));
        assert!(announced.is_some_and(|count| count != "0"), "{metrics}");
    }
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_restored_snapshot_is_healed_when_it_is_mounted() {
    let ns = cluster().namespace();
    let disk = restored_snapshot();
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, GIB).create();

    let pod = claim.writer();

    expect::space(&pod, GIB);
    expect::event(&claim, "ShortfallHealed");
    assert_eq!(volume.calls("NodeExpandVolume"), 0);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_full_volume_is_healed_under_a_crash_looping_pod() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(32 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 32 * MIB).create();
    let fill = "busybox dd if=/dev/zero of=/data/full bs=1M count=40 && sleep 600";
    let pod = claim.pod().script(fill).create();
    let container = || pod.get()["status"]["containerStatuses"][0].clone();
    // `CrashLoopBackOff` itself may show for only an instant, since this kubelet syncs hourly.
    eventually("a crash loop", || {
        container()["restartCount"].as_u64() >= Some(2)
    });

    disk.resize(GIB);
    declare_success(&claim);

    expect::grown_by_the_agent(&claim, GIB);
    let full = format!("{}/full", pod.volume_on_node());
    eventually("the pod to get its space", || {
        cluster()
            .guest()
            .run(format!("stat -c %s {full}"))
            .stdout
            .trim()
            == (40 * MIB).to_string()
    });
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_volume_is_healed_while_its_pod_initialises() {
    let ns = cluster().namespace();
    let disk = restored_snapshot();
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, GIB).create();

    let pod = claim.pod().edit(|pod| {
        let image = &pod["spec"]["containers"][0]["image"];
        pod["spec"]["initContainers"] = json!([{"name": "init", "image": image}]);
    });
    let pod = pod.create();

    expect::grown_by_the_agent(&claim, GIB);
    assert_eq!(pod.get()["status"]["phase"], "Pending");
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_volume_that_is_only_staged_is_healed() {
    let ns = cluster().namespace();
    let disk = restored_snapshot();
    let volume = cluster().csi_volume(disk.path());
    volume.refuse_publish(true);
    let claim = ns.claim(&volume, GIB).create();

    let pod = claim.pod().create();

    expect::grown_by_the_agent(&claim, GIB);
    eventually("FailedMount", || {
        pod.events()
            .iter()
            .any(|event| event.reason == "FailedMount")
    });
    volume.refuse_publish(false);
    pod.wait_until_writing();
    expect::space(&pod, GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_healthy_volume_is_not_rescanned_and_its_surplus_is_only_reported() {
    let ns = cluster().namespace();
    let disk = cluster().guest().scsi_disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    disk.resize(GIB);

    let pod = claim.writer();

    expect::warning(&claim, "UnusedSpace");
    expect::no_nudge(&ns, &claim);
    assert_eq!(disk.kernel_size(), 64 * MIB);
    pod.assert_undisturbed();
}
