//! Growth by an agent that comes late, and has other chart values.

use std::thread::scope;

use volgrow_lab::{Bus, Claim, CsiVolume, Disk, Expand, GIB, MIB, Mode, Namespace, Pod};
use volgrow_lab::{eventually, unique};

use crate::{cluster, expect};

/// In the order in which they must be dropped.
struct Scene<'a> {
    pod: Pod,
    claim: Claim,
    _volume: Option<CsiVolume>,
    disk: Disk,
    ns: &'a Namespace,
}

impl<'a> Scene<'a> {
    fn new(ns: &'a Namespace, disk: Disk, volume: Option<CsiVolume>, bytes: u64) -> Self {
        let claim = match &volume {
            Some(volume) => ns.claim(volume, bytes).create(),
            None => ns.claim(&disk, bytes).create(),
        };
        Self {
            pod: claim.pod().create(),
            claim,
            _volume: volume,
            disk,
            ns,
        }
    }

    fn is_completed_by_the_agent(&self) {
        expect::completion(self.ns, &self.claim, &self.pod, GIB);
        expect::grown_by_the_agent(&self.claim, GIB);
    }
}

/// One test, since they can share the slow part: replacing the agent.
#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_new_agent_heals_what_it_missed_and_follows_its_values() {
    let ns = cluster().exclusive_namespace();
    let (second, third) = (ns.sibling(), ns.sibling());
    let [stale, local, layered] = scope(|scope| {
        let making = [
            scope.spawn(|| stale_disk(&ns)),
            scope.spawn(|| local_disk(&second)),
            scope.spawn(|| xfs_on_luks1_on_multipath(&third)),
        ];
        making.map(|it| it.join().expect("a scene"))
    });
    cluster().agent().stop();
    stock_kubernetes_reports_a_false_success(&stale);

    cluster().helm(&["--set=expandLocal=false,hostNetwork=true"]);

    scope(|scope| {
        scope.spawn(|| by_default_a_local_request_waits_for_a_controller(local));
        scope.spawn(|| every_layer_grows_in_one_pass(layered));
        expect::space(&stale.pod, GIB);
        expect::event(&stale.claim, "ShortfallHealed");
    });
}

fn stale_disk(ns: &Namespace) -> Scene<'_> {
    let disk = cluster().guest().scsi_disk(64 * MIB).formatted("ext4");
    let volume = cluster().csi_volume(disk.path());
    let scene = Scene::new(ns, disk, Some(volume), 64 * MIB);
    scene.pod.wait_until_writing();
    scene
}

/// Its driver runs resize2fs, and no rescan.
fn stock_kubernetes_reports_a_false_success(it: &Scene) {
    it.disk.resize(GIB);
    it.claim.expand(GIB, Mode::Recovery);
    it.pod.touch();
    it.claim.wait_for_capacity(GIB);
    assert!(it.pod.size() < 64 * MIB);
}

fn local_disk(ns: &Namespace) -> Scene<'_> {
    let disk = cluster().guest().disk(64 * MIB).formatted("ext4");
    let scene = Scene::new(ns, disk, None, 64 * MIB);
    scene.pod.wait_until_writing();
    scene
}

fn by_default_a_local_request_waits_for_a_controller(it: Scene) {
    it.disk.resize(GIB);
    it.claim.request(GIB);
    expect::no_nudge(it.ns, &it.claim);
    assert_eq!(it.claim.volume_capacity(), 64 * MIB);

    it.claim.expand(GIB, Mode::Recovery);

    it.is_completed_by_the_agent();
}

fn xfs_on_luks1_on_multipath(ns: &Namespace) -> Scene<'_> {
    let guest = cluster().guest();
    let disk = guest.new_disk(384 * MIB).bus(Bus::Multipath(2)).plug();
    let (name, path) = (unique("crypt"), disk.path());
    guest.sh(format!(
        "echo key | cryptsetup luksFormat -q --type luks1 --pbkdf-force-iterations 1000 {path}
         echo key | cryptsetup open {path} {name}; mkfs.xfs -q /dev/mapper/{name}"
    ));
    let volume = cluster().csi_volume(format!("/dev/mapper/{name}"));
    volume.on_expand(Expand::Nothing);
    let scene = Scene::new(ns, disk, Some(volume), 384 * MIB);
    // The guest's multipathd has only an abstract socket.
    eventually("the chart value that helps", || {
        (scene.claim.report()["blockers"].to_string()).contains("hostNetwork")
    });
    scene
}

fn every_layer_grows_in_one_pass(it: Scene) {
    it.pod.wait_until_writing();
    it.disk.resize(GIB);

    it.claim.expand(GIB, Mode::Recovery);

    it.is_completed_by_the_agent();
    let report = it.claim.report();
    let layers = report["layers"].as_array().expect("layers");
    let kinds: Vec<_> = layers.iter().map(|layer| &layer["kind"]).collect();
    assert_eq!(kinds, ["xfs", "crypt", "multipath", "scsi", "scsi"]);
    expect::event(&it.claim, "VolumeGrown");
    let events = it.claim.events().into_iter();
    assert_eq!(events.filter(|it| it.reason == "VolumeGrown").count(), 1);
}
