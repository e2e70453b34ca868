//! The short set, which runs on every kernel and architecture. It makes each kind of call once.

use volgrow_lab::{KIB, MIB};

use crate::support::*;

/// The disk ends in the middle of a 16Ki page.
fn follows_a_stale_disk(filesystem: &str) {
    let disk = guest().scsi_disk(320 * MIB);
    let fs = Mounted::new(disk.path(), filesystem);
    sh("udevadm settle");
    fs.check("").at_max();

    disk.resize(1000 * MIB + 20 * KIB);
    let predicted = fs.check("").can_grow().json["steps"][1]["to"]
        .as_u64()
        .unwrap();
    assert!(predicted >= 1000 * MIB);
    fs.grow("")
        .at_max()
        .grew(&["scsi", filesystem])
        .size(predicted);
    fs.finish();
}

kernel_tests! {
    ext4 => follows_a_stale_disk("ext4");
    xfs => follows_a_stale_disk("xfs");
    btrfs => follows_a_stale_disk("btrfs");
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn luks1_on_a_partition_of_a_loop_device() {
    let disk = guest().loop_device(64 * MIB, "--partscan");
    let partitions = guest().partition(disk.path(), "label: gpt\n,");
    let fs = Mounted::new(&guest().luks(&partitions[0], "--type luks1", ""), "ext4");
    disk.resize(128 * MIB);
    let grown = fs.grow("--grow-partition");
    grown.at_max().grew(&["loop", "partition", "crypt", "ext4"]);
    fs.finish_with("--grow-partition");
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_raw_nvme_namespace() {
    let disk = guest().nvme(64 * MIB, 1);
    disk.resize(128 * MIB);
    volgrow(format!("grow {}", disk.path()))
        .at_max()
        .size(128 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn the_guest_runs_the_kernel_that_was_named() {
    let name = std::env::var("VOLGROW_LAB_KERNEL").unwrap_or("6.1".into());
    let name = name.trim().to_lowercase();
    let (version, flavour) = name.split_once('-').unwrap_or((&name, "amd64"));
    let (release, page) = (sh("uname -r"), sh("getconf PAGESIZE"));
    let series: Vec<u32> = release
        .split(['.', '+', '-'])
        .map_while(|it| it.parse().ok())
        .take(2)
        .collect();
    match version {
        "newest" => assert!(series > vec![6, 12], "{release}"),
        _ => assert!(release.starts_with(&format!("{version}.")), "{release}"),
    }
    assert!(release.ends_with(flavour), "{release}");
    assert_eq!(
        page,
        if flavour.ends_with("16k") {
            "16384"
        } else {
            "4096"
        }
    );
}
