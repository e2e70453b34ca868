//! Layered volumes, grown from inside the DaemonSet's pod.

use volgrow_lab::{Bus, Expand, GIB, MIB, Mode, unique};

use crate::{cluster, expect};

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn xfs_on_luks1_on_multipath_on_two_stale_paths_grows_in_one_pass() {
    let ns = cluster().exclusive_namespace();
    let guest = cluster().guest();
    let disk = guest.new_disk(384 * MIB).bus(Bus::Multipath(2)).plug();
    let (name, path) = (unique("crypt"), disk.path());
    guest.sh(format!(
        "echo key | cryptsetup luksFormat -q --type luks1 --pbkdf-force-iterations 1000 {path}
         echo key | cryptsetup open {path} {name}; mkfs.xfs -q /dev/mapper/{name}"
    ));
    let volume = cluster().csi_volume(format!("/dev/mapper/{name}"));
    volume.on_expand(Expand::Nothing);
    let claim = ns.claim(&volume, 384 * MIB).create();
    let pod = claim.pod().create();
    // The guest's multipathd has only an abstract socket.
    volgrow_lab::eventually("the chart value that helps", || {
        claim.report()["blockers"]
            .to_string()
            .contains("hostNetwork")
    });
    cluster().helm(&["--set=hostNetwork=true"]);
    pod.wait_until_writing();

    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);

    expect::completion(&ns, &claim, &pod, GIB);
    expect::grown_by_the_agent(&claim, GIB);
    let layers = claim.report()["layers"].as_array().expect("layers").clone();
    let kinds: Vec<_> = layers.iter().map(|layer| &layer["kind"]).collect();
    assert_eq!(kinds, ["xfs", "crypt", "multipath", "scsi", "scsi"]);
    assert_eq!(
        claim
            .events()
            .iter()
            .filter(|event| event.reason == "VolumeGrown")
            .count(),
        1
    );
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_partition_grows_to_the_target_once_its_class_allows_it() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(4 * GIB);
    let partition = format!("{}1", disk.path());
    cluster().guest().sh(format!(
        "echo ,64M | sfdisk -q --label gpt {}; udevadm settle; mkfs.ext4 -q {partition}",
        disk.path()
    ));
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
