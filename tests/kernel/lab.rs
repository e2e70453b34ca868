//! The lab itself: what the other tests take on trust.

use volgrow_lab::{Bus, GIB, Guest, MIB, TIB, eventually};

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_script_gives_its_status_and_output() {
    let guest = Guest::shared();
    let output = guest.run("sleep 600 & echo out; echo err >&2; exit 3");
    assert_eq!(
        (output.status, &*output.stdout, &*output.stderr),
        (3, "out\n", "err\n")
    );
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_virtio_disk_grows_under_a_writer() {
    let guest = Guest::shared();
    let (disk, dir) = (
        guest.new_disk(64 * MIB).sector_size(4096).plug(),
        guest.temp_dir(),
    );
    let device = disk.path();
    assert_eq!(guest.sh(format!("blockdev --getss {device}")), "4096");
    guest.sh(format!("mkfs.ext4 -q {device}; mount {device} {dir}"));
    let writer = guest.writer(&dir);
    disk.resize(256 * MIB);
    guest.sh(format!("resize2fs {device}"));
    assert!(writer.finish().size > 200 * MIB);

    // Another test's disk may take the name at once, but not the serial number.
    let serial = format!("{}/serial", device.replace("/dev", "/sys/block"));
    let (ours, mounted) = (guest.read(&serial).unwrap(), format!(" {dir} "));
    drop(disk);
    assert!(!guest.read("/proc/mounts").unwrap().contains(&mounted));
    eventually("the disk to go", || {
        guest.read(&serial).as_ref() != Some(&ours)
    });
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_writer_notices_damage() {
    let guest = Guest::shared();
    let disk = guest.disk(MIB);
    let writer = guest.writer(disk.path());
    guest.sh(format!(
        "dd if=/dev/zero of={} bs=256K count=1 conv=fsync",
        disk.path()
    ));
    assert!(writer.stop().failed > 0);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_scsi_disk_is_stale_until_rescanned() {
    let guest = Guest::shared();
    let disk = guest.scsi_disk(GIB);
    let (device, empty) = (disk.path(), disk.hash());
    guest.sh(format!(
        "echo data | dd of={device} conv=fsync; udevadm settle"
    ));
    let written = disk.hash();
    disk.resize(2 * GIB);
    guest.sh(format!(
        "dd if={device} of=/dev/null count=1 iflag=direct; udevadm settle"
    ));
    assert_eq!(disk.kernel_size(), GIB);
    guest.sh(format!(
        "echo 1 >/sys/block/$(basename {device})/device/rescan"
    ));
    assert_eq!(disk.kernel_size(), 2 * GIB);
    assert_ne!(written, empty);
    assert_eq!(disk.hash(), written);
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn multipath_paths_can_disagree_and_other_disks_are_left_alone() {
    let guest = Guest::shared();
    let other = guest.scsi_disk(GIB);
    let disk = guest.new_disk(GIB).bus(Bus::Multipath(2)).plug();
    disk.resize_path(1, 2 * GIB);
    let sizes = guest.sh(format!(
        "for path in {}; do echo 1 >/sys/block/${{path#/dev/}}/device/rescan; blockdev --getsize64 $path; done",
        disk.paths().join(" ")
    ));
    assert_eq!(sizes, format!("{GIB}\n{}", 2 * GIB));
    assert_eq!(disk.kernel_size(), GIB);
    assert_eq!(guest.sh(format!("lsblk -no TYPE {}", other.path())), "disk");
    let member = guest.sh(format!(
        "udevadm settle; udevadm info --query=property --property=ID_FS_TYPE --value {}",
        disk.paths()[0]
    ));
    assert_eq!(member, "mpath_member");
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_huge_disk_passes_16_tib_and_shrinks() {
    let disk = Guest::shared().new_disk(GIB).huge().plug();
    for size in [20 * TIB, 17 * TIB] {
        disk.resize(size);
        assert_eq!(disk.kernel_size(), size);
    }
}
