//! Bad input, and causes that share an errno.

use volgrow_lab::MIB;

use crate::support::*;

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn each_kind_of_read_only_has_its_own_reason() {
    let (disk, view) = (guest().disk(64 * MIB), guest().temp_dir());
    let mut fs = Mounted::new(disk.path(), "ext4");
    let (device, dir) = (disk.path(), fs.dir.clone());
    disk.resize(128 * MIB);

    sh(format!("mount --bind -o ro {dir} {view}"));
    harmless(format!("grow {view}")).blocked("ReadOnlyMount");
    volgrow(format!("check {device}")).can_grow();
    fs.stop_writer();
    sh(format!("umount {view}; mount -o remount,ro {dir}"));
    fs.grow_in_vain("").blocked("ReadOnlyFilesystem");
    sh(format!("blockdev --setro {device}"));
    fs.grow_in_vain("").blocked("ReadOnlyDevice");

    sh(format!(
        "blockdev --setrw {device}; mount -o remount,rw {dir}"
    ));
    fs.grow("").at_max().size(128 * MIB);
    fs.finish();
}

kernel_tests! {
    ext4_names_its_missing_capability => names_the_missing_capability("ext4", "sys_resource");
    xfs_names_its_missing_capability => names_the_missing_capability("xfs", "sys_admin");
}

fn names_the_missing_capability(kind: &str, capability: &str) {
    let disk = guest().disk(320 * MIB);
    let fs = Mounted::new(disk.path(), kind);
    let grow = |wrapper: &str| volgrow_under(wrapper, format!("grow {}", fs.dir));
    let without = format!("setpriv --bounding-set -{capability}");
    grow(&without).at_max().blockers(&["MissingCapability"]);

    disk.resize(400 * MIB);
    grow(&without)
        .blocked("MissingCapability")
        .says(&capability.to_uppercase());
    grow("unshare --map-root-user")
        .blocked("MissingCapability")
        .size(320 * MIB);
    fs.finish_after_growing();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn what_cannot_be_measured_is_unknown_and_never_zero() {
    let disk = guest().scsi_disk(64 * MIB);
    let fs = Mounted::new(disk.path(), "ext4");
    disk.resize(128 * MIB);
    let grow = |wrapper: &str| volgrow_under(wrapper, format!("grow {}", fs.dir));
    let after = |step: &str| grow(&format!("{UNSHARED} sh -ec '{step}; exec \"$@\"' -"));

    let unprivileged = grow("setpriv --reuid 65534");
    unprivileged.unknown("MissingCapability").says("as root");
    assert!(
        unprivileged.json["layers"][0]["bytes"].is_null(),
        "{unprivileged}"
    );
    assert!(unprivileged.json["coverage"].is_null(), "{unprivileged}");
    after("mount -t tmpfs none /dev")
        .unknown("MeasurementFailed")
        .says("/dev");
    after(&format!("mount --bind /dev/vda {}", disk.path())).says("another device");
    after("mount -o remount,bind,ro /sys")
        .blocked("MissingCapability")
        .says("writable /sys");
    assert_eq!(disk.kernel_size(), 64 * MIB);
    fs.finish_after_growing();
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn an_unsupported_filesystem_is_named() {
    let (disk, dir) = (guest().disk(64 * MIB).formatted("ext2"), guest().temp_dir());
    sh(format!("mount -t ext2 {} {dir}", disk.path()));
    disk.resize(128 * MIB);
    harmless(format!("grow {dir}"))
        .unknown("UnsupportedFilesystem")
        .says("ext2");
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn a_hung_mount_hangs_nothing() {
    let dir = guest().temp_dir();
    // No server ever answers on this descriptor.
    let hung = format!(
        "exec 7<>/dev/fuse; {UNSHARED} sh -ec \
         'mount -ict fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 hung {dir}; exec \"$@\"' -"
    );
    volgrow_under(&hung, format!("check {dir}")).unknown("UnsupportedFilesystem");
}

#[test]
#[ignore = "needs the lab: scripts/test kernel"]
fn another_filesystem_at_the_same_path_is_not_taken_for_the_volume() {
    let [meant, other] = [(); 2].map(|()| guest().disk(64 * MIB).formatted("ext4"));
    let dir = guest().temp_dir();
    sh(format!(
        "mkdir {dir}/volume; mount {} {dir}/volume
         mount -t tmpfs none {dir}; mkdir {dir}/other; ln -s other {dir}/volume; mount {} {dir}/other",
        meant.path(),
        other.path()
    ));
    meant.resize(128 * MIB);
    other.resize(128 * MIB);
    let answer = harmless(format!("grow {}", meant.path()));
    sh(format!("umount {dir}/other {dir}"));
    answer.unknown("MountChanged");
}

impl Mounted {
    fn finish_after_growing(self) {
        self.grow("").at_max();
        self.finish();
    }
}
