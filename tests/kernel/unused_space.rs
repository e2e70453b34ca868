//! Wherever space lies unused, the headline gives the cause, and its advice works when pasted.

use volgrow_lab::{GIB, MIB, eventually, unique};

use crate::lvm::{grow_in_vain, simple};
use crate::support::*;

kernel_tests! {
    beneath_a_group_on_gpt => beneath_a_group("label: gpt\n,8MiB\n,8MiB\n,", "The partition");
    beneath_a_group_on_a_logical_partition => beneath_a_group("label: dos\n,8MiB\n,,E\n,", "extended partition");
}

fn beneath_a_group(table: &str, first_step: &str) {
    let disk = guest().scsi_disk(256 * MIB);
    let partition = guest().partition(disk.path(), table).pop().unwrap();
    let group = guest().volume_group(&[&partition]);
    let fs = Mounted::new(&group.volume_with("root", "-l 100%FREE"), "ext4");
    grow_in_vain(&group, &fs, "")
        .at_max()
        .says("uses all the space there is");
    sh("udevadm settle");
    disk.resize(2 * GIB);

    let found = grow_in_vain(&group, &fs, "");
    (found.at_max().held_back_by("PartitionGrowthDisabled")).layers(&[
        "ext4",
        "lvm",
        "volume-group",
        "physical-volume",
        "partition",
        "scsi",
    ]);
    let order = [first_step, "pvresize", "lvextend"].map(|it| found.message().find(it));
    assert!(order[0].is_some() && order.is_sorted(), "{found}");
    let text = group.sh(format!("volgrow check {}", fs.dir));
    assert!(
        text.contains("at-max (PartitionGrowthDisabled): "),
        "{text}"
    );

    let short = grow_in_vain(&group, &fs, "--to 1Gi");
    group.sh(short.blocked("LogicalVolumeTooSmall").advice());
    grow_in_vain(&group, &fs, "--to 1Gi").at_max().size(GIB);

    group.sh(found.advice());
    (grow_in_vain(&group, &fs, "").says("uses all the space there is"))
        .size(found.json["couldReach"].as_u64().unwrap());
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn in_the_group() {
    let (_disk, group, fs) = simple();
    let short = grow_in_vain(&group, &fs, "--to 128Mi");
    (short.blocked("LogicalVolumeTooSmall"))
        .says(&format!("`lvextend --size 128m {}/data`", group.name()));
    group.sh(short.advice());

    let found = grow_in_vain(&group, &fs, "");
    (found.at_max().held_back_by("LogicalVolumeTooSmall"))
        .size(128 * MIB)
        .says("124Mi free")
        .has("/layers/2/unused", 124 * MIB);
    group.sh(found.advice());
    grow_in_vain(&group, &fs, "").at_max().size(252 * MIB);
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn beneath_a_thin_pool_that_fills_its_group() {
    let disk = guest().disk(128 * MIB);
    let group = guest().volume_group(&[disk.path()]);
    group.sh("lvcreate -q -y -L 64m --thinpool pool $vg; lvcreate -q -y -l 100%FREE $vg");
    let fs = Mounted::new(&group.volume_with("data", "-V 64m --thinpool pool"), "ext4");
    disk.resize(256 * MIB);
    eventually("the size", || disk.kernel_size() == 256 * MIB);

    let found = grow_in_vain(&group, &fs, "");
    found
        .at_max()
        .held_back_by("ThinPoolFull")
        .says("128Mi more");
    group.sh(found.message().split('`').nth(1).unwrap());
    group.sh("lvextend -q -L 128m $vg/pool");
    group.sh(grow_in_vain(&group, &fs, "").advice());
    grow_in_vain(&group, &fs, "").size(128 * MIB);
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn on_one_disk_of_a_striped_volume() {
    let disks = [(); 2].map(|()| guest().disk(64 * MIB));
    let group = guest().volume_group(&[disks[0].path(), disks[1].path()]);
    let fs = Mounted::new(&group.volume_with("data", "-l 100%FREE -i 2"), "ext4");
    disks[0].resize(128 * MIB);
    eventually("the size", || disks[0].kernel_size() == 128 * MIB);
    (grow_in_vain(&group, &fs, "").at_max())
        .held_back_by("VolumeGroupFull")
        .says("64Mi more")
        .says("2 stripes");
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn in_the_members_of_an_array() {
    let disks = [(); 2].map(|()| guest().scsi_disk(64 * MIB));
    let array = unique("/dev/md/array");
    sh(format!(
        "mdadm -q --create {array} --run -l 1 -n 2 --assume-clean {} {}; udevadm wait --timeout=60 {array}",
        disks[0].path(),
        disks[1].path()
    ));
    let fs = Mounted::new(&array, "ext4");
    fs.check("").says("uses all the space there is");
    sh("udevadm settle");
    disks[0].resize(160 * MIB);
    (fs.check("").at_max().held_back_by("ArrayTooSmall")).says("Enlarge the smaller");
    disks[1].resize(160 * MIB);

    let everything = "--grow-partition --grow-lvm";
    fs.grow_in_vain(everything)
        .at_max()
        .held_back_by("ArrayTooSmall");
    let short = fs.grow_in_vain("--to 128Mi");
    sh(short
        .blocked("DeviceTooSmall")
        .says("mdadm --grow")
        .advice());
    fs.check("")
        .says("uses all the space there is")
        .size(159 * MIB);
    fs.finish();
    guest().run(format!("mdadm -q --stop {array}"));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn after_a_partition_or_after_its_neighbour() {
    let disk = guest().disk(128 * MIB);
    let partitions = guest().partition(disk.path(), "label: gpt\n,64MiB\n,");
    let [root, last] = [0, 1].map(|index| Mounted::new(&partitions[index], "ext4"));
    root.check("").says("uses all the space there is");
    disk.resize(256 * MIB);
    eventually("the size", || disk.kernel_size() == 256 * MIB);

    root.grow_in_vain("")
        .at_max()
        .held_back_by("PartitionBoxedIn");
    let found = last.grow_in_vain("");
    sh(found
        .at_max()
        .held_back_by("PartitionGrowthDisabled")
        .advice());
    last.check("")
        .says("uses all the space there is")
        .size(190 * MIB);
    root.finish();
    last.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn on_an_image_based_host() {
    let disk = guest().disk(320 * MIB).formatted("xfs");
    let (top, device) = (guest().temp_dir(), disk.path());
    sh(format!(
        "cd {top}; mkdir sysroot var root; mount {device} sysroot; mkdir sysroot/{{var,a,b}}
         mount --bind sysroot/var var; mount -o remount,bind,ro sysroot
         mount -t overlay image -o ro,lowerdir=sysroot/a:sysroot/b root"
    ));
    disk.resize(GIB);
    eventually("the size", || disk.kernel_size() == GIB);

    (harmless(format!("grow {top}/root")).unknown("UnsupportedFilesystem"))
        .says("Filesystems that can grow include /")
        .says("`volgrow check --all`");
    volgrow(format!("grow {top}/sysroot"))
        .at_max()
        .grew(&["xfs"])
        .size(GIB);
    sh(format!("cd {top}; umount root var sysroot"));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn check_all_lists_each_filesystem_once_with_what_holds_it_back() {
    let ((_disk, group, fs), plain) = (simple(), guest().disk(64 * MIB));
    let behind = Mounted::new(plain.path(), "ext4");
    plain.resize(128 * MIB);
    eventually("the size", || plain.kernel_size() == 128 * MIB);

    let check_all = |options: &str| {
        let script = check_all_among(&[&fs.dir, &behind.dir], options);
        guest().run(format!("{}; {script}", group.prelude()))
    };
    let listed = check_all("-o json");
    assert_eq!(listed.status, 3, "{listed}");
    let items = listed.json()["items"].as_array().unwrap().clone();
    let rows: Vec<_> = (items.iter().filter(|item| item["path"] != "/"))
        .map(|it| {
            let size = |field: &str| it[field].as_u64().unwrap() / MIB;
            let cause = it["heldBack"]["reason"].as_str();
            (
                size("bytes"),
                size("couldReach"),
                it["verdict"].as_str().unwrap(),
                cause,
            )
        })
        .collect();
    let in_group = (64, 252, "at-max", Some("LogicalVolumeTooSmall"));
    assert_eq!(rows, [in_group, (64, 128, "grow", None)], "{listed}");

    let text = check_all("").stdout;
    let row = [
        "/media",
        "ext4",
        "64Mi",
        "252Mi",
        "at-max",
        "LogicalVolumeTooSmall",
    ];
    assert!(
        text.lines().any(|line| line.split_whitespace().eq(row)),
        "{text}"
    );
    fs.verify();
    behind.verify();
}
