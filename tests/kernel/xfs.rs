//! XFS. Names in brackets are the xfstests with the same scenario.

use volgrow_lab::{GIB, MIB, TIB};

use crate::support::*;

const BLOCK: u64 = 4096;

/// A tail of fewer than 64 blocks is no reason to call the kernel. [xfs/078, 606]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn corner_sizes_are_trimmed_before_the_call() {
    let disk = guest().disk(320 * MIB);
    let fs = Mounted::new(disk.path(), "xfs -d agsize=80m -i maxpct=7");
    disk.resize(320 * MIB + 63 * BLOCK);
    fs.grow_in_vain("")
        .at_max()
        .size(320 * MIB)
        .has("/coverage/inUse", 320 * MIB + 63 * BLOCK);
    for (room, size) in [
        (320 * MIB + 64 * BLOCK, 320 * MIB + 64 * BLOCK),
        (320 * MIB + 65 * BLOCK + 512, 320 * MIB + 65 * BLOCK),
        (480 * MIB + BLOCK, 480 * MIB),
    ] {
        disk.resize(room);
        fs.grow("").at_max().size(size);
    }
    assert!(sh(format!("xfs_growfs -n {}", fs.dir)).contains("imaxpct=7"));
    fs.finish();
}

/// [xfs/206]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_huge_filesystem_drops_a_tiny_last_group() {
    let device = guest().loop_device(TIB, "");
    let fs = Mounted::new(device.path(), "xfs -d agsize=256g -l size=64m");
    device.resize(20 * TIB + 10 * BLOCK);
    fs.grow("").at_max().size(20 * TIB);
    fs.finish();
}

/// Fill, grow and make inodes in the new space, again and again, with shared extents and the
/// reverse map, under load. [xfs/015, 041, 104, 127, 233]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn repeated_growth_under_load_keeps_every_file() {
    let disk = guest().disk(300 * MIB);
    let mut fs = Mounted::new(disk.path(), "xfs -m reflink=1,rmapbt=1");
    let dir = fs.dir.clone();
    sh(format!(
        "cd {dir}; mkdir load
         (until [ -e stop ]; do : >load/$((n++ % 50)) || :; sleep 0.05; done; cd /; : >{dir}/stopped) &"
    ));
    for round in 1..=3 {
        let size = (300 + 77 * round) * MIB;
        sh(format!(
            "cd {dir}; fallocate -l $(($(stat -fc '%a * %S' .) - (4 << 20))) fill{round}"
        ));
        disk.resize(size);
        fs.grow("").at_max().size(size);
        let script = format!(
            "mkdir d{round}; for n in {{1..200}}; do : >d{round}/$n; done
             cp --reflink=always known copy{round}; echo {round} >>copy{round}"
        );
        fs.add_files(&script, &format!("copy{round}"));
    }
    sh(format!(
        ": >{dir}/stop; until [ -e {dir}/stopped ]; do sleep 0.05; done"
    ));
    fs.finish();
}

/// [xfs/002]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn junk_in_old_secondary_superblocks_does_not_stop_growth() {
    let disk = guest().disk(320 * MIB);
    let device = disk.path();
    sh(format!(
        "mkfs.xfs -q -m crc=0 {device}
         xfs_db -x -c 'sb 1' -c 'type data' -c 'write fill 0xff 224 4' {device}"
    ));
    let fs = Mounted::existing(device, "xfs", "defaults");
    disk.resize(640 * MIB);
    fs.grow("").at_max().size(640 * MIB);
    fs.finish();
}

/// What a power cut between the commit and the secondary superblocks leaves.
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn an_interrupted_growth_is_finished() {
    let disk = guest().disk(320 * MIB);
    let device = disk.path();
    sh(format!(
        "mkfs.xfs -q {device}
         for group in 1 2 3; do xfs_db -x -c \"sb $group\" -c 'write dblocks 81000' {device}; done"
    ));
    assert_ne!(guest().run(format!("xfs_repair -n {device}")).status, 0);
    let fs = Mounted::existing(device, "xfs", "defaults");
    (fs.check("").can_grow().size(320 * MIB)).warnings(&["GrowthInterrupted"]);
    fs.grow("").at_max().size(320 * MIB).warnings(&[]);
    fs.finish();
}

/// [xfs/609, 610]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn growth_survives_a_crash_and_log_recovery() {
    let disk = guest().disk(320 * MIB);
    let mut fs = Mounted::new(disk.path(), "xfs");
    disk.resize(GIB);
    fs.grow("").at_max();
    fs.stop_writer();
    let (device, dir) = (disk.path(), &fs.dir);
    sh(format!("xfs_io -x -c 'shutdown -f' {dir}"));
    fs.check("").unknown("FilesystemShutDown");
    sh(format!(
        "umount {dir}; lab-guest await-free {device}; mount {device} {dir}"
    ));
    fs.check("").at_max().size(GIB);
    fs.finish();
}

/// Only the data section grows. [xfs/521, 530]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn an_external_log_and_a_realtime_section_keep_their_size() {
    let [data, log, realtime] = [320, 64, 64].map(|size| guest().loop_device(size * MIB, ""));
    let (log_path, realtime_path) = (log.path(), realtime.path());
    let mkfs = format!("xfs -m reflink=0 -l logdev={log_path} -r rtdev={realtime_path}");
    let options = format!("logdev={log_path},rtdev={realtime_path}");
    let fs = Mounted::with_options(data.path(), &mkfs, &options)
        .checked_with(&format!("xfs_repair -n -l {log_path} -r {realtime_path}"));
    data.resize(640 * MIB);
    realtime.resize(128 * MIB);
    fs.grow("").at_max().grew(&["loop", "xfs"]).size(640 * MIB);
    assert_eq!(kernel_size(realtime_path), 64 * MIB);
    fs.finish();
}

/// Every way to name the volume gives the same answer. [xfs/149, 289]
#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_volume_is_found_by_any_of_its_names() {
    let (disk, other) = (guest().disk(320 * MIB), guest().temp_dir());
    let fs = Mounted::new(disk.path(), "xfs");
    let (device, dir) = (disk.path(), &fs.dir);
    sh(format!(
        "cd {other}; ln -s {dir} link; ln -s {device} device; mkdir {dir}/sub $'odd \\xff\\n'; : >file
         mount --bind {dir}/sub odd*; mount --bind {dir}/known file"
    ));
    disk.resize(400 * MIB);
    for name in [
        device,
        &format!("{dir}/"),
        "link",
        "./device",
        "odd*",
        "file",
        "link/sub/..",
    ] {
        volgrow_under(&format!("cd {other};"), format!("check {name}"))
            .can_grow()
            .size(320 * MIB);
    }
    volgrow(format!("grow {dir}/sub"))
        .unknown("NotAVolume")
        .says(dir);
    volgrow(format!("grow {other}/file"))
        .at_max()
        .size(400 * MIB);
    sh(format!("umount {other}/odd* {other}/file"));
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn thousands_of_allocation_groups_are_warned_of() {
    let disk = guest().disk(320 * MIB);
    let fs = Mounted::new(disk.path(), "xfs");
    fs.check("--to 10Gi").warnings(&[]);
    fs.check("--to 1Ti")
        .blocked("DeviceTooSmall")
        .warnings(&["ManyAllocationGroups"]);
    disk.resize(TIB);
    fs.check("").can_grow().warnings(&["ManyAllocationGroups"]);
    disk.resize(320 * MIB);
    fs.finish();
}
