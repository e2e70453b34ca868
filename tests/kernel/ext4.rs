//! ext4's layouts, limits and refusals. Names in brackets are the xfstests with the same scenario.

use volgrow_lab::{GIB, KIB, MIB, TIB, eventually, unique};

use crate::support::*;

kernel_tests! {
    bigalloc_with_16k_clusters_grows => bigalloc(16 * KIB);
    bigalloc_with_64k_clusters_grows => bigalloc(64 * KIB);
}

fn features(fs: &Mounted) -> String {
    sh(format!(
        "dumpe2fs -h {} | grep -E 'features:|state:'",
        fs.device
    ))
}

/// Within the last group, to a one-cluster tail, by many groups, and into meta_bg. [ext4/032]
fn bigalloc(cluster: u64) {
    let group = cluster * 32768;
    let device = guest().loop_device(group / 4, "");
    // One reserved descriptor block, so room for 128 groups. mkfs reckons them at 128Mi whatever the cluster.
    let mkfs = format!(
        "ext4 -b 4096 -O bigalloc -C {cluster} -E resize={}M",
        65 * 128
    );
    let fs = Mounted::new(device.path(), &mkfs);
    for (room, size) in [
        (group / 2 + 4096, group / 2),
        (group + cluster, group),
        (20 * group, 20 * group),
        (130 * group, 130 * group),
    ] {
        device.resize(room);
        fs.grow("").at_max().size(size);
    }
    assert!(features(&fs).contains("meta_bg"));
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_growth_that_would_crash_linux_6_8_takes_two_calls() {
    const RESIZE_FS: &str = ", 0x40086610,";
    let device = guest().loop_device(13_000_000_000 / MIB * MIB, "");
    let fs = Mounted::new(device.path(), "ext4 -i 1048576");
    device.resize(16_000_000_000 / MIB * MIB);
    let (answer, trace) = traced(format!("grow {}", fs.dir));
    answer.at_max().size(16_000_000_000 / MIB * MIB);
    assert_eq!(trace.matches(RESIZE_FS).count(), 2, "{trace}");
    fs.finish();
}

/// [ext4/035]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn small_blocks_grow_past_the_reserved_descriptors() {
    let device = guest().loop_device(32 * MIB, "");
    let fs = Mounted::new(device.path(), "ext4 -b 1024 -E resize=262144");
    for blocks in [262_148, 300_000] {
        device.resize(blocks * KIB);
        fs.grow("").at_max();
    }
    fs.check("").size(300_000 * KIB);
    assert!(features(&fs).contains("meta_bg"));
    fs.finish();
}

/// [ext4/306]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn files_without_extents_can_use_the_new_space() {
    let device = guest().loop_device(16 * MIB, "");
    let mut fs = Mounted::new(device.path(), "ext4 -O ^extent,^64bit");
    device.resize(64 * MIB);
    fs.grow("").at_max().size(64 * MIB);
    fs.add_files("head -c 20M /dev/zero >large", "large");
    fs.finish();
}

/// CVE-2024-35807: the kernel's version decides, unless the vendor is trusted. [ext4/060]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_layout_that_old_kernels_corrupt_is_refused_on_them() {
    let device = guest().loop_device(8 * GIB - 128 * MIB, "");
    let fs = Mounted::new(device.path(), "ext4 -b 4096 -O ^resize_inode");
    let safe_device = guest().loop_device(64 * MIB, "");
    let safe = Mounted::new(safe_device.path(), "ext4");
    let release = unique("/run/release");
    guest().write(&release, "5.15.100-vendor\n");
    let old_kernel = format!(
        "{UNSHARED} sh -ec 'mount --bind {release} /proc/sys/kernel/osrelease; exec \"$@\"' -"
    );
    let grow =
        |fs: &Mounted, options| volgrow_under(&old_kernel, format!("grow {} {options}", fs.dir));

    grow(&fs, "").at_max().blockers(&["UnsafeOnThisKernel"]);
    device.resize(9 * GIB);
    safe_device.resize(128 * MIB);
    grow(&fs, "").blocked("UnsafeOnThisKernel").grew(&["loop"]);
    grow(&safe, "").at_max().size(128 * MIB);
    grow(&fs, "--assume-backports").at_max().size(9 * GIB);
    fs.finish();
    safe.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn recorded_errors_are_reported_before_anyone_asks_for_space() {
    let disk = guest().disk(64 * MIB);
    let mut fs = Mounted::new(disk.path(), "ext4 -e continue");
    sh(format!(
        "echo test >/sys/fs/ext4/{}/trigger_fs_error",
        &disk.path()[5..]
    ));
    eventually("the error to be recorded", || {
        features(&fs).contains("with errors")
    });

    fs.check("").at_max().blockers(&["FilesystemErrors"]);
    fs.check("--to 1Gi").blocked("FilesystemErrors");
    disk.resize(128 * MIB);
    fs.grow_in_vain("")
        .blocked("FilesystemErrors")
        .says("restarted pod may be unable to mount");

    fs.stop_writer();
    let (device, dir) = (disk.path(), &fs.dir);
    sh(format!(
        "umount {dir}; lab-guest await-free {device}
         e2fsck -p {device} || [ $? = 1 ]; mount {device} {dir}"
    ));
    fs.grow("").at_max().size(128 * MIB);
    fs.finish();
}

/// [ext4/056]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn sparse_super2_is_refused() {
    let disk = guest().disk(64 * MIB);
    let fs = Mounted::new(disk.path(), "ext4 -O sparse_super2");
    disk.resize(128 * MIB);
    fs.grow_in_vain("").blocked("SparseSuper2").size(64 * MIB);
    fs.finish();
}

/// The kernel would flag the filesystem as damaged. [ext4/059]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn reserved_descriptors_without_a_resize_inode_are_refused() {
    let disk = guest().disk(64 * MIB);
    let device = disk.path();
    let feature = |sign| format!("debugfs -w -R 'feature {sign}resize_inode' {device}");
    sh(format!("mkfs.ext4 -q {device}; {}", feature('-')));
    let dir = guest().temp_dir();
    sh(format!("mount {device} {dir}"));
    disk.resize(128 * MIB);

    harmless(format!("grow {dir}"))
        .blocked("InconsistentLayout")
        .size(64 * MIB);
    let errors = guest().read(format!("/sys/fs/ext4/{}/errors_count", &device[5..]));
    assert_eq!(errors.unwrap().trim(), "0");
    sh(format!(
        "umount {dir}; lab-guest await-free {device}; {}; e2fsck -fn {device}",
        feature('+')
    ));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_mount_from_a_backup_superblock_is_refused() {
    let (disk, dir) = (guest().disk(64 * MIB), guest().temp_dir());
    let device = disk.path();
    sh(format!(
        "mkfs.ext4 -q -b 1024 -O ^metadata_csum,^flex_bg {device}; mount -o sb=8193 {device} {dir}"
    ));
    disk.resize(128 * MIB);
    harmless(format!("grow {dir}")).blocked("BackupSuperblock");
}

/// The kernel has no such check: the count would wrap.
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn without_64bit_it_grows_to_2_32_blocks_and_no_further() {
    let device = guest().loop_device(16 * TIB - 4 * GIB, "");
    let fs = Mounted::new(device.path(), "ext4 -O ^64bit -T largefile4 -J size=16");
    let ceiling = 16 * TIB - 4096;
    fs.check("").at_max().blockers(&[]).has("/ceiling", ceiling);
    fs.check("--to 16Ti").blocked("DeviceTooSmall");
    fs.check("--to 17Ti").blocked("BlockCountLimit");

    device.resize(17 * TIB);
    fs.grow("")
        .blocked("BlockCountLimit")
        .grew(&["loop", "ext4"])
        .size(ceiling);
    fs.finish();
}

/// [ext4/033]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn it_grows_to_the_last_group_that_has_inode_numbers() {
    let (group, most_groups, group_inodes) = (128 * MIB, 131_071, 32768);
    let device = guest().loop_device((most_groups - 2) * group, "");
    let inodes = (most_groups - 2) * group_inodes;
    let fs = Mounted::new(
        device.path(),
        &format!("ext4 -b 4096 -N {inodes} -J size=16"),
    );
    device.resize((most_groups + 16) * group);
    fs.grow("")
        .blocked("InodeCountLimit")
        .size(most_groups * group);
    // e2fsck visits all 2^32 inodes, which takes minutes under emulation. Mounting again
    // verifies the inode count and every descriptor.
    fs.checked_with("dumpe2fs -h").finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn it_grows_until_the_descriptors_would_fill_a_group() {
    let device = guest().loop_device(32 * MIB, "");
    let fs = Mounted::new(device.path(), "ext4 -b 1024 -g 256 -O ^resize_inode");
    let ceiling = (255 * 16 * 256 + 1) * KIB;
    fs.check("").at_max().has("/ceiling", ceiling);
    device.resize(2 * GIB);
    fs.grow("").blocked("DescriptorLimit").size(ceiling);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_second_resize_is_told_to_wait() {
    let disk = guest().disk(64 * MIB);
    let fs = Mounted::new(disk.path(), "ext4");
    disk.resize(128 * MIB);
    // On a frozen filesystem the first call waits, and holds the kernel's resize flag.
    let first = sh(format!(
        "fsfreeze -f {0}; volgrow grow {0} >/dev/null & echo $!",
        fs.dir
    ));
    eventually("the first resize to wait", || {
        guest()
            .read(format!("/proc/{first}/stack"))
            .is_some_and(|it| it.contains("mnt_want_write"))
    });
    let second = fs.grow("");
    sh(format!("fsfreeze -u {}", fs.dir));
    second.is("grow", Some("ResizeBusy"), 4);
    eventually("the first resize to end", || {
        guest().read(format!("/proc/{first}/fdinfo/0")).is_none()
    });
    fs.check("").at_max().size(128 * MIB);
    fs.finish();
}
