//! A mount is what its descriptor says it is, not whatever its path leads to.

use crate::model::{Reason, Verdict};
use crate::stack::{self, Mount, MountTable, Options, Volume};

fn proc_mount() -> Mount {
    MountTable::read()
        .unwrap()
        .at("/proc".as_ref())
        .unwrap()
        .clone()
}

/// `NotAVolume` means that the mount was opened and accepted, and is no device node.
fn outcome(mount: &Mount) -> Reason {
    Volume::mapped_at(mount).unwrap_err().finding().reason
}

#[test]
fn no_symlink_is_followed_even_to_the_right_mount() {
    let directory = tempfile::tempdir().unwrap();
    let place = directory.path().canonicalize().unwrap();
    std::os::unix::fs::symlink("/proc", place.join("last")).unwrap();
    std::os::unix::fs::symlink("/", place.join("middle")).unwrap();

    let mut mount = proc_mount();
    assert_eq!(outcome(&mount), Reason::NotAVolume);
    for path in ["last", "middle/proc", "gone"] {
        mount.mount_point = place.join(path);
        assert_eq!(outcome(&mount), Reason::MountChanged, "{path}");
    }
}

#[test]
fn both_the_id_and_the_device_must_match() {
    let (mut other_id, mut other_device) = (proc_mount(), proc_mount());
    other_id.id = u64::MAX;
    other_device.device.minor ^= 1;
    assert_eq!(outcome(&other_id), Reason::MountChanged);
    assert_eq!(outcome(&other_device), Reason::MountChanged);
}

#[test]
fn a_vanished_mount_is_unknown_and_not_zero() {
    let table = MountTable::parse(b"7 1 8:16 / /no/longer/here rw - xfs /dev/sdb rw");
    let mount = table.iter().next().unwrap();
    let found = stack::check(&Volume::Filesystem(mount.clone()), &Options::default());
    assert_eq!(
        (found.verdict, found.reason),
        (Verdict::Unknown, Some(Reason::MountChanged))
    );
    assert_eq!((found.coverage, found.layers[0].bytes), (None, None));
    assert_eq!(
        stack::fs_stats(mount).unwrap_err().finding().reason,
        Reason::MountChanged
    );
}
