//! Growth by an agent that comes late, or has other chart values.

use volgrow_lab::{Bus, Expand, GIB, MIB, Mode, unique};

use crate::{cluster, expect};

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_disk_that_was_never_rescanned_is_healed_when_the_agent_starts() {
    let ns = cluster().exclusive_namespace();
    let disk = cluster().guest().scsi_disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();
    cluster().agent().stop();

    // Stock Kubernetes, with a driver that runs resize2fs and no rescan.
    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);
    pod.touch();
    claim.wait_for_capacity(GIB);
    assert!(pod.size() < 64 * MIB);
    cluster().agent().start();

    expect::space(&pod, GIB);
    expect::event(&claim, "ShortfallHealed");
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn by_default_a_request_waits_for_a_controller() {
    let ns = cluster().exclusive_namespace_with(&["--set=expandLocal=false"]);
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let claim = ns.claim(&disk, 64 * MIB).create();
    let pod = claim.writer();

    disk.resize(GIB);
    claim.request(GIB);
    expect::no_nudge(&ns);
    assert_eq!(claim.volume_capacity(), 64 * MIB);
    claim.expand(GIB, Mode::Recovery);

    expect::completion(&ns, &claim, &pod, GIB);
    expect::grown_by_the_agent(&claim, GIB);
}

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
