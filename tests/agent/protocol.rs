//! What the agent makes of each state that a claim can be in.

use std::time::Duration;

use serde_json::{Value, json};
use volgrow_lab::{
    BareNode, BareVolume, GIB, Image, MIB, Mode, Source, driverless_csi, eventually,
    eventually_within,
};

use crate::chances::{a_later_volume, two_passes, two_reports, wait_for_watchers};
use crate::{agent_writes, forbid, plane, wait_for_reason, wait_until_let_go};

const NUDGE: &str = "volgrow.io/nudge";

fn set_status(volume: &BareVolume, status: &Value) {
    plane().patch(
        &format!("{}/status", volume.claim.path()),
        &json!({"status": status}),
    );
}

fn raise_volume(volume: &BareVolume, annotations: &Value) {
    volume.image.resize(GIB);
    volume.claim.request(GIB);
    let raised = json!({"metadata": {"annotations": annotations}, "spec": {"capacity": {"storage": "1073741824000m"}}});
    plane().patch(&volume.claim.volume_path(), &raised);
}

#[track_caller]
fn wait_for_growth(node: &BareNode, volume: &BareVolume) {
    eventually("the growth", || node.filesystem_size(volume) > 900 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn every_form_of_pending_is_grown_reported_and_nudged() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volumes: [BareVolume; 4] = std::array::from_fn(|_| node.volume(&ns, 320 * MIB));
    let [recovery, legacy, in_tree, pre_resize] = &volumes;
    for volume in [recovery, legacy, in_tree] {
        raise_volume(volume, &Value::Null);
    }
    raise_volume(
        pre_resize,
        &json!({"volume.alpha.kubernetes.io/pre-resize-capacity": "320Mi"}),
    );
    set_status(
        recovery,
        &json!({"allocatedResourceStatuses": {"storage": "NodeResizePending"}}),
    );
    set_status(
        legacy,
        &json!({"conditions": [{"type": "FileSystemResizePending", "status": "True"}]}),
    );
    in_tree
        .claim
        .annotate("volume.kubernetes.io/storage-resizer", "absent.example");

    let agent = node.agent(&[]);

    for volume in &volumes {
        eventually("the nudge", || volume.pod.annotation(NUDGE));
        assert_eq!(volume.claim.report()["inUse"], GIB);
        assert!(node.filesystem_size(volume) > 900 * MIB);
    }
    for volume in &volumes {
        two_passes(&agent, &volume.claim);
    }
    assert_eq!(
        (
            agent_writes(&ns, "pods"),
            agent_writes(&ns, "persistentvolumeclaims")
        ),
        (4, 4)
    );
    assert_eq!(agent_writes(&ns, "persistentvolumeclaims/status"), 0);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn during_kubelets_call_only_the_disk_is_refreshed_until_an_error() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    raise_volume(&volume, &Value::Null);
    set_status(
        &volume,
        &json!({"allocatedResourceStatuses": {"storage": "NodeResizeInProgress"}}),
    );

    let agent = node.agent(&[]);

    eventually("the refresh", || node.device_size(&volume.device) == GIB);
    two_passes(&agent, &volume.claim);
    assert!(node.filesystem_size(&volume) < 320 * MIB);
    assert_eq!(
        (
            agent_writes(&ns, "pods"),
            agent_writes(&ns, "persistentvolumeclaims")
        ),
        (0, 0)
    );
    set_status(
        &volume,
        &json!({"conditions": [{"type": "NodeResizeError", "status": "True"}]}),
    );
    wait_for_growth(&node, &volume);
    // A report that misses kubelet's first pause waits two minutes for its retries.
    eventually_within(Duration::from_secs(240), "the report", || {
        volume.claim.annotation("volgrow.io/state").as_deref() == Some("Ok")
    });
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_writer_that_is_not_published_yet_is_served_through_the_staging_mount() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let claim = ns.claim(Source::local("/dev/absent"), 320 * MIB).create();
    let on_node = |read_only: bool| {
        let pod = claim.pod().edit(|pod| {
            pod["spec"]["nodeName"] = node.name.as_str().into();
            pod["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"] = read_only.into();
        });
        pod.create()
    };
    let (reader, writer, image) = (on_node(true), on_node(false), Image::xfs(320 * MIB));
    let name = claim.volume_name();
    let staging = format!("plugins/kubernetes.io/local-volume/mounts/{name}");
    let published = format!(
        "pods/{}/volumes/kubernetes.io~local-volume/{name}",
        reader.uid()
    );
    node.sh(&format!(
        "mkdir -p {staging} {published}; mount -o loop {} {staging}; mount -o bind,ro {staging} {published}",
        image.path()
    ));
    let running = json!({"status": {"phase": "Running"}});
    plane().patch(&format!("{}/status", reader.path()), &running);
    let _agent = node.agent(&[]);

    image.resize(GIB);
    claim.expand(GIB, Mode::Recovery);

    eventually("the nudge", || writer.annotation(NUDGE));
    assert_eq!(claim.report()["lastGrowth"]["to"], GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn volumes_that_are_unmounted_before_their_pods_end_keep_their_reports() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volumes = [(); 4].map(|()| node.volume(&ns, 320 * MIB));
    // A volume that waits for its disk is measured five times a second.
    volumes
        .iter()
        .for_each(|it| it.claim.expand(GIB, Mode::Recovery));
    let agent = node.agent(&[]);
    volumes
        .iter()
        .for_each(|it| it.claim.wait_for_state("Waiting"));

    // After one change to the mount table, the agent lets a moment pass before it reads the next.
    let paths = volumes.each_ref().map(|it| &*it.path).join(" ");
    node.sh(&format!(
        "mkdir other; mount -t tmpfs other other; sleep 0.01; umount -l {paths}"
    ));

    for BareVolume { pod, claim, .. } in &volumes {
        let succeeded = json!({"status": {"phase": "Succeeded"}});
        plane().patch(&format!("{}/status", pod.path()), &succeeded);
        wait_until_let_go(&agent, claim);
        assert_eq!(claim.annotation("volgrow.io/state").unwrap(), "Waiting");
    }
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn with_no_nudge_pods_are_not_written() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let _agent = node.agent(&["--no-nudge"]);

    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Legacy);

    wait_for_growth(&node, &volume);
    eventually("the report", || volume.claim.report()["inUse"] == GIB);
    two_reports(&volume.claim);
    assert_eq!(agent_writes(&ns, "pods"), 0);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_refused_nudge_is_reported_and_not_repeated() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    forbid("pods", ns.name(), &volume.pod.path());
    let _agent = node.agent(&[]);

    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);

    eventually("the warning", || {
        volume.claim.report()["warnings"][0]["reason"] == "NudgeRefused"
    });
    assert!(
        volume
            .claim
            .annotation("volgrow.io/message")
            .unwrap()
            .contains("not here")
    );
    two_reports(&volume.claim);
    assert_eq!(agent_writes(&ns, "pods"), 1);

    set_status(
        &volume,
        &json!({"capacity": {"storage": "1Gi"}, "conditions": null, "allocatedResourceStatuses": null}),
    );
    eventually("the warning to go with the expansion", || {
        !volume.claim.report().to_string().contains("NudgeRefused")
    });
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_refused_report_does_not_hold_back_the_nudge() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    forbid("persistentvolumeclaims", ns.name(), &volume.claim.path());
    let _agent = node.agent(&[]);

    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);

    eventually("the nudge", || volume.pod.annotation(NUDGE));
    assert!(volume.claim.report().is_null());
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn the_node_pauses_growth_with_no_restart() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let set_policy = |policy: Value| {
        let annotations = json!({"metadata": {"annotations": {"volgrow.io/policy": policy}}});
        plane().patch(&format!("/api/v1/nodes/{}", node.name), &annotations);
    };
    let _agent = node.agent(&[]);
    set_policy("observe".into());
    eventually("the pause", || volume.claim.report()["policy"] == "observe");

    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);

    volume.claim.wait_for_state("Short");
    assert_eq!(node.device_size(&volume.device), 320 * MIB);
    set_policy(Value::Null);
    wait_for_growth(&node, &volume);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn one_class_can_be_a_canary_and_a_tenant_cannot_join_it() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let [canary, other] = [(); 2].map(|()| node.volume(&ns, 320 * MIB));
    plane().patch(
        &canary.claim.class_path(),
        &json!({"metadata": {"annotations": {"volgrow.io/policy": "grow"}}}),
    );
    other.claim.annotate("volgrow.io/policy", "grow");
    raise_volume(&canary, &Value::Null);
    raise_volume(&other, &Value::Null);

    let _agent = node.agent(&["--default-policy", "IGNORE"]);

    wait_for_growth(&node, &canary);
    a_later_volume(&node);
    assert_eq!(
        (node.device_size(&other.device), other.claim.report()),
        (320 * MIB, Value::Null)
    );
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_deleted_class_keeps_its_policy_also_for_the_next_pod() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let claim = ns
        .claim(driverless_csi(), GIB)
        .class_annotation("volgrow.io/policy", "observe");
    let volume = node.mount(claim.create(), Image::xfs(320 * MIB), "csi", "/mount");
    volume.image.resize(GIB);
    let agent = node.agent(&[]);
    volume.claim.wait_for_state("Short");

    plane().delete(&volume.claim.class_path());

    a_later_volume(&node);
    two_reports(&volume.claim);
    assert_eq!(node.device_size(&volume.device), 320 * MIB);

    volume.pod.delete();
    wait_until_let_go(&agent, &volume.claim);
    let next = node.pod(&volume.claim);
    let path = volume.path.replace(volume.pod.uid(), next.uid());
    node.sh(&format!(
        "mkdir -p {path}; mount --bind {} {path}",
        volume.path
    ));

    eventually("the next pod's measurement", || {
        agent.http("/metrics").1.contains("state=\"Short\"} 1")
    });
    assert_eq!(node.device_size(&volume.device), 320 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_status_that_kubelet_gave_up_on_is_a_warning() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    raise_volume(&volume, &Value::Null);
    let step = if plane().minor() >= 31 {
        "NodeResizeInfeasible"
    } else {
        "NodeResizeFailed"
    };
    set_status(
        &volume,
        &json!({"allocatedResourceStatuses": {"storage": step}}),
    );

    let _agent = node.agent(&[]);

    wait_for_growth(&node, &volume);
    eventually("the warning", || {
        volume.claim.report()["warnings"][0]["reason"] == "KubeletGaveUp"
    });
    assert_eq!(agent_writes(&ns, "pods"), 0);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn nothing_starts_for_a_terminating_pod() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");
    volume.pod.delete();
    wait_until_let_go(&agent, &volume.claim);

    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);

    wait_for_watchers(&volume.claim, 0);
    assert_eq!(
        (node.device_size(&volume.device), agent_writes(&ns, "pods")),
        (320 * MIB, 0)
    );
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn an_fc_volume_grows_to_its_request() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let lun = Source::new(
        json!({"fc": {"wwids": ["3600a"]}}),
        "kubernetes.io/no-provisioner",
    );
    let volume = node.mount(
        ns.claim(lun, 320 * MIB).create(),
        Image::xfs(320 * MIB),
        "fc",
        "",
    );
    let _agent = node.agent(&[]);

    volume.image.resize(GIB);
    volume.claim.request(GIB);

    wait_for_growth(&node, &volume);
    eventually("the warning", || {
        volume.claim.report()["warnings"][0]["reason"] == "StatusNotUpdated"
    });
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_local_volume_pinned_by_a_label_that_is_not_the_nodes_name_says_so() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let claim = ns.claim(Source::local("/dev/absent"), 320 * MIB).create();
    let volume = node.mount(claim, Image::xfs(320 * MIB), "local-volume", "");
    let token = plane().agent_token(&node.name);
    let dry_run = format!("{}?dryRun=All", volume.claim.volume_path());
    let label = json!({"metadata": {"labels": {"probe": "x"}}});
    eventually("the chart's policy to apply", || {
        let reply = plane().request_as(&token, "PATCH", &dry_run, &label);
        reply.is_err_and(|error| error.message.contains("ValidatingAdmissionPolicy"))
    });
    let _agent = node.agent(&["--expand-local"]);

    volume.image.resize(GIB);
    volume.claim.request(GIB);

    wait_for_reason(&volume.claim, "CapacityRefused");
    assert_eq!(volume.claim.volume_capacity(), 320 * MIB);
    plane().patch(
        &volume.claim.volume_path(),
        &json!({"spec": {"capacity": {"storage": "1Gi"}}}),
    );
    eventually("the nudge", || volume.pod.annotation(NUDGE));
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn odd_mounts_and_odd_objects_blind_the_agent_to_nothing() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let [absurd, forged] = [(); 2].map(|()| node.volume(&ns, 320 * MIB));
    node.sh(r"mkdir -- $'pods/a b\n\xff\\'; mount -t tmpfs $'\xfe - x' $'pods/a b\n\xff\\'");
    let odd_name = ns.pod(json!({"persistentVolumeClaim": {"claimName": "a,b=\n%"}}));
    let _pod = odd_name
        .edit(|pod| pod["spec"]["nodeName"] = node.name.as_str().into())
        .create();
    plane().patch(
        &absurd.claim.volume_path(),
        &json!({"spec": {"capacity": {"storage": "1e30"}}}),
    );
    forged
        .claim
        .annotate("volgrow.io/report", &"[".repeat(100_000));
    forged
        .claim
        .annotate("volgrow.io/grow-partition", "perhaps");
    raise_volume(&forged, &Value::Null);

    let _agent = node.agent(&[]);

    wait_for_growth(&node, &forged);
    eventually("the bad setting", || {
        forged
            .claim
            .events()
            .iter()
            .any(|event| event.reason == "InvalidSetting")
    });
    assert_eq!(
        forged.claim.report()["warnings"][0]["reason"],
        "InvalidSetting"
    );
    eventually("a report on the absurd size", || {
        absurd.claim.report()["target"] == u64::MAX
    });
    assert_ne!(absurd.claim.annotation("volgrow.io/state").unwrap(), "Ok");
}
