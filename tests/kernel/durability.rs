//! Growth whose writes fail, as on a thin pool that is full, or are lost with the power.

use volgrow_lab::{Disk, GIB, MIB};

use crate::support::*;

/// A 512Mi filesystem on a loop device whose 4Gi file can get no more blocks.
struct FullPool {
    pool: String,
    device: String,
    dir: String,
}

impl FullPool {
    fn new(mkfs: &str) -> Self {
        let (pool, dir) = (guest().temp_dir(), guest().temp_dir());
        let device = sh(format!(
            "mount -t tmpfs -o size=100M pool {pool}; truncate -s 512M {pool}/file
             losetup --find --show {pool}/file"
        ));
        sh(format!(
            "mkfs.{mkfs} -q {device} >&2; mount {device} {dir}; sync -f {dir}
             mount -o remount,size=$(df -B1 --output=used {pool} | tail -n 1 | tr -d ' ') {pool}
             truncate -s 4G {pool}/file"
        ));
        Self { pool, device, dir }
    }

    #[track_caller]
    fn fails_to_grow(&self) -> Answer {
        let answer = volgrow(format!("grow {} --to 4Gi", self.dir));
        let found = (answer.json["reason"].as_str(), answer.output.status);
        assert_eq!(found, (Some("GrowFailed"), 1), "{answer}");
        answer
    }

    fn check(&self) -> Answer {
        harmless(format!("check {} --to 4Gi", self.dir))
    }

    /// What the agent would take for proof that the space is there.
    #[track_caller]
    fn is_not_covered(&self) {
        let found = self.check();
        let in_use = found.json["coverage"]["inUse"].as_u64();
        assert!(in_use.is_none_or(|bytes| bytes < 4 * GIB), "{found}");
    }
}

impl Drop for FullPool {
    fn drop(&mut self) {
        let Self { pool, device, dir } = self;
        guest().run(format!(
            "umount -l {dir} || :; losetup -d {device}; umount -l {pool}"
        ));
    }
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_btrfs_whose_commit_failed_keeps_the_size_on_its_disk() {
    let fs = FullPool::new("btrfs");
    fs.fails_to_grow().grew(&["loop"]).size(512 * MIB);
    fs.check()
        .blocked("ReadOnlyFilesystem")
        .size(512 * MIB)
        .has("/coverage/inUse", 512 * MIB);

    let FullPool { pool, device, dir } = &fs;
    sh(format!(
        "umount {dir}; lab-guest await-free {device}
         mount -o remount,size=100M {pool}; mount {device} {dir}"
    ));
    fs.check().can_grow().size(512 * MIB);
    volgrow(format!("grow {dir}")).at_max().size(4 * GIB);
}

kernel_tests! {
    xfs_on_a_full_pool_fails_and_covers_nothing => fails_and_covers_nothing("xfs");
    ext4_on_a_full_pool_fails_and_covers_nothing => fails_and_covers_nothing("ext4");
    ext4_without_a_journal_fails_and_covers_nothing =>
        fails_and_covers_nothing("ext4 -O ^has_journal");
}

fn fails_and_covers_nothing(mkfs: &str) {
    let fs = FullPool::new(mkfs);
    fs.fails_to_grow();
    fs.is_not_covered();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_btrfs_that_grew_and_was_then_made_read_only_has_its_new_size() {
    let disk = guest().disk(320 * MIB);
    let partition = guest()
        .partition(disk.path(), "label: gpt\n,300MiB")
        .remove(0);
    let mut fs = Mounted::new(&partition, "btrfs");
    disk.resize(402 * MIB);
    fs.grow("--grow-partition").at_max().size(400 * MIB);
    fs.stop_writer();
    sh(format!("mount -o remount,ro {}", fs.dir));
    fs.check("")
        .at_max()
        .size(400 * MIB)
        .blockers(&["ReadOnlyFilesystem"]);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn what_lvm_leaves_in_the_disks_caches_is_flushed() {
    let disks = [(); 2].map(|()| guest().new_disk(256 * MIB).volatile().plug());
    let paths = disks.each_ref().map(Disk::path);
    let group = guest().volume_group(&paths);
    let volume = group.volume("raw", 32 * MIB);
    let unflushed = || disks.each_ref().map(Disk::has_unflushed_writes);

    for (size, step) in [("", "physical-volume"), ("--to 64Mi", "lvm")] {
        group.sh(format!(
            "pvresize -q -y --setphysicalvolumesize 128m {}",
            paths[0]
        ));
        assert_eq!(unflushed(), [true; 2], "lvm flushes by itself");
        with_lvm(&group, format!("grow {volume} --grow-lvm {size}")).grew(&[step]);
        assert_eq!(unflushed(), [false; 2], "after {step}");
    }
}

/// As when volgrow is killed between `lvextend` and its flush.
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn an_earlier_extension_is_flushed_before_the_filesystem_follows() {
    let disks = [(); 2].map(|()| guest().new_disk(256 * MIB).volatile().plug());
    let group = guest().volume_group(&disks.each_ref().map(Disk::path));
    let volume = group.volume("data", 32 * MIB);
    let fs = Mounted::new(&volume, "ext4");
    group.sh(format!("lvextend -q -L 64m {volume}"));
    // The filesystem's own flushes do not reach the disk that holds none of its extents.
    assert!(disks[1].has_unflushed_writes());

    with_lvm(&group, format!("grow {} --grow-lvm", fs.dir)).grew(&["ext4"]);
    assert!(!disks[1].has_unflushed_writes());
    fs.verify();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_group_whose_new_metadata_was_lost_is_repaired_from_lvms_backup() {
    let disk = guest().disk(256 * MIB);
    let (device, group) = (disk.path(), guest().volume_group(&[disk.path()]));
    let volume = group.volume("raw", 32 * MIB);
    let hash = format!("head -c 1M {volume} | md5sum");
    let known = sh(format!("head -c 1M /dev/urandom >{volume}; {hash}"));
    with_lvm(&group, format!("grow {volume} --grow-lvm --to 64Mi")).grew(&["lvm"]);

    // The header has reached the disk, and the text that it points to has not.
    let backup = group.sh(format!(
        r"vgchange -q -a n $vg >&2
          text=$(pvck --dump headers {device} | sed -n 's/.*metadata text at \([0-9]*\) .*/\1/p')
          dd if=/dev/zero of={device} bs=512 seek=$((text / 512)) count=1 conv=fsync
          echo $LVM_SYSTEM_DIR/backup/$vg"
    ));
    let lost = guest().run(format!("{}; vgchange -a y $vg", group.prelude()));
    assert!(
        !lost.success() && lost.stderr.contains("Checksum error"),
        "{lost}"
    );

    group.repair_from(&backup, device);

    group.sh("udevadm settle; vgchange -q -a y $vg");
    group.assert_sound();
    assert_eq!(sh(hash), known);
    assert_eq!(sh(format!("blockdev --getsize64 {volume}")), "67108864");
    with_lvm(&group, format!("grow {volume} --grow-lvm --to 96Mi")).grew(&["lvm"]);
}
