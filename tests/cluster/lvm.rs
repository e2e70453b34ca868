//! `local` PVs on logical volumes, with an agent that may not change LVM.

use volgrow_lab::{Claim, ClaimBuilder, Disk, GIB, MIB, Namespace, Pod, Source, VolumeGroup};

use crate::{cluster, expect};

pub const FIRST_SIZE: u64 = 64 * MIB;
const LIMIT: &str = "volgrow.io/lvm-limit";

pub fn tagged_group(disk: &Disk) -> VolumeGroup {
    let group = cluster().guest().node_volume_group(&[disk.path()]);
    group.sh("vgchange -q --addtag volgrow $vg");
    group
}

pub fn claim_in(ns: &Namespace, group: &VolumeGroup, name: &str) -> ClaimBuilder {
    let device = group.volume(name, FIRST_SIZE);
    group.sh(format!("mkfs.ext4 -q -b 4096 {device}"));
    (ns.claim(Source::local(device), FIRST_SIZE)).class_annotation(LIMIT, "3Gi")
}

pub fn running(claim: ClaimBuilder) -> (Pod, Claim) {
    let claim = claim.create();
    let pod = claim.writer();
    claim.wait_for_state("Ok");
    (pod, claim)
}

#[track_caller]
pub fn completes(claim: &Claim, pod: &Pod, size: u64) {
    claim.wait_for_capacity(size);
    expect::space(pod, size);
}

#[track_caller]
pub fn plugin_says(ns: &Namespace, arguments: &str, text: &str) {
    let output = cluster().plugin(&format!("{arguments} -n {}", ns.name()));
    let said = format!("{} {}", output.stdout, output.stderr);
    let words: Vec<_> = said.split_whitespace().collect();
    assert!(words.join(" ").contains(text), "{arguments}: {output}");
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn by_default_the_stack_is_shown_and_the_group_is_left_alone() {
    let (ns, disk) = (cluster().namespace(), cluster().guest().disk(GIB));
    let group = tagged_group(&disk);
    let (pod, claim) = running(claim_in(&ns, &group, "data"));
    claim.request(128 * MIB);

    let message = expect::report(&claim, "Blocked", "LogicalVolumeTooSmall");
    let explain = format!("explain {}", claim.name());
    plugin_says(&ns, &explain, &format!("volume-group {}", group.name()));
    assert_eq!(group.free(), 956 * MIB);
    group.sh(message.split('`').nth(1).expect("a command"));
    completes(&claim, &pod, 128 * MIB);
}
