//! A host as it really is: full, with lvm's own files and policies, and named by any of its devices.

use volgrow_lab::{Bus, GIB, MIB, VolumeGroup, eventually, unique};

use crate::lvm::{grow, grow_in_vain, simple};
use crate::support::*;

kernel_tests! {
    a_full_root_grows_with_lvms_default_configuration => a_full_root_grows("");
    a_full_root_grows_and_keeps_its_devices_file => a_full_root_grows(STALE_DEVICES_FILE);
    a_contiguous_volume_is_promised_only_what_follows_it => is_promised("lvchange -q --alloc contiguous $vg/data", 80);
    a_clinging_volume_is_promised_only_its_own_disk => is_promised("vgchange -q --alloc cling $vg", 108);
}

/// Has lvm use a devices file, in which the disk has the name from an earlier boot.
const STALE_DEVICES_FILE: &str = r#"echo 'devices { use_devicesfile = 1 }' >$LVM_SYSTEM_DIR/lvmlocal.conf
    lvm vgimportdevices -q $vg; sed -i 's|DEVNAME=/dev/|&earlier|' $LVM_SYSTEM_DIR/devices/system.devices"#;

fn a_full_root_grows(set_up: &str) {
    let disk = guest().scsi_disk(64 * MIB);
    let group = guest().volume_group(&[disk.path()]);
    let mut fs = Mounted::new(&group.volume_with("root", "-l 100%FREE"), "ext4");
    fs.stop_writer();
    let (root, device) = (&fs.dir, disk.path());
    // Debian's own configuration, but for the disks of other tests.
    let on_root = |script: &str| group.sh(format!("export LVM_SYSTEM_DIR={root}/lvm\n{script}"));
    on_root(&format!(
        r#"mkdir {root}/lvm; sed 's@^devices {{@& global_filter = ["a|^{device}$|", "r|.*|"] hints = "none"@' /etc/lvm/lvm.conf >{root}/lvm/lvm.conf
           vgcfgbackup -q $vg; {set_up}
           cat /dev/zero >{root}/filler || :; sync {root}/filler; cat /dev/zero >>{root}/filler || :
           for it in {{1..200}}; do echo >{root}/crumb$it || break; done; udevadm settle"#
    ));
    disk.resize(256 * MIB);
    on_root(&format!(
        "volgrow grow {root} --grow-partition --grow-lvm --to max"
    ));
    let backup = guest()
        .read(format!("{root}/lvm/backup/{}", group.name()))
        .unwrap();
    assert!(
        backup.contains(&format!("seqno = {}", group.sequence_number())),
        "{backup}"
    );
    assert_eq!(on_root("lvs --noheadings -o lv_size $vg/root"), "252.00m");
    fs.check("").size(252 * MIB);
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_backup_that_finds_no_room_is_named_and_written_by_the_next_run() {
    let disk = guest().disk(128 * MIB);
    let group = guest().volume_group(&[disk.path()]);
    let fs = Mounted::new(&group.volume("data", 64 * MIB), "ext4");
    let full = format!("/tmp/full-{}", group.name());
    group.sh(format!(
        r#"mkdir {full}; mount -t tmpfs -o size=64k tmpfs {full}; cat /dev/zero >{full}/filler || :
           echo 'backup {{ backup_dir = "{full}" archive_dir = "{full}" }}' >$LVM_SYSTEM_DIR/lvmlocal.conf"#
    ));
    let grow = format!("volgrow grow {} --grow-lvm --to 96Mi 2>&1", fs.dir);
    let said = group.sh(&grow);
    assert!(said.contains("run `vgcfgbackup"), "{said}");

    let backup = group.sh(format!(
        "rm {full}/filler; {grow}; cat {full}/$vg; umount {full}"
    ));
    let current = format!("seqno = {}", group.sequence_number());
    assert!(backup.contains(&current), "{backup}");
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn looking_leaves_a_stale_devices_file_as_it_is() {
    let disk = guest().scsi_disk(128 * MIB);
    let group = guest().volume_group(&[disk.path()]);
    let volume = group.volume("data", 64 * MIB);
    group.sh(STALE_DEVICES_FILE);
    let files = || group.sh("cd $LVM_SYSTEM_DIR/devices; ls -i; cat *");
    let before = files();
    with_lvm(&group, format!("check {volume}")).has("/poolFree", 60 * MIB);
    assert!(before.contains("earlier"), "{before}");
    assert_eq!(files(), before);
}

/// 16Mi follow the volume, then a neighbour, then 28Mi. A second disk is empty.
fn is_promised(set_policy: &str, mebibytes: u64) {
    let disks = [(); 2].map(|()| guest().disk(128 * MIB));
    let group = guest().volume_group(&[disks[0].path(), disks[1].path()]);
    let fs = Mounted::new(&group.volume("data", 64 * MIB), "ext4");
    group.sh(format!(
        "lvcreate -q -y -L 16m $vg {}:20-23; {set_policy}",
        disks[0].path()
    ));
    let refused = grow_in_vain(&group, &fs, "--grow-lvm --to 200Mi");
    refused.blocked("VolumeGroupFull").says("allocation policy");
    let grown = grow(&group, &fs, "--grow-lvm --to max");
    grown
        .at_max()
        .size(mebibytes * MIB)
        .held_back_by("VolumeGroupFull");
    group.sh(grown.advice());
    grow(&group, &fs, "--grow-lvm --to 200Mi")
        .at_max()
        .size(200 * MIB);
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn any_device_of_the_stack_names_the_mount_above_it_and_the_command() {
    let disk = guest().disk(128 * MIB);
    let partitions = guest().partition(disk.path(), "label: gpt\n,32MiB\n,");
    let boot = Mounted::new(&partitions[0], "ext4");
    let group = guest().volume_group(&[&partitions[1]]);
    let fs = Mounted::new(&group.volume_with("root", "-l 100%FREE"), "ext4");
    disk.resize(GIB);
    eventually("the size", || disk.kernel_size() == GIB);
    let answers = [disk.path(), &partitions[1]].map(|it| with_lvm(&group, format!("grow {it}")));
    let command = format!(
        "volgrow grow {} --grow-partition --grow-lvm --to max",
        fs.dir
    );
    for answer in &answers {
        assert_eq!(answer.held_back_by("MountedAbove").advice(), command);
    }
    answers[0].says(&boot.dir);
    assert!(!sh(format!("volgrow check {}", disk.path())).contains("Nothing on this device"));
    group.sh(command);
    fs.check("").size(988 * MIB);
    fs.verify();
    boot.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_physical_volume_in_no_group_is_named_with_its_command() {
    let disk = guest().disk(256 * MIB);
    let partitions = guest().partition(disk.path(), "label: gpt\n,65MiB\n,");
    let group = VolumeGroup::named(guest(), &unique("vg"), &[&partitions[0], &partitions[1]]);
    group.sh(format!(
        "vgcreate -q $vg {}; pvcreate -q {}",
        partitions[0], partitions[1]
    ));
    let fs = Mounted::new(&group.volume_with("root", "-l 100%FREE"), "ext4");
    grow_in_vain(&group, &fs, "--grow-lvm --to 128Mi").says("vgextend ");
    let found = grow_in_vain(&group, &fs, "--grow-partition --grow-lvm --to max");
    group.sh(found.held_back_by("VolumeGroupFull").advice());
    grow(&group, &fs, "--grow-lvm --to 128Mi")
        .at_max()
        .size(128 * MIB);
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn space_that_a_blocker_or_a_gap_keeps_from_a_volume_is_not_called_used() {
    let (_disk, group, mut fs) = simple();
    fs.stop_writer();
    sh(format!("mount -o remount,ro {}", fs.dir));
    grow_in_vain(&group, &fs, "")
        .at_max()
        .held_back_by("ReadOnlyFilesystem");
    fs.verify();

    let disk = guest().disk(128 * MIB);
    let fs = Mounted::new(
        &guest().partition(disk.path(), "label: gpt\n64MiB,")[0],
        "ext4",
    );
    fs.check("")
        .held_back_by("PartitionBoxedIn")
        .says("64Mi unused");
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn check_all_names_recorded_errors() {
    let (disk, dir) = (guest().disk(64 * MIB).formatted("ext4"), guest().temp_dir());
    let device = disk.path();
    sh(format!(
        "debugfs -w -R 'ssv state 3' {device}; mount {device} {dir}"
    ));
    let listed = guest().run(check_all_among(&[&dir], "")).stdout;
    let row = listed
        .lines()
        .find(|line| line.starts_with("/media"))
        .unwrap();
    assert!(
        row.ends_with("FilesystemErrors") && listed.contains("e2fsck"),
        "{listed}"
    );
    sh(format!("umount {dir}"));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_partition_that_kpartx_mapped_is_called_one_and_its_commands_work() {
    let disk = guest().new_disk(128 * MIB).bus(Bus::Multipath(2)).plug();
    let map = disk.path();
    let partition = sh(format!(
        "printf 'label: gpt\\n,8MiB\\n,' | sfdisk -q --no-reread --no-tell-kernel {map}
         name=$(lsblk -dno NAME {map}); kpartx -a -s -p -part /dev/mapper/$name; udevadm settle
         echo /dev/mapper/$name-part2"
    ));
    let fs = Mounted::new(&partition, "ext4");
    disk.resize(256 * MIB);
    let found = fs.check("");
    (found.held_back_by("UnsupportedLayer").says("The partition")).layers(&[
        "ext4",
        "partition",
        "multipath",
        "scsi",
        "scsi",
    ]);
    sh(found.advice());
    fs.check("").says("uses all the space there is");
    assert!(kernel_size(&partition) > 246 * MIB);
    fs.verify();
    sh(format!("udevadm settle; kpartx -d {map}"));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn the_table_is_not_rewritten_for_a_gain_within_the_tolerance() {
    let disk = guest().disk(256 * MIB);
    let table = "label: gpt\n2048,261312\n264192,,S";
    let fs = Mounted::new(&guest().partition(disk.path(), table)[0], "ext4");
    disk.resize(GIB);
    eventually("the size", || disk.kernel_size() == GIB);
    fs.grow_in_vain("--grow-partition --grow-lvm --to max")
        .held_back_by("PartitionBoxedIn");
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn an_offline_disk_and_a_filesystem_that_has_shut_down_are_named() {
    let dir = guest().temp_dir();
    let disk = guest().scsi_disk(320 * MIB);
    let device = disk.path();
    let set_state = |state| {
        sh(format!(
            "echo {state} >/sys/block/{}/device/state",
            &device[5..]
        ))
    };
    sh(format!(
        "mkfs.ext4 -q -E lazy_itable_init=0 {device}; mount {device} {dir}; sync -f {dir}; udevadm settle"
    ));
    set_state("offline");
    volgrow(format!("check {dir}"))
        .unknown("MeasurementFailed")
        .says("is offline");
    set_state("running");
    sh(format!(
        "umount {dir}; lab-guest await-free {device}; mkfs.xfs -qf {device}; mount {device} {dir}; xfs_io -xc shutdown {dir}"
    ));
    for path in [&dir, device] {
        volgrow(format!("check {path}")).unknown("FilesystemShutDown");
    }
    sh(format!("umount {dir}"));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn an_lvm_that_is_too_old_is_named_with_the_least_version() {
    let (_disk, _group, fs) = simple();
    let programs = guest().temp_dir();
    // What lvm2 2.02 answers.
    let old = "#!/bin/sh\necho \"fullreport: unrecognized option '--nolocking'\" >&2; exit 3";
    guest().write(format!("{programs}/lvm"), old);
    let said = sh(format!(
        "chmod +x {programs}/lvm; PATH={programs} /usr/local/bin/volgrow check {}",
        fs.dir
    ));
    assert!(said.contains("lvm2 2.03 or later"), "{said}");
    fs.verify();
}
