//! `local` PVs on logical volumes, which the DaemonSet's pod extends with the node's own lvm.

use std::thread::scope;

use volgrow_lab::{Disk, GIB, MIB, Namespace, eventually};

use crate::lvm::{FIRST_SIZE, claim_in, completes, plugin_says, running, tagged_group};
use crate::{cluster, expect};

/// First on the `PATH` that the agent gives lvm.
const WRAPPER: &str = "/usr/local/sbin/lvm";

fn with_lvm_allowed() -> Namespace {
    cluster().exclusive_namespace_with(&["--set=growLvm=true"])
}

/// Runs a script in the guest when it is dropped.
struct Undo(String);

impl Drop for Undo {
    fn drop(&mut self) {
        cluster().guest().run(&self.0);
    }
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_raised_request_is_enough() {
    let ns = &with_lvm_allowed();
    // It outlasts both: lvm warns of a disk that goes while it reads them all.
    let disk = &cluster().guest().disk(4 * GIB);
    scope(|scope| {
        scope.spawn(|| every_layer_follows_with_both_consents(&ns.sibling()));
        scope.spawn(|| automatic_growth_takes_from_the_group(&ns.sibling(), disk));
    });
    a_race_for_the_last_extents_leaves_the_reserve_whole(ns);
}

fn every_layer_follows_with_both_consents(ns: &Namespace) {
    let guest = cluster().guest();
    let disk = guest.scsi_disk(256 * MIB);
    let partition = guest.partition(disk.path(), "label: gpt\n,").remove(0);
    let group = guest.node_volume_group(&[&partition]);
    group.volume("neighbour", 8 * MIB);
    let layout = group.layout_of("neighbour");
    let claim = claim_in(ns, &group, "data").class_annotation("volgrow.io/grow-partition", "true");
    let (pod, claim) = running(claim);

    claim.request(128 * MIB);
    let message = expect::report(&claim, "Blocked", "VolumeGroupNotTagged");
    group.sh(message.split('`').nth(1).expect("a command"));
    completes(&claim, &pod, 128 * MIB);

    let free = 116 * MIB;
    assert_eq!(group.free(), free);
    eventually("poolFree", || claim.report()["poolFree"] == free);
    let metrics = cluster().agent().http("/metrics");
    let is_ours = |line: &&str| {
        line.starts_with("volgrow_volume_pool_free_bytes") && line.contains(ns.name())
    };
    let series = metrics.lines().find(is_ours).expect(&metrics);
    assert!(series.ends_with(&format!(" {free}")), "{series}");
    let name = claim.name();
    plugin_says(ns, &format!("explain {name}"), "Pool 116Mi free");
    plugin_says(
        ns,
        &format!("resize {name} --to 1Gi --dry-run"),
        "Its volume group cannot serve this",
    );

    claim.request(GIB);
    expect::report(&claim, "Blocked", "VolumeGroupFull");
    assert_eq!(group.free(), free);
    disk.resize(8 * GIB);
    completes(&claim, &pod, GIB);

    claim.request(4 * GIB);
    expect::report(&claim, "Blocked", "LvmLimitReached");
    assert_eq!(claim.volume_capacity(), GIB);
    assert_eq!(group.layout_of("neighbour"), layout);
    group.assert_sound();
}

fn automatic_growth_takes_from_the_group(ns: &Namespace, disk: &Disk) {
    let group = tagged_group(disk);
    let claim = (claim_in(ns, &group, "data"))
        .class_annotation("volgrow.io/auto-limit", "1Gi")
        .class_annotation("volgrow.io/auto-min-free", "50%");
    let (pod, claim) = running(claim);
    group.sh(format!("fallocate -l 32M {}/filler", pod.volume_on_node()));
    completes(&claim, &pod, GIB);
    assert_eq!(group.free(), 3 * GIB - 4 * MIB);
}

/// LVM itself would serve both.
fn a_race_for_the_last_extents_leaves_the_reserve_whole(ns: &Namespace) {
    let disk = cluster().guest().disk(512 * MIB);
    let group = tagged_group(&disk);
    let rivals = ["one", "two"].map(|name| {
        running(claim_in(ns, &group, name).class_annotation("volgrow.io/lvm-reserve", "100Mi"))
    });
    cluster().agent().pause();
    rivals
        .iter()
        .for_each(|(_, claim)| claim.request(224 * MIB));
    cluster().agent().resume();

    let winner = eventually("one to be served", || {
        (rivals.iter()).position(|(_, claim)| claim.volume_capacity() > FIRST_SIZE)
    });
    completes(&rivals[winner].1, &rivals[winner].0, 224 * MIB);
    expect::report(&rivals[1 - winner].1, "Blocked", "VolumeGroupFull");
    assert_eq!(group.free(), 220 * MIB);
}

/// Stands before the node's lvm, and once kills all of its caller's container at `instant` of
/// `command`. strace holds each of lvm's ioctls back, so that a suspension lasts long enough to hit.
fn killing_wrapper(command: &str, instant: &str, device: &str) -> String {
    format!(
        r#"#!/bin/bash
        [[ $1 == {command} && ! -e /run/killed ]] || exec /usr/sbin/lvm "$@"
        container=/sys/fs/cgroup$(cut -d: -f3 /proc/$PPID/cgroup)
        suspended=/sys/block/$(basename $(realpath {device}))/dm/suspended
        at() {{ [[ $1 != {instant} ]] || {{ echo 1 >$container/cgroup.kill && touch /run/killed; }}; }}
        at start
        strace -o /dev/null -e trace=ioctl -e inject=ioctl:delay_enter=50ms /usr/sbin/lvm "$@" &
        while [[ -e /proc/$! ]]; do
            read -r state <$suspended
            if ((state)); then at suspension; break; fi
        done
        wait $! && at end"#
    )
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_killed_container_leaves_no_device_suspended_and_its_successor_finishes() {
    let (ns, guest) = (with_lvm_allowed(), cluster().guest());
    let disk = guest.disk(128 * MIB);
    let group = tagged_group(&disk);
    let (pod, claim) = running(claim_in(&ns, &group, "data"));
    let device = format!("/dev/{}/data", group.name());
    let _undo = Undo(format!(
        "rm -f {WRAPPER} /run/killed; dmsetup resume {device}"
    ));
    disk.resize(GIB);

    let instants = [
        ("pvresize", "start"),
        ("lvextend", "suspension"),
        ("lvextend", "end"),
    ];
    for ((command, instant), size) in instants.into_iter().zip([128 * MIB, 192 * MIB, 256 * MIB]) {
        guest.write(WRAPPER, killing_wrapper(command, instant, &device));
        guest.sh(format!("chmod +x {WRAPPER}; rm -f /run/killed"));
        let agent = cluster().agent().pid();
        claim.request(size);
        completes(&claim, &pod, size);
        assert!(
            guest.read("/run/killed").is_some(),
            "no kill at the {instant} of {command}"
        );
        assert_ne!(cluster().agent().pid(), agent);
        assert_eq!(
            guest.sh(format!(
                "dmsetup info -c --noheadings -o suspended {device}"
            )),
            "Active"
        );
        assert_eq!(group.free(), 1020 * MIB - size);
    }
    group.assert_sound();
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_held_lock_or_a_missing_lvm_is_named_and_delays_no_other_volume() {
    let (ns, guest) = (with_lvm_allowed(), cluster().guest());
    let disks = [(); 2].map(|()| guest.disk(GIB));
    let groups = [0, 1].map(|index| tagged_group(&disks[index]));
    let [(pod, claim), (other_pod, other)] =
        [0, 1].map(|index| running(claim_in(&ns, &groups[index], "data")));

    let holder =
        groups[0].sh("exec 9>/run/lock/lvm/V_$vg; flock 9; sleep 600 >/dev/null 2>&1 & echo $!");
    let release = Undo(format!("kill {holder}"));
    claim.request(128 * MIB);
    assert!(expect::report(&claim, "Waiting", "ResizeBusy").contains("LVM's lock"));
    other.request(128 * MIB);
    completes(&other, &other_pod, 128 * MIB);
    assert_eq!(claim.volume_capacity(), FIRST_SIZE);
    drop(release);
    completes(&claim, &pod, 128 * MIB);

    groups[1].sh("lvextend -q -L 256m $vg/data; mv /usr/sbin/lvm /usr/sbin/lvm.away");
    let reinstall = Undo("mv /usr/sbin/lvm.away /usr/sbin/lvm".into());
    claim.request(256 * MIB);
    assert!(expect::report(&claim, "Blocked", "LvmUnavailable").contains("not installed"));
    other.request(256 * MIB);
    completes(&other, &other_pod, 256 * MIB);
    drop(reinstall);
    completes(&claim, &pod, 256 * MIB);
}
