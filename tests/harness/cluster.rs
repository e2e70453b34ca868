//! Stock Kubernetes, with no agent, through the lab's volumes and its controller.

use std::sync::Arc;

use volgrow_lab::{Cluster, Expand, GIB, MIB, Mode, eventually};

#[test]
#[ignore = "needs the lab: scripts/test harness"]
fn kubelet_expands_a_local_volume_in_legacy_mode() {
    let cluster = Cluster::stock();
    let ns = cluster.namespace();
    let disk = cluster.guest().disk(512 * MIB).formatted("xfs");
    let claim = ns.claim(&disk, 512 * MIB).create();
    let pod = claim.writer();

    disk.resize(GIB);
    claim.expand(GIB, Mode::Legacy);
    pod.touch();

    claim.wait_for_capacity(GIB);
    assert!(pod.size() > 900 * MIB);
    pod.assert_undisturbed();
    assert!(pod.volume_on_node().ends_with(claim.volume_name()));
    assert!(
        ns.audit()
            .iter()
            .any(|write| write.by_kubelet() && write.resource == "persistentvolumeclaims/status")
    );
    let inside = cluster.kubectl(&[
        "-n",
        ns.name(),
        "exec",
        pod.name(),
        "--",
        "busybox",
        "ls",
        "/data",
    ]);
    assert_eq!(inside, "writer.data");
}

#[test]
#[ignore = "needs the lab: scripts/test harness"]
fn kubelet_expands_through_the_driver_in_recovery_mode() {
    let cluster = Cluster::stock();
    let ns = cluster.namespace();
    let disk = Arc::new(cluster.guest().disk(64 * MIB).formatted("ext4"));
    let volume = cluster.csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();
    let _resizer = claim.resizer(Mode::Recovery, &disk);

    claim.request(256 * MIB);
    eventually("the node's step", || {
        claim.get()["status"]["allocatedResourceStatuses"]["storage"] == "NodeResizePending"
            || claim.capacity() == 256 * MIB
    });
    pod.touch();

    claim.wait_for_capacity(256 * MIB);
    assert!(pod.size() > 200 * MIB);
    assert_eq!(volume.calls("NodeExpandVolume"), 1);
    pod.delete();
    eventually("the volume to be unstaged", || {
        volume.calls("NodeUnstageVolume") == 1
    });
}

#[test]
#[ignore = "needs the lab: scripts/test harness"]
fn the_driver_fails_and_feigns_success_for_a_block_volume() {
    let cluster = Cluster::stock();
    let ns = cluster.namespace();
    let disk = cluster.guest().disk(64 * MIB);
    let volume = cluster.csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).block().create();
    let pod = claim.writer();

    volume.on_expand(Expand::Fail(13));
    claim.expand(GIB, Mode::Recovery);
    pod.touch();
    eventually("kubelet's warning", || {
        pod.events()
            .iter()
            .any(|event| event.message.contains("refuses to expand"))
    });
    volume.on_expand(Expand::Nothing);

    claim.wait_for_capacity(GIB);
    assert_eq!(pod.size(), 64 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test harness"]
fn the_controller_manager_marks_a_migrated_volume() {
    let cluster = Cluster::stock();
    let ns = cluster.namespace();
    let disk = cluster.guest().disk(64 * MIB).formatted("ext4");
    let volume = cluster.migrated_volume(disk.path());
    let (claim, pod) = ns.claim(&volume, 64 * MIB).ephemeral();
    let _pod = pod.start();

    claim.request(GIB);

    let resizer = eventually("the annotation", || {
        claim.annotation("volume.kubernetes.io/storage-resizer")
    });
    assert_eq!(resizer, "ebs.csi.aws.com");
}

#[test]
#[ignore = "needs the lab: scripts/test harness"]
fn an_iscsi_volume_mounts_and_goes_stale() {
    let cluster = Cluster::stock();
    let ns = cluster.namespace();
    let disk = cluster.guest().disk(64 * MIB);
    let target = disk.serve_over_iscsi();
    let claim = ns.claim(&target, 64 * MIB).block().create();
    let pod = claim.writer();

    disk.resize(GIB);
    assert_eq!(pod.size(), 64 * MIB);
    cluster.guest().sh(format!(
        "iscsiadm --mode node --targetname {} --rescan",
        target.iqn()
    ));
    pod.wait_for_size(GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test harness"]
fn a_pod_on_the_pod_network_reaches_the_api_server() {
    let cluster = Cluster::stock();
    let ns = cluster.namespace();
    let pod = ns
        .pod(serde_json::json!({"emptyDir": {}}))
        .script("echo 'GET / HTTP/1.0' | nc $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT; sleep 600")
        .edit(|pod| pod["spec"]["hostNetwork"] = false.into())
        .create();
    eventually("the pod to run", || {
        pod.get()["status"]["phase"] == "Running"
    });
    eventually("the API server's answer", || {
        cluster
            .kubectl(&["-n", ns.name(), "logs", pod.name()])
            .contains("HTTPS server")
    });
}
