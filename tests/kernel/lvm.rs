//! Growth through LVM, with the guest's own lvm2.

use volgrow_lab::{Bus, Disk, GIB, MIB, VolumeGroup, eventually};

use crate::support::*;

const ALLOWED: &str = "--grow-lvm";
const EVERYTHING: &str = "--grow-partition --grow-lvm";

kernel_tests! {
    every_layer_follows_on_gpt => every_layer_follows("label: gpt\n,8MiB\n,8MiB\n,", "ext4");
    every_layer_follows_on_a_logical_partition => every_layer_follows("label: dos\n,8MiB\n,,E\n,", "btrfs");
}

/// ext4 on a volume of 64Mi called `data`, in a group of 252Mi.
pub fn simple() -> (Disk, VolumeGroup, Mounted) {
    let disk = guest().disk(256 * MIB);
    let group = guest().volume_group(&[disk.path()]);
    let fs = Mounted::new(&group.volume("data", 64 * MIB), "ext4");
    (disk, group, fs)
}

pub fn grow(group: &VolumeGroup, fs: &Mounted, options: &str) -> Answer {
    with_lvm(group, format!("grow {} {options}", fs.dir))
}

#[track_caller]
pub fn grow_in_vain(group: &VolumeGroup, fs: &Mounted, options: &str) -> Answer {
    harmless_with_lvm(group, format!("grow {} {options}", fs.dir))
}

#[track_caller]
fn finish(group: &VolumeGroup, fs: Mounted) {
    fs.verify();
    group.assert_sound();
}

fn every_layer_follows(table: &str, filesystem: &str) {
    let disk = guest().scsi_disk(256 * MIB);
    let partition = guest().partition(disk.path(), table).pop().unwrap();
    let group = guest().volume_group(&[&partition]);
    let fs = Mounted::new(&group.volume("data", 128 * MIB), filesystem);
    let neighbour = Mounted::new(&group.volume("neighbour", 32 * MIB), "ext4");
    let layout = group.layout_of("neighbour");
    sh("udevadm settle");
    disk.resize(2 * GIB);

    let steps = ["scsi", "partition", "physical-volume", "lvm", filesystem];
    let plan = grow_in_vain(&group, &fs, &format!("{EVERYTHING} --to 1Gi --dry-run"));
    plan.is("grow", None, 0).plans(&steps);
    // The partition's flag alone changes nothing beneath a logical volume.
    grow_in_vain(&group, &fs, "--grow-partition").at_max();
    // Nor does a size that the disk could not serve.
    grow_in_vain(&group, &fs, &format!("{EVERYTHING} --to 100Gi")).blocked("VolumeGroupFull");
    assert_eq!(disk.kernel_size(), 256 * MIB);

    let to = format!("{EVERYTHING} --to 1Gi");
    grow(&group, &fs, &to).at_max().grew(&steps).size(GIB);
    grow_in_vain(&group, &fs, &to).at_max().size(GIB);
    assert_eq!(group.layout_of("neighbour"), layout);
    neighbour.verify();
    finish(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn it_takes_from_the_group_only_what_is_asked_for() {
    let (disk, group, fs) = simple();
    disk.resize(512 * MIB);
    eventually("the size", || disk.kernel_size() == 512 * MIB);
    (grow(&group, &fs, ALLOWED).at_max())
        .grew(&["physical-volume"])
        .size(64 * MIB)
        .has("/poolFree", 444 * MIB)
        .says("444Mi free");

    let extended = |size: &str, mib: u64| {
        let answer = grow(&group, &fs, &format!("{ALLOWED} {size}"));
        answer.at_max().grew(&["lvm", "ext4"]).size(mib * MIB);
    };
    extended("--to 65Mi", 68);
    extended("--by 12Mi", 80);
    extended("--by 50%", 120);
    grow_in_vain(&group, &fs, &format!("{ALLOWED} --to 64Mi")).at_max();
    // A mistyped size does not empty the group.
    let mistyped = grow_in_vain(&group, &fs, &format!("{ALLOWED} --to 200Gi"));
    let advice = &mistyped.blocked("VolumeGroupFull").json["heldBack"]["message"];
    assert!(advice.as_str().unwrap().contains("--to max`"), "{advice}");
    extended("--to max", 508);
    (grow_in_vain(&group, &fs, &format!("{ALLOWED} --to max")).at_max())
        .says("uses all the space there is");
    finish(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn the_table_credits_each_group_once_with_its_own_disks() {
    let disks = [(); 2].map(|()| guest().disk(512 * MIB));
    let paths = disks.each_ref().map(Disk::path);
    let group = guest().volume_group(&paths[..1]);
    let [first, second] = ["a", "b"].map(|name| group.volume(name, 128 * MIB));
    group.see_only(&paths);
    let other = format!("{}other", group.name());
    group.sh(format!(
        "vgcreate -q {other} {}; lvcreate -q -y -n c -L 128m {other}",
        paths[1]
    ));
    let fs = Mounted::new(&first, &format!("btrfs -m single {second} /dev/{other}/c"));
    disks[0].resize(612 * MIB);
    disks[1].resize(812 * MIB);

    let table = group.sh(format!("volgrow check {} {ALLOWED} || [ $? = 3 ]", fs.dir));
    let rows = table.lines().map(|row| row.split_whitespace().collect());
    let mut groups: Vec<Vec<_>> = rows.collect();
    groups.retain(|row| row.first() == Some(&"volume-group"));
    assert_eq!(groups.len(), 3, "{table}");
    for row in groups {
        let after = if row[1] == other { "808Mi" } else { "608Mi" };
        assert_eq!(row[2..4], ["508Mi", after], "{table}");
    }

    let plan = with_lvm(&group, format!("check {} {ALLOWED}", fs.dir));
    let steps = plan.json["steps"].as_array().unwrap().iter();
    let resized = steps.filter(|step| step["kind"] == "physical-volume");
    assert_eq!(resized.count(), 2, "{plan}");
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn max_takes_what_is_free_though_a_partition_holds_more_back() {
    let disk = guest().disk(512 * MIB);
    let partition = guest()
        .partition(disk.path(), "label: gpt\n,256MiB")
        .remove(0);
    let group = guest().volume_group(&[&partition]);
    let fs = Mounted::new(&group.volume("data", 64 * MIB), "ext4");
    (grow(&group, &fs, &format!("{ALLOWED} --to max")).grew(&["lvm", "ext4"]))
        .size(252 * MIB)
        .blocked("PartitionGrowthDisabled");
    finish(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_striped_volume_takes_the_same_from_each_disk() {
    let disks = [128, 256].map(|mib| guest().disk(mib * MIB));
    let group = guest().volume_group(&[disks[0].path(), disks[1].path()]);
    let fs = Mounted::new(&group.volume_with("data", "-L 64m -i 2"), "ext4");
    let max = format!("{ALLOWED} --to max");
    (grow(&group, &fs, &max).at_max().size(248 * MIB)).held_back_by("VolumeGroupFull");

    disks[0].resize(256 * MIB);
    eventually("the size", || disks[0].kernel_size() == 256 * MIB);
    (grow(&group, &fs, &max).at_max())
        .grew(&["physical-volume", "lvm", "ext4"])
        .size(504 * MIB);
    assert_eq!(
        group.sh("lvs --noheadings -o stripes $vg/data | sort -u"),
        "2"
    );
    finish(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_linear_volume_spans_several_enlarged_disks_one_with_metadata_at_its_end() {
    let disks = [(); 2].map(|()| guest().scsi_disk(200 * MIB));
    let paths = [disks[0].path(), disks[1].path()];
    let group = VolumeGroup::named(guest(), &volgrow_lab::unique("vg"), &paths);
    group.sh(format!(
        "pvcreate -q --pvmetadatacopies 2 {1}; vgcreate -q $vg {0} {1}",
        paths[0], paths[1]
    ));
    let fs = Mounted::new(&group.volume("data", 320 * MIB), "xfs");
    sh("udevadm settle");
    disks.iter().for_each(|disk| disk.resize(513 * MIB));
    // Each pvresize writes to both disks. Unless they are locked, udev then has them read again,
    // which on Linux 5.10 is a rescan.
    let lock = sh(format!(
        "exec 8<{} 9<{}; flock -s 8; flock -s 9; sleep 600 >/dev/null 2>&1 & echo $!",
        paths[0], paths[1]
    ));

    let member = ["scsi", "physical-volume"];
    (grow(&group, &fs, &format!("{ALLOWED} --to max")).at_max())
        .grew(&[&member[..], &member, &["lvm", "xfs"]].concat())
        .size(1020 * MIB);
    sh(format!("kill {lock}"));
    assert_eq!(group.free(), 0);
    finish(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_thin_volume_never_overcommits_its_pool_or_grows_in_a_full_one() {
    let disk = guest().disk(512 * MIB);
    let group = guest().volume_group(&[disk.path()]);
    group.sh("lvcreate -q -y -L 256m --thinpool pool $vg");
    let other = group.volume_with("other", "-V 128m --thinpool pool");
    let mut fs = Mounted::new(&group.volume_with("data", "-V 64m --thinpool pool"), "ext4");
    let pool = group.sh("lvs --noheadings -o lv_size $vg/pool");

    (grow_in_vain(&group, &fs, &format!("{ALLOWED} --to 132Mi")))
        .blocked("ThinPoolFull")
        .has("/poolFree", 64 * MIB)
        .layers(&[
            "ext4",
            "lvm",
            "thin-pool",
            "volume-group",
            "physical-volume",
            "disk",
        ]);
    (grow(&group, &fs, &format!("{ALLOWED} --to 112Mi")).at_max()).size(112 * MIB);

    fs.add_files("head -c 80M /dev/zero >filler; sync filler", "filler");
    sh(format!(
        "dd if=/dev/zero of={other} bs=4M count=32 oflag=direct status=none"
    ));
    (grow_in_vain(&group, &fs, &format!("{ALLOWED} --to 128Mi")))
        .blocked("ThinPoolFull")
        .says("over 80%");
    assert_eq!(group.sh("lvs --noheadings -o lv_size $vg/pool"), pool);
    finish(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn luks_above_a_logical_volume_follows() {
    let disk = guest().disk(256 * MIB);
    let group = guest().volume_group(&[disk.path()]);
    let mapping = guest().luks(&group.volume("data", 64 * MIB), "--type luks1", "");
    let fs = Mounted::new(&mapping, "ext4");
    (grow(&group, &fs, &format!("{ALLOWED} --to 128Mi")).at_max())
        .grew(&["lvm", "crypt", "ext4"])
        .size(126 * MIB);
    finish(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn luks_and_multipath_beneath_a_physical_volume_follow() {
    let disk = guest().new_disk(128 * MIB).bus(Bus::Multipath(2)).plug();
    let mapping = guest().luks(disk.path(), "--type luks1", "");
    let group = guest().volume_group(&[&mapping]);
    let fs = Mounted::new(&group.volume("data", 64 * MIB), "ext4");
    sh("udevadm settle");
    disk.resize(256 * MIB);
    (grow(&group, &fs, &format!("{ALLOWED} --to max")).at_max())
        .grew(&[
            "scsi",
            "scsi",
            "multipath",
            "crypt",
            "physical-volume",
            "lvm",
            "ext4",
        ])
        .size(252 * MIB);
    finish(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_physical_volume_on_multipath_is_not_taken_for_a_duplicate() {
    let disk = guest().new_disk(128 * MIB).bus(Bus::Multipath(2)).plug();
    let group = guest().volume_group(&[disk.path()]);
    let fs = Mounted::new(&group.volume("data", 64 * MIB), "ext4");
    group.see_only(&[disk.path(), &disk.paths()[0], &disk.paths()[1]]);
    sh("udevadm settle");
    disk.resize(256 * MIB);
    (grow(&group, &fs, &format!("{ALLOWED} --to 200Mi")).at_max())
        .grew(&[
            "scsi",
            "scsi",
            "multipath",
            "physical-volume",
            "lvm",
            "ext4",
        ])
        .size(200 * MIB);
    finish(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn an_lvextend_that_never_reached_the_kernel_is_finished() {
    let (_disk, group, fs) = simple();
    group.sh("lvextend -q --driverloaded n -L 128m $vg/data 2>/dev/null");
    assert_eq!(kernel_size(&fs.device), 64 * MIB);
    (grow(&group, &fs, &format!("{ALLOWED} --to 128Mi")).at_max()).size(128 * MIB);
    assert_eq!(group.free(), 124 * MIB);
    finish(&group, fs);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn check_of_a_volume_without_lvm_starts_no_process() {
    let disk = guest().disk(64 * MIB);
    let fs = Mounted::new(disk.path(), "ext4");
    let trace = sh(format!(
        "strace -f -e trace=execve,fork,vfork volgrow check {} {EVERYTHING} 2>&1 >/dev/null",
        fs.dir
    ));
    let calls = trace.matches("execve(").count() + trace.matches("fork(").count();
    assert_eq!(calls, 1, "{trace}");
    fs.finish();
}
