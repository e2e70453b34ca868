//! Growth whose writes fail, as on a thin pool that is full.

use volgrow_lab::{GIB, MIB};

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
        "umount {dir}; mount -o remount,size=100M {pool}; mount {device} {dir}"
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
