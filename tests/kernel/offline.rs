//! `--offline`: unmounted filesystems.

use volgrow_lab::{MIB, unique};

use crate::support::*;

kernel_tests! {
    an_unmounted_ext4_grows => grows_unmounted("ext4");
    an_unmounted_xfs_grows => grows_unmounted("xfs");
    an_unmounted_btrfs_grows => grows_unmounted("btrfs");
}

fn grows_unmounted(kind: &str) {
    let disk = guest().scsi_disk(320 * MIB);
    let mut fs = Mounted::new(disk.path(), kind);
    let (device, dir) = (disk.path(), fs.dir.clone());
    volgrow(format!("grow --offline {device}")).blocked("DeviceInUse");
    fs.stop_writer();
    sh(format!("umount {dir}; lab-guest await-free {device}"));
    disk.resize(640 * MIB);

    let before = disk.hash();
    volgrow(format!("check --offline {device}"))
        .can_grow()
        .size(320 * MIB);
    volgrow(format!("grow --offline --dry-run {device}")).is("grow", None, 0);
    assert_eq!((disk.hash(), disk.kernel_size()), (before, 320 * MIB));

    let grown = volgrow(format!("grow --offline {device}"));
    grown.at_max().grew(&["scsi", kind]).size(640 * MIB);
    assert_eq!(grown.json["layers"][0]["name"], device);
    let after = disk.hash();
    volgrow(format!("grow --offline {device}"))
        .at_max()
        .grew(&[]);
    assert_eq!(disk.hash(), after);

    sh(format!(
        "if findmnt {device}; then exit 1; fi; mount {device} {dir}"
    ));
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_device_in_use_is_not_mounted() {
    let (disk, dir) = (guest().disk(64 * MIB).formatted("ext4"), guest().temp_dir());
    let (device, holder) = (disk.path(), unique("linear"));
    disk.resize(128 * MIB);
    let before = disk.hash();
    let refused = |why: &str| {
        volgrow(format!("grow --offline {device}"))
            .blocked("DeviceInUse")
            .says(why);
    };

    sh(format!(
        "dmsetup create {holder} --table '0 8 linear {device} 0'"
    ));
    refused(&holder);
    let looped = sh(format!(
        "dmsetup remove --retry {holder}; losetup --find --show {device}"
    ));
    refused("backs loop");
    // The loop device lets go only when udev has closed it.
    sh(format!(
        "losetup -d {looped}; while losetup -j {device} | grep -q .; do sleep 0.1; done
         : >{dir}/map; mount --bind {device} {dir}/map"
    ));
    refused("a pod's block volume");
    let elsewhere = sh(format!(
        "umount {dir}/map
         {UNSHARED} sh -c 'mount -o ro {device} {dir}; : >{dir}.mounted; exec sleep 100' & echo $!
         until [ -e {dir}.mounted ]; do sleep 0.05; done"
    ));
    refused("mounted elsewhere");
    sh(format!("kill {elsewhere}"));
    assert_eq!(disk.hash(), before);
}

/// A virtual machine's root filesystem, as its host sees it.
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn what_lies_within_a_pods_block_volume_is_not_mounted() {
    let (disk, dir) = (guest().disk(64 * MIB), guest().temp_dir());
    let partition = guest().partition(disk.path(), "label: gpt\n,").remove(0);
    let name = unique("linear");
    let mapping = format!("/dev/mapper/{name}");
    let refused = |device: &str| {
        volgrow(format!("grow --offline {device}"))
            .blocked("DeviceInUse")
            .says("a pod's block volume");
    };
    sh(format!(
        "mkfs.ext4 -q {partition} 32M; : >{dir}/map; mount --bind {} {dir}/map",
        disk.path()
    ));
    refused(&partition);
    sh(format!(
        "dmsetup create {name} --table '0 98304 linear {partition} 0'"
    ));
    refused(&mapping);

    sh(format!("umount {dir}/map"));
    volgrow(format!("grow --offline {mapping}"))
        .at_max()
        .size(48 * MIB);
    sh(format!("e2fsck -fn {mapping}"));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn only_a_clean_supported_filesystem_is_mounted() {
    let disk = guest().disk(64 * MIB);
    let device = disk.path();
    let attempt = |prepare: &str| {
        sh(prepare.replace("DEVICE", device));
        let before = disk.hash();
        let answer = volgrow(format!("grow --offline {device}"));
        assert_eq!(disk.hash(), before);
        answer
    };
    attempt(":").unknown("UnsupportedFilesystem");
    attempt("mkfs.vfat DEVICE")
        .unknown("UnsupportedFilesystem")
        .says("vfat");
    attempt("mkfs.ext4 -qF DEVICE 32M; debugfs -w -R 'feature needs_recovery' DEVICE")
        .blocked("FilesystemNotClean");
    attempt("mkfs.ext4 -qF DEVICE 32M; debugfs -w -R 'ssv state 3' DEVICE")
        .blocked("FilesystemNotClean");
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_clone_of_a_mounted_btrfs_is_not_mounted() {
    let [origin, clone] = [(); 2].map(|()| guest().loop_device(256 * MIB, ""));
    let fs = Mounted::new(origin.path(), "btrfs");
    sh(format!(
        "dd if={} of={} bs=1M count=1 conv=notrunc,fsync",
        origin.file(),
        clone.file()
    ));
    sh(format!("blockdev --flushbufs {}", clone.path()));
    volgrow(format!("grow --offline {}", clone.path()))
        .blocked("DeviceInUse")
        .says("UUID");
    fs.finish();
}
