//! Volumes in the situations that the agent reports on. Each is arranged before the agent starts.

use serde_json::{Value, json};
use volgrow_lab::{
    BareNode, BareVolume, Claim, ClaimBuilder, GIB, Image, MIB, Mode, Namespace, Source,
    driverless_csi, eventually,
};

use crate::plane;

/// About the least that mkfs.xfs accepts.
pub const SMALL: u64 = 320 * MIB;

/// A node and a namespace of one test's own.
pub struct Stage {
    pub node: BareNode,
    pub ns: Namespace,
}

impl Stage {
    pub fn new() -> Self {
        Self {
            node: BareNode::new(plane()),
            ns: plane().namespace(),
        }
    }

    /// The log's size is fixed, since `df` leaves it out and its default varies with mkfs.
    pub fn xfs(&self, bytes: u64) -> Image {
        let image = Image::blank(bytes);
        self.node
            .sh(&format!("mkfs.xfs -q -l size=64m {}", image.path()));
        image
    }

    pub fn claim(&self, bytes: u64) -> ClaimBuilder {
        self.ns.claim(driverless_csi(), bytes)
    }

    /// A claim of 1Gi that may grow automatically.
    pub fn auto_claim(&self, limit: &str) -> ClaimBuilder {
        self.claim(GIB)
            .class_annotation("volgrow.io/auto-limit", limit)
    }

    /// A `local` claim of 1Gi that this node, and these others, could serve.
    pub fn local_claim(&self, others: &[&str]) -> ClaimBuilder {
        let nodes = [&[self.node.name.as_str()], others].concat();
        let rule = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": nodes});
        let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}});
        let claim = self.ns.claim(Source::local("/dev/absent"), GIB);
        claim.edit_volume(|volume| volume["spec"]["nodeAffinity"] = affinity)
    }

    /// Mounts a filesystem of one size on a disk of another.
    pub fn mount(&self, claim: ClaimBuilder, filesystem: u64, disk: u64) -> BareVolume {
        let (claim, image) = (claim.create(), self.xfs(filesystem));
        let (plugin, leaf) = match &claim.volume()["spec"] {
            spec if spec["local"].is_object() => ("local-volume", ""),
            spec if spec["fc"].is_object() => ("fc", ""),
            _ => ("csi", "/mount"),
        };
        let volume = self.node.mount(claim, image, plugin, leaf);
        volume.image.resize(disk);
        volume
    }

    /// Mounts 1Gi, and fills it.
    pub fn mount_full(&self, claim: ClaimBuilder) -> BareVolume {
        let volume = self.mount(claim, GIB, GIB);
        self.node.fill(&volume);
        volume
    }

    /// The scenario that a fixture is named after.
    pub fn arrange(&self, name: &str) -> BareVolume {
        let scenario = SCENARIOS.iter().find(|scenario| scenario.0 == name);
        scenario.unwrap().2(self)
    }
}

fn set_status(claim: &Claim, status: Value) {
    plane().patch(
        &format!("{}/status", claim.path()),
        &json!({"status": status}),
    );
}

/// A name, the Event that the agent sends, if any, and how to arrange it.
#[rustfmt::skip]
pub const SCENARIOS: &[(&str, Option<(&str, &str)>, fn(&Stage) -> BareVolume)] = &[
    ("covered", None, |s| s.mount(s.claim(GIB), GIB, GIB)),
    ("raw", None, raw),
    ("healed", Some(("Normal", "ShortfallHealed")), |s| s.mount(s.claim(GIB), SMALL, GIB)),
    ("expanded", Some(("Normal", "VolumeGrown")), |s| expanding(s, GIB)),
    ("waiting-for-driver", None, |s| expanding(s, SMALL)),
    ("kubelet-gave-up", None, kubelet_gave_up),
    ("device-too-small", None, |s| s.mount(s.claim(GIB), SMALL, SMALL)),
    ("unused-space", None, |s| s.mount(s.claim(GIB), GIB, 2 * GIB)),
    ("observing", None, |s| s.mount(s.claim(GIB).annotation("volgrow.io/policy", "observe"), SMALL, GIB)),
    ("blocked", Some(("Warning", "LoopSizeLimit")), size_limited),
    ("invalid-setting", Some(("Warning", "InvalidSetting")), |s| s.mount(s.claim(GIB).annotation("volgrow.io/policy", "grwo"), GIB, GIB)),
    ("multi-node", None, |s| s.mount(s.claim(GIB).access_mode("ReadWriteMany"), GIB, GIB)),
    ("read-only", None, read_only),
    ("shared", None, shared),
    ("in-tree", None, in_tree),
    ("local-raised", Some(("Normal", "CapacityRaised")), |s| local_request(s, &[])),
    ("local-unpinned", Some(("Warning", "NotPinnedToNode")), |s| local_request(s, &["other"])),
    ("local-stale-allocation", Some(("Warning", "StaleAllocation")), stale_allocation),
    ("auto-asked", Some(("Normal", "RequestRaised")), |s| s.mount_full(s.auto_claim("9Gi"))),
    ("auto-limit-reached", Some(("Warning", "AutoLimitReached")), |s| s.mount_full(s.auto_claim("1Gi"))),
    ("auto-no-room", Some(("Warning", "AutoNoRoom")), |s| s.mount_full(s.local_claim(&[]).class_annotation("volgrow.io/auto-limit", "9Gi"))),
    ("auto-observing", None, |s| s.mount_full(s.auto_claim("9Gi").annotation("volgrow.io/policy", "observe"))),
    ("auto-left-alone", None, |s| s.mount_full(s.auto_claim("9Gi").annotation("resize.topolvm.io/storage_limit", "5Gi"))),
    ("auto-refused", Some(("Warning", "AutoRequestRefused")), over_quota),
];

fn raw(stage: &Stage) -> BareVolume {
    let (claim, image) = (stage.claim(GIB).block().create(), Image::blank(GIB));
    let (pod, device) = stage.node.map(&claim, &image);
    BareVolume {
        pod,
        claim,
        image,
        path: String::new(),
        device,
    }
}

fn expanding(stage: &Stage, disk: u64) -> BareVolume {
    let volume = stage.mount(stage.claim(SMALL), SMALL, disk);
    volume.claim.expand(GIB, Mode::Recovery);
    volume
}

fn kubelet_gave_up(stage: &Stage) -> BareVolume {
    let volume = expanding(stage, GIB);
    let step = match plane().minor() {
        ..=30 => "NodeResizeFailed",
        _ => "NodeResizeInfeasible",
    };
    set_status(
        &volume.claim,
        json!({"allocatedResourceStatuses": {"storage": step}}),
    );
    volume
}

fn size_limited(stage: &Stage) -> BareVolume {
    let volume = stage.mount(stage.claim(GIB), SMALL, GIB);
    let (path, image) = (&volume.path, volume.image.path());
    stage.node.sh(&format!(
        "umount {path}; mount -o loop,sizelimit={SMALL} {image} {path}"
    ));
    volume
}

fn read_only(stage: &Stage) -> BareVolume {
    let claim = stage
        .claim(GIB)
        .edit_volume(|volume| volume["spec"]["csi"]["readOnly"] = true.into());
    let volume = stage.mount(claim, GIB, GIB);
    stage
        .node
        .sh(&format!("mount -o remount,bind,ro {}", volume.path));
    volume
}

fn shared(stage: &Stage) -> BareVolume {
    let volume = stage.mount(stage.local_claim(&[]), GIB, GIB);
    stage.node.sh(&format!(
        "mkdir {0}/part; mount --bind {0}/part {0}",
        volume.path
    ));
    volume
}

fn in_tree(stage: &Stage) -> BareVolume {
    let lun = Source::new(
        json!({"fc": {"wwids": ["3600a"]}}),
        "kubernetes.io/no-provisioner",
    );
    let volume = stage.mount(stage.ns.claim(lun, SMALL), SMALL, GIB);
    volume.claim.request(GIB);
    volume
}

fn local_request(stage: &Stage, other_nodes: &[&str]) -> BareVolume {
    let volume = stage.mount(stage.local_claim(other_nodes), GIB, 2 * GIB);
    volume.claim.request(2 * GIB);
    volume
}

fn stale_allocation(stage: &Stage) -> BareVolume {
    let volume = local_request(stage, &[]);
    set_status(
        &volume.claim,
        json!({"allocatedResources": {"storage": "1Gi"}}),
    );
    volume
}

/// The quota is on the claim's class, which no other claim has.
fn over_quota(stage: &Stage) -> BareVolume {
    let volume = stage.mount_full(stage.auto_claim("9Gi"));
    let (namespace, claim) = (stage.ns.name(), volume.claim.get());
    let class = claim["spec"]["storageClassName"].as_str().unwrap();
    let resource = format!("{class}.storageclass.storage.k8s.io/requests.storage");
    plane().create(&json!({
        "apiVersion": "v1", "kind": "ResourceQuota",
        "metadata": {"namespace": namespace, "name": class},
        "spec": {"hard": {&resource: "1Gi"}},
    }));
    let quota = format!("/api/v1/namespaces/{namespace}/resourcequotas/{class}");
    eventually("the quota to count", || {
        plane().get(&quota)["status"]["used"][&resource] == "1Gi"
    });
    volume
}
