//! Discovery and planning on stacks that `tests/kernel/captures.rs` built on a real kernel.

use std::fs;

use super::capture::Capture;
use super::discover;
use crate::model::{Assessment, Bytes, LayerKind, Reason, Verdict};
use crate::stack::assess::assess;
use crate::stack::node::Stack;
use crate::stack::plan::Plan;
use crate::stack::{Error, Options, Wanted};

use LayerKind::{Crypt, Disk, Lvm, Multipath, Nvme, Partition, PhysicalVolume, Scsi, VolumeGroup};

fn try_check(capture: &Capture, wanted_mib: Option<u32>) -> Result<Assessment, Error> {
    let top = capture.top();
    let options = Options {
        wanted: wanted_mib.map(Bytes::mib).map(Wanted::Exactly),
        ..Options::default()
    };
    let stack = Stack {
        mounted_above: None,
        members: vec![discover(&top, &options, capture)?],
        name: top.name,
    };
    Ok(assess(&Plan::new(&stack, &options)))
}

fn check(capture: &Capture, wanted_mib: Option<u32>) -> Assessment {
    try_check(capture, wanted_mib).unwrap()
}

/// Each layer's kind and size in Mi, top first.
fn layers(found: &Assessment) -> Vec<(LayerKind, u64)> {
    let layers = found.layers.iter();
    layers
        .map(|it| (it.kind, it.bytes.unwrap_or_default().0 >> 20))
        .collect()
}

/// Each step's kind and new size in Mi, bottom first.
fn steps(found: &Assessment) -> Vec<(LayerKind, u64)> {
    found
        .steps
        .iter()
        .map(|it| (it.kind, it.to.0 >> 20))
        .collect()
}

#[track_caller]
fn assert_blocked(found: &Assessment, reason: Reason) {
    let answer = (found.verdict, found.reason);
    assert_eq!(answer, (Verdict::Blocked, Some(reason)), "{found:#?}");
}

#[test]
fn a_stale_disk_is_rescanned_but_never_followed_down() {
    for (name, kind) in [("scsi-stale", Scsi), ("nvme-two-controllers", Nvme)] {
        let mut capture = Capture::load(name);
        let found = check(&capture, None);
        assert_eq!(layers(&found), [(kind, 64)]);
        assert_eq!(steps(&found), [(kind, 128)]);

        let disk = capture.top().number;
        capture.capacities.insert(disk, Bytes::mib(32));
        assert_blocked(&check(&capture, None), Reason::DeviceShrank);

        capture.capacities.clear();
        let error = try_check(&capture, None).unwrap_err();
        assert_eq!(error.finding().reason, Reason::MeasurementFailed);
        assert_eq!(error.raw_os_error(), Some(nix::libc::EIO));
    }
}

#[test]
fn a_partition_with_room_after_it_says_so_and_leaves_its_disk_alone() {
    let found = check(&Capture::load("partition-last"), None);
    assert_eq!(layers(&found), [(Partition, 16), (Scsi, 64)]);
    assert_eq!(found.verdict, Verdict::AtMax);
    assert_eq!(found.warnings[0].reason, Reason::PartitionGrowthDisabled);
    assert!(found.warnings[0].message.contains("110Mi"), "{found:#?}");
}

#[test]
fn a_partition_ends_at_the_next_one() {
    let found = check(&Capture::load("partition-first"), Some(32));
    assert_blocked(&found, Reason::PartitionBoxedIn);
    assert_eq!(found.ceiling, Some(Bytes::mib(16)));
}

#[test]
fn a_logical_volume_is_the_base() {
    let capture = Capture::load("lvm");
    let found = check(&capture, None);
    // Without lvm, only the devices have a size.
    assert_eq!(
        layers(&found),
        [(Lvm, 32), (VolumeGroup, 0), (PhysicalVolume, 0), (Disk, 64)]
    );
    assert_eq!(found.held_back.unwrap().reason, Reason::LvmUnavailable);
    let found = check(&capture, Some(48));
    assert_blocked(&found, Reason::LogicalVolumeTooSmall);
    assert!(
        found.message.contains("lvextend --size 48m vg"),
        "{found:#?}"
    );
}

#[test]
fn other_mappings_and_arrays_are_taken_at_their_size() {
    for (name, cause) in [
        ("dm-linear", Reason::UnsupportedLayer),
        ("md-raid1", Reason::ArrayTooSmall),
    ] {
        let capture = Capture::load(name);
        let found = check(&capture, None);
        assert_eq!(layers(&found), [(Disk, 32), (Disk, 64)], "{name}");
        assert_eq!(found.held_back.unwrap().reason, cause);
        assert_eq!(found.verdict, Verdict::AtMax);
        assert_blocked(&check(&capture, Some(48)), Reason::DeviceTooSmall);
    }
}

#[test]
fn luks1_on_multipath_grows_from_the_paths_up() {
    let found = check(&Capture::load("luks1-on-multipath"), None);
    assert_eq!(
        layers(&found),
        [(Crypt, 62), (Multipath, 64), (Scsi, 64), (Scsi, 64)]
    );
    assert_eq!(
        steps(&found),
        [(Scsi, 128), (Scsi, 128), (Multipath, 128), (Crypt, 126)]
    );
}

#[test]
fn nothing_grows_while_the_paths_disagree() {
    let mut capture = Capture::load("luks1-on-multipath");
    *capture.capacities.values_mut().next().unwrap() = Bytes::mib(96);
    assert_blocked(&check(&capture, None), Reason::PathsDisagree);
}

#[test]
fn a_map_without_multipathd_keeps_its_size_and_so_do_its_paths() {
    let mut capture = Capture::load("luks1-on-multipath");
    capture.multipathd_runs = false;
    let found = check(&capture, None);
    assert_blocked(&found, Reason::MultipathdUnreachable);
}

#[test]
fn a_suspended_mapping_is_not_reloaded() {
    let capture = Capture::load("luks1-on-multipath");
    fs::write(capture.top().path("dm/suspended"), "1\n").unwrap();
    let found = check(&capture, None);
    assert!(steps(&found).iter().all(|&(kind, _)| kind != Crypt));
    assert_eq!(found.obstacle.unwrap().reason, Reason::ResizeBusy);
}

#[test]
fn a_map_with_a_path_down_keeps_its_size() {
    let found = check(&Capture::load("multipath-path-down"), None);
    assert_eq!(layers(&found), [(Multipath, 64), (Scsi, 64)]);
    assert_blocked(&found, Reason::PathDown);
}

#[test]
fn a_standby_path_is_healthy_and_is_never_rescanned() {
    let mut capture = Capture::load("luks1-on-multipath");
    capture.on_standby = capture.capacities.keys().copied().next();
    let grown = check(&capture, None);
    assert_blocked(&grown, Reason::PathOnStandby);

    (capture.capacities.values_mut()).for_each(|size| *size = Bytes::mib(64));
    let at_rest = check(&capture, None);
    assert_eq!(
        (at_rest.verdict, at_rest.blockers),
        (Verdict::AtMax, vec![])
    );

    let mut alone = Capture::load("scsi-stale");
    alone.on_standby = Some(alone.top().number);
    assert!(try_check(&alone, None).is_err());
}

#[test]
fn a_zoned_disk_has_the_size_that_the_kernel_counted() {
    let mut capture = Capture::load("scsi-stale");
    fs::write(capture.top().path("queue/zoned"), "host-managed\n").unwrap();
    capture
        .capacities
        .insert(capture.top().number, Bytes::mib(8));
    assert_eq!(check(&capture, None).verdict, Verdict::AtMax);
}

#[test]
fn a_zvol_is_a_base_that_only_zfs_grows() {
    let found = check(&Capture::load("zvol"), Some(128));
    assert_eq!(layers(&found), [(LayerKind::Zvol, 64)]);
    assert_blocked(&found, Reason::DeviceTooSmall);
    assert!(found.message.contains("zfs set"), "{found:#?}");
}
