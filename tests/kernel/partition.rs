//! GPT and MBR partitions.

use volgrow_lab::{Bus, MIB, TIB, eventually};

use crate::support::*;

const ALLOWED: &str = "--grow-partition";

kernel_tests! {
    gpt_grows_only_when_allowed => grows_only_when_allowed("gpt", 512);
    gpt_on_4k_sectors_grows_only_when_allowed => grows_only_when_allowed("gpt", 4096);
    mbr_grows_only_when_allowed => grows_only_when_allowed("dos", 512);
    gpt_stops_at_the_next_partition => stops_at_the_next_partition("gpt");
    mbr_stops_at_the_next_partition => stops_at_the_next_partition("dos");
    a_half_done_gpt_is_finished => finishes_a_half_done_attempt("gpt");
    a_half_done_mbr_is_finished => finishes_a_half_done_attempt("dos");
}

/// All that sfdisk knows of the table, and the boot code, less what growing `partition` changes.
fn the_rest(disk: &str, partition: &str) -> String {
    sh(format!(
        r"sfdisk -d {disk} 2>/dev/null | sed '/^last-lba/d; \|^{partition} |s/size= *[0-9]*//'
          head -c 446 {disk} | md5sum"
    ))
}

/// The table is sound, and gives the partition the size that the kernel has.
fn assert_table_agrees(disk: &str, partition: &str) {
    let listed = sh(format!("sfdisk -q -l --bytes -o device,size {disk} 2>&1"));
    let size = kernel_size(partition).to_string();
    assert!(listed.starts_with("Device"), "sfdisk complains: {listed}");
    assert!(
        listed
            .lines()
            .any(|row| row.split_whitespace().eq([partition, &size])),
        "{listed}"
    );
}

fn grows_only_when_allowed(label: &str, sector_size: u32) {
    let disk = guest()
        .new_disk(80 * MIB)
        .bus(Bus::Scsi)
        .sector_size(sector_size)
        .plug();
    let extras = if label == "gpt" {
        "name=data, attrs=RequiredPartition"
    } else {
        "bootable"
    };
    sh(format!("head -c 440 /dev/urandom >{}", disk.path()));
    let script = format!("label: {label}\nsize=8MiB\nsize=70MiB, {extras}");
    let partition = guest().partition(disk.path(), &script).remove(1);
    let fs = Mounted::new(&partition, "ext4 -b 4096");
    let before = the_rest(disk.path(), &partition);
    fs.check("").at_max().warnings(&[]);
    fs.check("--to 100Mi").blocked("DeviceTooSmall");

    disk.resize(256 * MIB);
    fs.grow_in_vain("")
        .at_max()
        .warnings(&["PartitionGrowthDisabled"]);
    fs.grow_in_vain("--to 100Mi")
        .blocked("PartitionGrowthDisabled");
    fs.grow_in_vain(&format!("{ALLOWED} --to 70Mi")).at_max();

    let grown = fs.grow(&format!("{ALLOWED} --to 100M"));
    grown
        .at_max()
        .grew(&["scsi", "partition", "ext4"])
        .size(96 * MIB);
    let all = if label == "gpt" { 246 * MIB } else { 247 * MIB };
    fs.grow(&format!("{ALLOWED} --to 1Gi"))
        .blocked("DeviceTooSmall")
        .size(all);
    assert_eq!(the_rest(disk.path(), &partition), before);
    assert_table_agrees(disk.path(), &partition);
    if label == "gpt" {
        let verdict = sh(format!("sgdisk -v {}", disk.path()));
        assert!(verdict.contains("No problems found"), "{verdict}");
    }
    fs.finish_with(ALLOWED);
}

fn stops_at_the_next_partition(label: &str) {
    let disk = guest().disk(256 * MIB);
    // The neighbour comes first in the table, and second on the disk.
    let script = format!("label: {label}\nstart=101MiB, size=32MiB\nstart=1MiB, size=64MiB");
    let partitions = guest().partition(disk.path(), &script);
    let [neighbour, fs] = [0, 1].map(|index| Mounted::new(&partitions[index], "ext4"));
    fs.check("").has("/ceiling", 100 * MIB);
    fs.grow(ALLOWED).at_max().size(100 * MIB);
    fs.grow_in_vain(&format!("{ALLOWED} --to 200Mi"))
        .blocked("PartitionBoxedIn");
    assert_table_agrees(disk.path(), &partitions[1]);
    fs.finish_with(ALLOWED);
    neighbour.finish();
}

fn finishes_a_half_done_attempt(label: &str) {
    let disk = guest().disk(256 * MIB);
    let partition = guest()
        .partition(disk.path(), &format!("label: {label}\nsize=64MiB"))
        .remove(0);
    let fs = Mounted::new(&partition, "ext4");
    sh(format!(
        "echo ,200MiB | sfdisk -q --no-reread --no-tell-kernel -N 1 {}; udevadm settle",
        disk.path()
    ));
    assert_eq!(kernel_size(&partition), 64 * MIB);
    // Less is wanted now, but the table never shrinks.
    fs.grow(&format!("{ALLOWED} --to 100Mi"))
        .at_max()
        .size(200 * MIB);
    assert_table_agrees(disk.path(), &partition);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn mbr_grows_to_2_32_sectors_and_no_further() {
    let disk = guest().disk(3 * TIB);
    let script = format!(
        "label: dos\nstart={}, size=64MiB",
        (2 * TIB - 128 * MIB) / 512
    );
    let partition = guest().partition(disk.path(), &script).remove(0);
    let fs = Mounted::new(&partition, "ext4");
    fs.check("").at_max().has("/couldReach", 128 * MIB);
    fs.grow(ALLOWED)
        .blocked("MbrLimit")
        .size(128 * MIB)
        .has("/ceiling", 128 * MIB);
    fs.check("").at_max().held_back_by("MbrLimit").warnings(&[]);
    assert_table_agrees(disk.path(), &partition);
    fs.finish_with(ALLOWED);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_hybrid_table_is_left_alone() {
    let disk = guest().disk(128 * MIB);
    let shadowed = guest()
        .partition(disk.path(), "label: gpt\n,32MiB")
        .remove(0);
    sh(format!(
        "sgdisk --hybrid 1 {}; udevadm settle; udevadm wait {shadowed}",
        disk.path()
    ));
    let fs = Mounted::new(&shadowed, "ext4");
    fs.grow_in_vain(ALLOWED)
        .blocked("UnsupportedPartitionTable")
        .says("hybrid");
    // Without the flag, it promises nothing that the flag would not bring.
    let found = fs.grow_in_vain("");
    found
        .at_max()
        .held_back_by("UnsupportedPartitionTable")
        .warnings(&[]);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_logical_partition_grows_with_its_extended_one_and_stops_at_the_next_boot_record() {
    let disk = guest().disk(128 * MIB);
    let script = "label: dos\n1MiB,8MiB\n9MiB,100MiB,E\n10MiB,32MiB\n60MiB,32MiB";
    let partitions = guest().partition(disk.path(), script);
    let [first, last] = [2, 3].map(|index| Mounted::new(&partitions[index], "ext4"));
    disk.resize(256 * MIB);
    eventually("the size", || disk.kernel_size() == 256 * MIB);

    last.grow(ALLOWED).at_max().size(196 * MIB);
    first.grow(ALLOWED).at_max().size(49 * MIB);
    for partition in &partitions[2..] {
        assert_table_agrees(disk.path(), partition);
    }
    let verdict = sh(format!("sfdisk --verify {} 2>&1", disk.path()));
    assert!(verdict.contains("No errors detected"), "{verdict}");
    first.finish_with(ALLOWED);
    last.finish_with(ALLOWED);
}
