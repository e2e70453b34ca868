//! Classes, pods and filesystems that go or misbehave, and settings that are mistyped.

use serde_json::{Value, json};
use volgrow_lab::{BareNode, GIB, Image, MIB, Mode, bytes_of, driverless_csi, eventually};

use crate::operation::freeze;
use crate::{plane, wait_for_reason, wait_until_let_go};

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_deleted_class_keeps_its_policy_across_a_restart_and_nothing_else_sticks() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let claims = [
        ns.claim(driverless_csi(), 320 * MIB)
            .class_annotation("volgrow.io/policy", "observe"),
        ns.claim(driverless_csi(), 320 * MIB)
            .annotation("volgrow.io/policy", "observe"),
    ];
    let [by_class, by_claim] =
        claims.map(|it| node.mount(it.create(), Image::xfs(320 * MIB), "csi", "/mount"));
    let agent = node.agent(&[]);
    by_class.claim.wait_for_state("Ok");
    by_claim.claim.wait_for_state("Ok");
    drop(agent);
    for volume in [&by_class, &by_claim] {
        volume.image.resize(GIB);
        volume.claim.expand(GIB, Mode::Recovery);
        plane().delete(&volume.claim.class_path());
    }
    by_claim.claim.annotate("volgrow.io/policy", "grow");

    let _agent = node.agent(&[]);
    wait_for_reason(&by_class.claim, "Observing");
    eventually("the other to grow", || {
        by_claim.claim.report()["inUse"] == GIB
    });
    assert!(node.filesystem_size(&by_class) < 320 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_mistyped_key_is_named_and_buys_nothing() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let claim = (ns.claim(driverless_csi(), 320 * MIB))
        .class_annotation("volgrow.io/auto-limit", "9Gi")
        .annotation("volgrow.io/auto-limits", "off");
    let volume = node.mount(claim.create(), Image::xfs(320 * MIB), "csi", "/mount");
    node.fill(&volume);
    let _agent = node.agent(&["--auto-grow"]);
    eventually("the Event", || {
        (ns.warnings().iter()).any(|it| it.message.contains("did you mean volgrow.io/auto-limit?"))
    });
    let request = &volume.claim.get()["spec"]["resources"]["requests"]["storage"];
    assert_eq!(bytes_of(request), Some(320 * MIB));
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_pod_that_names_thousands_of_volumes_is_served_in_little_memory() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let flood = (0..1200).flat_map(|n| {
        let claim = json!({"name": format!("c{n}"), "persistentVolumeClaim": {"claimName": volume.claim.name()}});
        [claim, json!({"name": format!("e{n}"), "emptyDir": {}})]
    });
    let _pod = volume
        .claim
        .pod()
        .edit(|pod: &mut Value| {
            pod["spec"]["nodeName"] = node.name.as_str().into();
            pod["spec"]["volumes"].as_array_mut().unwrap().extend(flood);
        })
        .create();
    let agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");
    // The chart's limit is what matters here; scripts/bench has the figures.
    let status = procfs::process::Process::new(agent.process.id().cast_signed())
        .unwrap()
        .status();
    assert!(status.unwrap().vmhwm.unwrap() * 1024 < 128 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn any_pods_writable_mount_is_grown_through() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let second = node.pod(&volume.claim);
    let paths = [
        volume.path.clone(),
        volume.path.replace(volume.pod.uid(), second.uid()),
    ];
    node.sh(&format!(
        "mkdir -p {1}; mount --bind {0} {1}",
        paths[0], paths[1]
    ));
    let first = usize::from(second.name() < volume.pod.name());
    node.sh(&format!("mount -o remount,bind,ro {}", paths[first]));
    let _agent = node.agent(&[]);
    volume.claim.request(GIB);
    volume.grant(GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_growth_that_ends_after_its_pod_has_gone_is_not_left_as_running() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");
    freeze(&node, &volume);
    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);
    volume.claim.wait_for_state("Growing");
    volume.pod.delete();
    wait_until_let_go(&agent, &volume.claim);
    node.sh("touch thaw");
    wait_for_reason(&volume.claim, "NotMounted");
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_filesystem_that_shuts_down_is_named_at_the_next_sample() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let _agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");
    node.sh(&format!("xfs_io -xc shutdown {}", volume.path));
    wait_for_reason(&volume.claim, "FilesystemShutDown");
}
