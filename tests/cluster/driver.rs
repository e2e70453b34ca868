//! The CSI driver keeps its call, and the controller and kubelet their turns.

use std::sync::Arc;

use volgrow_lab::{Expand, GIB, MIB, Mode, Namespace, Write, eventually, unique};

use crate::{cluster, expect};

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn the_agent_writes_nothing_in_the_controllers_or_kubelets_turn() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    volume.delay_expand(expect::A_WHILE);
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();
    expect::report(&claim, "Ok", "CoversCapacity");
    let controller = claim.controller(Mode::Recovery);
    // The agent would put this right at once, were it free to write.
    let spoil_the_report = || claim.annotate("volgrow.io/state", "Spoilt");

    claim.request(GIB);
    controller.start();
    disk.resize(GIB);
    controller.raise_volume();
    spoil_the_report();
    expect::no_nudge(&ns, &claim);
    assert_eq!(
        claim.annotation("volgrow.io/state").as_deref(),
        Some("Spoilt")
    );
    assert!(pod.size() < 64 * MIB);

    controller.mark_pending();
    eventually("kubelet's call", || volume.calls("NodeExpandVolume") == 1);
    spoil_the_report();
    claim.wait_for_capacity(GIB);
    expect::report(&claim, "Ok", "CoversCapacity");

    let writes = ns.audit();
    let nudge = writes.iter().position(expect::is_nudge).expect("a nudge");
    let done = writes
        .iter()
        .rposition(expect::is_kubelets_status)
        .expect("a status");
    let is_report = |write: &&Write| write.by_agent() && write.resource == "persistentvolumeclaims";
    assert_eq!(
        writes[nudge..done].iter().filter(is_report).count(),
        0,
        "{writes:#?}"
    );
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_late_disk_never_leads_to_a_size_that_is_not_there() {
    let ns = cluster().namespace();
    let disk = cluster().guest().scsi_disk(64 * MIB);
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).block().create();
    let pod = claim.writer();

    claim.expand(GIB, Mode::Recovery);
    disk.resize(512 * MIB);
    expect::report(&claim, "Waiting", "DeviceTooSmall");
    expect::no_nudge(&ns, &claim);
    assert_eq!(claim.capacity(), 64 * MIB);
    disk.resize(GIB);

    expect::completion(&ns, &claim, &pod, GIB);
    assert_eq!((pod.size(), volume.calls("NodeExpandVolume")), (GIB, 1));
}

/// A driver that grows a lower layer, dawdles, and then runs its tool once.
fn growing_first(lower_layer: &str, seconds: u32) -> Expand {
    Expand::Script(format!("{lower_layer}; sleep {seconds}; grow_tool"))
}

fn conflicts_for_kubelet(ns: &Namespace) -> usize {
    let is_conflict = |write: &&Write| expect::is_kubelets_status(write) && write.code == 409;
    ns.audit().iter().filter(is_conflict).count()
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_slow_driver_that_extends_a_logical_volume_is_prompted_and_left_to_finish() {
    let ns = cluster().namespace();
    let (disk, group) = (cluster().guest().disk(2 * GIB), unique("group"));
    let device = format!("/dev/{group}/data");
    cluster().guest().sh(format!(
        "vgcreate -q {group} {}; lvcreate -q -L 64M -n data {group}; mkfs.ext4 -q {device}",
        disk.path()
    ));
    let volume = cluster().csi_volume(&device);
    volume.on_expand(growing_first(
        &format!("lvextend -L ${{BYTES}}B {device}"),
        20,
    ));
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();

    claim.expand(GIB, Mode::Recovery);

    expect::completion(&ns, &claim, &pod, GIB);
    eventually("the report", || claim.report()["inUse"] == GIB);
    expect::report(&claim, "Ok", "CoversCapacity");
    assert!(claim.report()["lastGrowth"].is_null());
    assert_eq!(volume.calls("NodeExpandVolume"), 1);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_long_ext4_growth_is_handed_to_the_driver_after_a_rescan() {
    let ns = cluster().namespace();
    let disk = cluster().guest().scsi_disk(GIB);
    let disk = disk.formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, GIB).create();
    let pod = claim.writer();

    disk.resize(110 * GIB);
    claim.expand(110 * GIB, Mode::Recovery);

    expect::completion(&ns, &claim, &pod, 110 * GIB);
    eventually("the report", || claim.report()["inUse"] == 110 * GIB);
    expect::report(&claim, "Ok", "CoversCapacity");
    assert!(claim.report()["lastGrowth"].is_null());
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn after_a_rounded_expansion_the_next_is_left_to_kubelet_which_is_polling() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();
    let controller = claim.controller(Mode::Recovery);
    let expand = |request, rounded| {
        claim.request(request);
        controller.start();
        disk.resize(rounded);
        controller.raise_volume_to(rounded);
        controller.mark_pending();
        claim.wait_for_capacity(request);
        eventually("the report", || claim.report()["inUse"] == rounded);
    };
    expand(500 * MIB, GIB);
    volume.delay_expand(expect::A_WHILE);

    expand(1500 * MIB, 2 * GIB);

    expect::space(&pod, 2 * GIB);
    assert_eq!(claim.report()["lastGrowth"]["to"], GIB);
    assert_eq!(ns.audit().into_iter().filter(expect::is_nudge).count(), 1);
    assert_eq!(conflicts_for_kubelet(&ns), 0);
    assert!(ns.warnings().is_empty(), "{:?}", ns.warnings());
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_volume_grows_during_kubelets_retry_and_the_report_waits_for_its_end() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let (volume, file) = (cluster().csi_volume(disk.path()), unique("/run/call"));
    volume.on_expand(Expand::Script(format!(
        "[ -e {file} ] || {{ touch {file}; exit 1; }}; until [ -e {file}.end ]; do sleep 1; done"
    )));
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();
    claim.expand(GIB, Mode::Recovery);
    expect::report(&claim, "Waiting", "DeviceTooSmall");
    pod.touch();
    // With the recovery feature, this kubelet never tries again after any error.
    let retries = cluster().minor() > 30;
    eventually("kubelet's retry", || {
        volume.calls("NodeExpandVolume") > usize::from(retries)
    });

    disk.resize(GIB);

    expect::space(&pod, GIB);
    expect::two_passes(&claim);
    cluster().guest().write(format!("{file}.end"), "");
    expect::report(&claim, "Ok", "CoversCapacity");
    assert_eq!(claim.capacity() == GIB, retries);
    assert_eq!(conflicts_for_kubelet(&ns), 0);
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn beneath_luks2_the_agent_rescans_and_the_driver_does_the_rest() {
    let ns = cluster().namespace();
    let disk = Arc::new(cluster().guest().scsi_disk(128 * MIB));
    let (name, path) = (unique("crypt"), disk.path());
    cluster().guest().sh(format!(
        "echo key | cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 \
           --luks2-keyslots-size 1M {path}
         echo key | cryptsetup open {path} {name}; mkfs.ext4 -q /dev/mapper/{name}"
    ));
    let volume = cluster().csi_volume(format!("/dev/mapper/{name}"));
    let resize = format!("echo key | cryptsetup resize {name}");
    volume.on_expand(growing_first(&resize, 0));
    let claim = ns.claim(&volume, 128 * MIB).create();
    let pod = claim.writer();
    let _resizer = claim.resizer(Mode::Legacy, &disk);

    claim.request(GIB);

    expect::completion(&ns, &claim, &pod, GIB);
    expect::report(&claim, "Ok", "CoversCapacity");
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_failing_driver_holds_back_the_status_but_not_the_space() {
    let ns = cluster().namespace();
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    volume.on_expand(Expand::Fail(13));
    let claim = ns.claim(&volume, 64 * MIB).create();
    let pod = claim.writer();

    disk.resize(GIB);
    claim.expand(GIB, Mode::Recovery);

    expect::space(&pod, GIB);
    eventually("kubelet's call", || volume.calls("NodeExpandVolume") > 0);
    assert_eq!(claim.capacity(), 64 * MIB);
    volume.on_expand(Expand::Nothing);
    match cluster().minor() {
        // With the recovery feature, this kubelet never tries again after any error.
        30 => expect::warning(&claim, "KubeletGaveUp"),
        _ => claim.wait_for_capacity(GIB),
    }
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_resize_straight_after_another_lets_kubelet_finish_the_first() {
    let ns = cluster().namespace();
    let disk = Arc::new(cluster().guest().disk(64 * MIB).formatted("ext4"));
    let volume = cluster().csi_volume(disk.path());
    let claim = ns.claim(&volume, 64 * MIB).create();
    let (pod, _resizer) = (claim.writer(), claim.resizer(Mode::Recovery, &disk));
    expect::report(&claim, "Ok", "CoversCapacity");
    volume.delay_expand(expect::A_WHILE);

    for size in ["1Gi", "2Gi"] {
        let resized = cluster().plugin(&format!(
            "resize -n {} {} --to {size} --yes --wait",
            ns.name(),
            claim.name()
        ));
        assert!(resized.success(), "{resized}");
    }

    expect::completion(&ns, &claim, &pod, 2 * GIB);
    assert_eq!(conflicts_for_kubelet(&ns), 0);
}
