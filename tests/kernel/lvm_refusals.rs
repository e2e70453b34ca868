//! What LVM cannot grow safely keeps its size, with the cause.

use volgrow_lab::{MIB, VolumeGroup, eventually};

use crate::lvm::{grow, grow_in_vain, simple};
use crate::support::*;

const MORE: &str = "--grow-lvm --to 128Mi";

#[track_caller]
fn refuses(group: &VolumeGroup, fs: &Mounted, reason: &str) {
    for options in [MORE, "--grow-lvm --to max"] {
        grow_in_vain(group, fs, options)
            .blocked(reason)
            .size(64 * MIB);
    }
}

#[track_caller]
fn grows(group: &VolumeGroup, fs: Mounted) {
    grow(group, &fs, MORE).at_max().size(128 * MIB);
    fs.verify();
    group.assert_sound();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn the_origin_of_a_snapshot_and_the_snapshot() {
    let (_disk, group, fs) = simple();
    group.sh("lvcreate -q -s -L 64m -n copy $vg/data");
    refuses(&group, &fs, "SnapshotOrigin");
    harmless_with_lvm(&group, format!("grow /dev/{}/copy {MORE}", group.name()))
        .blocked("UnsupportedLogicalVolume");
    group.sh("lvremove -q -y $vg/copy");
    grows(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_group_with_a_member_missing() {
    let ((disk, group, fs), second) = (simple(), guest().disk(64 * MIB));
    let both = [disk.path(), second.path()];
    group.see_only(&both);
    group.sh(format!("vgextend -q $vg {}", second.path()));
    group.see_only(&both[..1]);
    refuses(&group, &fs, "PhysicalVolumeMissing");
    group.see_only(&both);
    grows(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_group_whose_disk_has_a_clone() {
    let ((disk, group, fs), clone) = (simple(), guest().disk(256 * MIB));
    sh(format!(
        "dd if={} of={} bs=1M count=1 iflag=direct oflag=direct status=none",
        disk.path(),
        clone.path()
    ));
    let untouched = clone.hash();
    group.see_only(&[disk.path(), clone.path()]);
    // lvm only warns of a clone, and these settings move its warnings or break its JSON.
    group.sh(
        r#"echo 'log { report_command_log=1 command_names=1 prefix="> " }' >$LVM_SYSTEM_DIR/lvmlocal.conf"#,
    );
    refuses(&group, &fs, "PhysicalVolumeDuplicated");
    // Here lvm sees no duplicate, and would write to a disk that the kernel does not use.
    group.see_only(&[clone.path()]);
    refuses(&group, &fs, "PhysicalVolumeDuplicated");
    group.see_only(&[disk.path()]);
    group.sh("rm $LVM_SYSTEM_DIR/lvmlocal.conf");
    grows(&group, fs);
    assert_eq!(clone.hash(), untouched);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_group_whose_name_another_has() {
    let [disk, other] = [(); 2].map(|()| guest().disk(256 * MIB));
    let group = guest().volume_group(&[disk.path()]);
    // lvm refuses the name once an active volume has a link with it.
    VolumeGroup::named(guest(), group.name(), &[other.path()])
        .sh(format!("vgcreate -q $vg {}", other.path()));
    let fs = Mounted::new(&group.volume("data", 64 * MIB), "ext4");
    let before = group.sequence_number();
    group.see_only(&[disk.path(), other.path()]);
    grow(&group, &fs, MORE).blocked("VolumeGroupNameAmbiguous");
    group.see_only(&[disk.path()]);
    assert_eq!(group.sequence_number(), before);
    grows(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_group_that_other_hosts_share() {
    let (disk, group, fs) = simple();
    // The lab has no lock manager, so the mark is put into the metadata by hand.
    group.sh(r#"cd $LVM_SYSTEM_DIR; vgcfgbackup -q -f plain $vg
           sed '0,/extent_size/s//lock_type = "dlm"\nlock_args = "1.0.0:lab"\n&/' plain >shared
           vgcfgrestore -q -y -f shared $vg"#);
    let metadata = || {
        sh(format!(
            "dd if={} bs=1M count=1 iflag=direct status=none | md5sum",
            disk.path()
        ))
    };
    let before = metadata();
    grow(&group, &fs, MORE)
        .blocked("VolumeGroupShared")
        .grew(&[]);
    assert_eq!(metadata(), before);
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_group_in_which_data_is_moving() {
    let ((disk, group, fs), second) = (simple(), guest().disk(256 * MIB));
    group.see_only(&[disk.path(), second.path()]);
    group.volume("moved", 8 * MIB);
    // A move stays under way until its process looks again, which this one does only after an hour.
    let mover = group.sh(format!(
        "vgextend -q $vg {1} >&2; pvmove -i +3600 -n moved {0} {1} >/dev/null 2>&1 & echo $!",
        disk.path(),
        second.path()
    ));
    let mapping = format!("{}-pvmove0", group.name().replace('-', "--"));
    let state = format!("dmsetup info -c --noheadings -o suspended {mapping}");
    eventually("the move", || {
        guest().run(&state).stdout.trim() == "Active"
            && group
                .sh("lvs -a --noheadings -o lv_name $vg")
                .contains("pvmove0")
    });
    refuses(&group, &fs, "MoveRunning");
    group.sh(format!("kill -KILL {mover}; pvmove -q -i 1"));
    grows(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_held_lock_stops_a_change_with_a_message_and_does_not_stop_a_look() {
    let (_disk, group, fs) = simple();
    let holder = group
        .sh("exec 9>$LVM_SYSTEM_DIR/locks/V_$vg; flock 9; sleep 600 >/dev/null 2>&1 & echo $!");
    with_lvm(&group, format!("check {}", fs.dir))
        .at_max()
        .has("/poolFree", 188 * MIB);
    let refused = grow(&group, &fs, MORE);
    refused
        .is("grow", Some("ResizeBusy"), 4)
        .says("LVM's lock")
        .grew(&[]);
    sh(format!("kill {holder}"));
    grows(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn without_the_program_the_devices_show_and_the_command_given_works() {
    let (_disk, group, fs) = simple();
    (fs.grow("").at_max().grew(&[]))
        .layers(&["ext4", "lvm", "volume-group", "physical-volume", "disk"])
        .held_back_by("LvmUnavailable");
    fs.grow(MORE)
        .blocked("LvmUnavailable")
        .says("not installed");
    fs.grow("--grow-lvm --to max").blocked("LvmUnavailable");

    let short = fs.grow("--to 128Mi");
    (short.blocked("LogicalVolumeTooSmall"))
        .says(&format!("`lvextend --size 128m {}/data`", group.name()));
    group.sh(short.message().split('`').nth(1).unwrap());
    // What lvextend brought is used, though lvm cannot be asked.
    fs.grow(MORE).at_max().grew(&["ext4"]).size(128 * MIB);
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn nothing_is_taken_for_a_filesystem_that_cannot_use_it() {
    let (_disk, group, mut fs) = simple();
    fs.stop_writer();
    sh(format!("mount -o remount,ro {}", fs.dir));
    refuses(&group, &fs, "ReadOnlyFilesystem");
    sh(format!("mount -o remount,rw {}", fs.dir));
    grows(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_volume_that_is_larger_than_its_metadata_says() {
    let (_disk, group, fs) = simple();
    group.sh("cd $LVM_SYSTEM_DIR; vgcfgbackup -q -f right $vg
              lvreduce -q -f --driverloaded n -L 32m $vg/data 2>/dev/null");
    refuses(&group, &fs, "DeviceShrank");
    group.sh("vgcfgrestore -q -y -f $LVM_SYSTEM_DIR/right $vg");
    grows(&group, fs);
}
