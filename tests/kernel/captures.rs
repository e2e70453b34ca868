//! Builds the stacks that the unit tests of discovery replay. With `VOLGROW_CAPTURE=1`, it rewrites
//! their files in `src/stack/block/captures`.

use volgrow_lab::{Bus, Disk, MIB, unique};

use crate::support::*;

/// Captures a device, in which the real discovery must find these layers.
#[track_caller]
fn capture(name: &str, device: &str, layers: &[&str]) {
    let script = unique("/run/capture-stack");
    guest().write(&script, include_str!("capture-stack"));
    let text = sh(format!("bash {script} {device}"));
    volgrow(format!("check {device}")).layers(layers);
    if std::env::var_os("VOLGROW_CAPTURE").is_some() {
        let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/src/stack/block/captures");
        std::fs::write(format!("{directory}/{name}.txt"), text + "\n").unwrap();
    }
}

fn disk_on(bus: Bus) -> Disk {
    guest().new_disk(64 * MIB).bus(bus).plug()
}

fn enlarge(disk: &Disk) {
    // udev revalidates a disk that was written to, and would notice the new size.
    sh("udevadm settle");
    disk.resize(128 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_stale_scsi_disk() {
    let disk = disk_on(Bus::Scsi);
    enlarge(&disk);
    capture("scsi-stale", disk.path(), &["scsi"]);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn two_partitions_of_a_stale_disk() {
    let disk = disk_on(Bus::Scsi);
    let partitions = guest().partition(disk.path(), "label: gpt\n,16MiB\n,16MiB");
    enlarge(&disk);
    capture("partition-first", &partitions[0], &["partition", "scsi"]);
    capture("partition-last", &partitions[1], &["partition", "scsi"]);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_stale_nvme_namespace() {
    let disk = guest().nvme(64 * MIB, 2);
    disk.resize(128 * MIB);
    capture("nvme-two-controllers", disk.path(), &["nvme"]);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_logical_volume() {
    let disk = disk_on(Bus::Virtio);
    let volume = guest()
        .volume_group(&[disk.path()])
        .volume("data", 32 * MIB);
    capture(
        "lvm",
        &volume,
        &["lvm", "volume-group", "physical-volume", "disk"],
    );
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_linear_mapping() {
    let (disk, name) = (disk_on(Bus::Virtio), unique("linear"));
    sh(format!(
        "dmsetup create {name} --table '0 65536 linear {} 0'",
        disk.path()
    ));
    capture(
        "dm-linear",
        &format!("/dev/mapper/{name}"),
        &["disk", "disk"],
    );
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn an_md_array() {
    let (disk, array) = (disk_on(Bus::Virtio), unique("/dev/md/array"));
    sh(format!(
        "mdadm -q --create {array} --run -l 1 -n 2 --size 32M {} missing
         udevadm wait --timeout=60 {array}",
        disk.path()
    ));
    capture("md-raid1", &array, &["disk", "disk"]);
    guest().run(format!("mdadm -q --stop {array}"));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn luks1_on_two_stale_paths() {
    let disk = disk_on(Bus::Multipath(2));
    let mapping = guest().luks(disk.path(), "--type luks1", "");
    enlarge(&disk);
    let layers = ["crypt", "multipath", "scsi", "scsi"];
    capture("luks1-on-multipath", &mapping, &layers);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_map_with_a_path_down() {
    let disk = disk_on(Bus::Multipath(2));
    enlarge(&disk);
    let state = format!("/sys/block/{}/device/state", &disk.paths()[1][5..]);
    sh(format!("echo offline >{state}"));
    capture("multipath-path-down", disk.path(), &["multipath", "scsi"]);
    sh(format!("echo running >{state}"));
}
