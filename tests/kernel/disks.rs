//! Every filesystem on every kind of disk, raw volumes, and disks that shrink.

use volgrow_lab::{Bus, GIB, MIB, TIB, unique};

use crate::support::*;

kernel_tests! {
    ext3_fills_a_larger_disk => fills_a_larger_disk("ext3");
    ext4_fills_a_larger_disk => fills_a_larger_disk("ext4");
    xfs_fills_a_larger_disk => fills_a_larger_disk("xfs");
    btrfs_fills_a_larger_disk => fills_a_larger_disk("btrfs");
    a_full_ext4_grows => grows_when_full("ext4", 32 * MIB);
    a_full_xfs_grows => grows_when_full("xfs", 300 * MIB);
    a_full_btrfs_grows => grows_when_full("btrfs", 256 * MIB);
    ext4_grows_past_16_tib => grows_past_16_tib("ext4 -T largefile4 -J size=16");
    xfs_grows_past_16_tib => grows_past_16_tib("xfs -l size=64m");
    btrfs_grows_past_16_tib => grows_past_16_tib("btrfs");
    nvme_is_rescanned => rescans_nvme(1);
    nvme_with_two_controllers_is_rescanned => rescans_nvme(2);
    xfs_never_follows_a_smaller_disk => never_follows_a_smaller_disk("xfs");
    btrfs_never_follows_a_smaller_disk => never_follows_a_smaller_disk("btrfs");
}

fn fills_a_larger_disk(kind: &str) {
    let disk = guest().disk(320 * MIB);
    let fs = Mounted::new(disk.path(), kind);
    fs.check("")
        .at_max()
        .layers(&[kind, "disk"])
        .size(320 * MIB)
        .blockers(&[]);
    fs.check("--to 1Gi")
        .blocked("DeviceTooSmall")
        .says("Only the disk needs to be larger");

    disk.resize(GIB);
    fs.check("")
        .can_grow()
        .has("/steps/0/to", GIB)
        .has("/coverage/inUse", 320 * MIB);
    let (grown, trace) = traced(format!("grow {} --to 1Gi", fs.dir));
    grown
        .at_max()
        .grew(&[kind])
        .size(GIB)
        .has("/coverage/inUse", GIB);
    assert_eq!(changing_calls(&trace).len(), 1, "{trace}");
    for record in ["growing", "grew"] {
        assert!(grown.output.stderr.contains(record), "{grown}");
    }
    sh(format!(
        "fallocate -l 400M {0}/new || [ {kind} = ext3 ]; rm -f {0}/new",
        fs.dir
    ));
    fs.finish();
}

fn grows_when_full(kind: &str, size: u64) {
    let disk = guest().disk(size);
    let mut fs = Mounted::new(disk.path(), kind);
    // Btrfs needs free space even to overwrite.
    if kind == "btrfs" {
        fs.stop_writer();
    }
    sh(format!(
        "cd {}; n=0
         for piece in 64M 8M 1M 64K 4K; do while fallocate -l $piece f$((n++)); do :; done; done
         if head -c 1M /dev/zero >last; then exit 1; fi",
        fs.dir
    ));
    disk.resize(2 * size);
    fs.grow("").at_max().size(2 * size);
    fs.add_files("head -c 2M /dev/urandom >after", "after");
    fs.finish();
}

fn grows_past_16_tib(mkfs: &str) {
    let (small, large) = (16 * TIB - 8 * GIB, 16 * TIB + 16 * GIB);
    let device = guest().loop_device(small, "");
    let fs = Mounted::new(device.path(), mkfs);
    device.resize(large);
    fs.grow("").at_max().size(large);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_stale_scsi_disk_is_seen_and_only_it_is_rescanned() {
    let [disk, neighbour] = [(); 2].map(|()| guest().scsi_disk(64 * MIB));
    let fs = Mounted::new(disk.path(), "ext4");
    // Past 2 TiB only the long form of READ CAPACITY can tell.
    neighbour.resize(3 * TIB);
    disk.resize(256 * MIB);

    harmless(format!("check {}", fs.dir))
        .can_grow()
        .has("/layers/1/couldReach", 256 * MIB);
    assert_eq!(disk.kernel_size(), 64 * MIB);
    fs.grow("").at_max().grew(&["scsi", "ext4"]).size(256 * MIB);
    volgrow(format!("check {}", neighbour.path()))
        .size(64 * MIB)
        .has("/coverage/base", 3 * TIB);
    fs.finish();
}

fn rescans_nvme(controllers: u16) {
    let disk = guest().nvme(64 * MIB, controllers);
    let fs = Mounted::new(disk.path(), "ext4");
    disk.resize(256 * MIB);

    harmless(format!("check {}", fs.dir))
        .can_grow()
        .has("/layers/1/couldReach", 256 * MIB);
    assert_eq!(kernel_size(disk.path()), 64 * MIB);
    fs.grow("").at_max().grew(&["nvme", "ext4"]).size(256 * MIB);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn nvme_is_not_rescanned_while_a_sibling_has_shrunk() {
    let disk = guest().nvme(64 * MIB, 1);
    let (sibling, file) = disk.add_sibling(64 * MIB);
    let fs = Mounted::new(disk.path(), "ext4");
    sh(format!("truncate -s 32M {file}"));
    disk.resize(256 * MIB);

    fs.grow("").says("a rescan could shrink");
    assert_eq!([disk.path(), &sibling].map(kernel_size), [64 * MIB; 2]);
    sh(format!("truncate -s 64M {file}"));
    fs.grow("").at_max().grew(&["nvme", "ext4"]).size(256 * MIB);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_loop_device_follows_its_file_from_an_offset_up_to_its_limit() {
    let device = guest().loop_device(67 * MIB, "--offset 3M --sizelimit 200M");
    let fs = Mounted::new(device.path(), "ext4");
    fs.check("")
        .at_max()
        .layers(&["ext4", "loop", "file"])
        .has("/ceiling", 203 * MIB);
    fs.grow_in_vain("--to 100Mi").blocked("DeviceTooSmall");

    device.resize(131 * MIB + 100);
    fs.grow("").at_max().grew(&["loop", "ext4"]).size(128 * MIB);
    device.resize(GIB);
    fs.grow("").at_max().size(200 * MIB);
    fs.check("--to 1Gi").blocked("LoopSizeLimit");
    assert_eq!(sh(format!("stat -c %s {}", device.file())), GIB.to_string());
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_loop_device_follows_a_stale_disk_beneath_it() {
    let disk = guest().scsi_disk(64 * MIB);
    let device = sh(format!("losetup --find --show {}", disk.path()));
    let fs = Mounted::new(&device, "ext4");
    disk.resize(128 * MIB);
    fs.grow("")
        .at_max()
        .grew(&["scsi", "loop", "ext4"])
        .size(128 * MIB);
    fs.finish();
    sh(format!("losetup -d {device}"));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_loop_file_counts_only_when_it_is_the_very_same_file() {
    let device = guest().loop_device(64 * MIB, "");
    let fs = Mounted::new(device.path(), "ext4");
    device.resize(128 * MIB);
    // As in a pod: the host's files are elsewhere, and another file has the name.
    let (host, file) = (guest().temp_dir(), device.file());
    let pod = format!(
        "{UNSHARED} sh -ec 'mount --bind / {host}; mount -t tmpfs none /var/tmp
         truncate -s 1G {file}; exec \"$@\"' -"
    );

    let blind = volgrow_under(&pod, format!("grow {} --to 128Mi", fs.dir));
    blind
        .blocked("DeviceTooSmall")
        .layers(&["ext4", "loop"])
        .grew(&[])
        .says("--host-root");
    volgrow_under(&pod, format!("grow {} --host-root {host}", fs.dir))
        .at_max()
        .size(128 * MIB);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_raw_volume_is_refreshed_and_its_contents_are_not_touched() {
    let disk = guest().scsi_disk(64 * MIB).formatted("ext4");
    let before = disk.hash();
    disk.resize(128 * MIB);

    let (grown, trace) = traced(format!("grow {}", disk.path()));
    grown
        .at_max()
        .layers(&["scsi"])
        .grew(&["scsi"])
        .size(128 * MIB);
    let descriptor = format!("<{}>", disk.path());
    let mut uses = trace.lines().filter(|line| line.contains(&descriptor));
    assert!(
        uses.clone().count() > 0 && uses.all(|line| line.contains("openat(")),
        "{trace}"
    );
    assert_eq!(disk.hash(), before);

    let writer = guest().writer(disk.path());
    disk.resize(256 * MIB);
    volgrow(format!("grow {}", disk.path()))
        .at_max()
        .size(256 * MIB);
    harmless(format!("grow {}", disk.path())).at_max();
    assert_eq!(writer.finish().size, 256 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn no_refresh_follows_a_disk_or_file_down() {
    let scsi = guest().scsi_disk(64 * MIB);
    let (file, nvme) = (guest().loop_device(64 * MIB, ""), guest().nvme(64 * MIB, 1));
    scsi.resize(32 * MIB);
    file.resize(32 * MIB);
    nvme.resize(32 * MIB);
    for device in [scsi.path(), file.path(), nvme.path()] {
        harmless(format!("grow {device}"))
            .blocked("DeviceShrank")
            .has("/coverage/base", 32 * MIB);
        assert_eq!(kernel_size(device), 64 * MIB);
    }
}

fn never_follows_a_smaller_disk(kind: &str) {
    let disk = guest().disk(400 * MIB);
    let fs = Mounted::new(disk.path(), kind);
    fs.grow_in_vain("--to 350Mi").at_max().size(400 * MIB);
    disk.resize(396 * MIB);
    fs.grow_in_vain("").blocked("DeviceShrank").size(400 * MIB);
    disk.resize(400 * MIB);
    fs.finish();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn an_md_array_is_the_base_at_its_measured_size() {
    let (disk, array) = (guest().disk(256 * MIB), unique("/dev/md/array"));
    sh(format!(
        "mdadm -q --create {array} --run -l 1 -n 2 --size 64M {} missing; udevadm wait --timeout=60 {array}",
        disk.path()
    ));
    let fs = Mounted::new(&array, "ext4");
    fs.grow_in_vain("")
        .at_max()
        .layers(&["ext4", "disk", "disk"])
        .has("/coverage/base", 64 * MIB);

    sh(format!(
        "mdadm -q --grow {array} --size 128M --assume-clean"
    ));
    fs.grow("").at_max().grew(&["ext4"]).size(128 * MIB);
    fs.finish();
    guest().run(format!("mdadm -q --stop {array}"));
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn check_and_dry_run_leave_the_image_and_every_size_alone() {
    let disk = guest().scsi_disk(64 * MIB);
    let partition = guest().partition(disk.path(), "label: gpt\n,").remove(0);
    let mapping = guest().luks(&partition, "--type luks1", "");
    let lazy_writes_done = "ext4 -E lazy_itable_init=0,lazy_journal_init=0";
    let mut fs = Mounted::new(&mapping, lazy_writes_done);
    fs.stop_writer();
    disk.resize(128 * MIB);
    // A freeze and thaw leaves the journal with nothing to write later.
    sh(format!(
        "fsfreeze -f {0}; fsfreeze -u {0}; sync -f {0}",
        fs.dir
    ));
    let state = || {
        let sizes = [disk.path(), &partition, &mapping].map(kernel_size);
        (
            sizes,
            sh(format!("sync -f {0}; stat -fc %b {0}", fs.dir)),
            disk.hash(),
        )
    };
    let before = state();

    harmless(format!("check {} --grow-partition", fs.dir)).can_grow();
    harmless(format!("grow {} --grow-partition --dry-run", fs.dir)).is("grow", None, 0);
    assert_eq!(state(), before);

    let table = sh(format!("volgrow grow {} --grow-partition", fs.dir));
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|row| row.split_whitespace().collect())
        .collect();
    assert_eq!(rows[0], ["LAYER", "NAME", "BEFORE", "AFTER"], "{table}");
    assert_eq!(rows[1], ["ext4", &fs.dir, "60Mi", "124Mi"], "{table}");
    assert_eq!(rows[3][2..], ["62Mi", "126Mi", "base"], "{table}");
    assert_ne!(state(), before);
    fs.finish_with("--grow-partition");
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_usb_disk_that_counts_a_sector_too_many_grows_once_and_rests() {
    let disk = guest().new_disk(64 * MIB).bus(Bus::Usb).plug();
    let device = disk.path();
    assert_eq!(kernel_size(device), 64 * MIB - 512);
    harmless(format!("grow {device}")).at_max();

    disk.resize(128 * MIB);
    volgrow(format!("grow {device}"))
        .at_max()
        .grew(&["scsi"])
        .size(128 * MIB - 512);
}
