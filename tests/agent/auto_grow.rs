//! When the agent asks for more space, and when it does not.

use serde_json::{Value, json};
use volgrow_lab::{
    BareNode, BareVolume, Claim, GIB, Image, MIB, Namespace, Source, bytes_of, driverless_csi,
    eventually,
};

use crate::chances::{two_passes, two_reports};
use crate::{agent_writes, assert_count, plane};

fn limited(node: &BareNode, ns: &Namespace, limit: &str) -> BareVolume {
    let claim = ns
        .claim(driverless_csi(), GIB)
        .class_annotation("volgrow.io/auto-limit", limit)
        .create();
    node.mount(claim, Image::xfs(GIB), "csi", "/mount")
}

fn request(claim: &Claim) -> u64 {
    bytes_of(&claim.get()["spec"]["resources"]["requests"]["storage"]).unwrap()
}

#[track_caller]
fn warning(claim: &Claim, reason: &str) -> String {
    eventually(reason, || {
        let warnings = claim.report()["warnings"].as_array()?.clone();
        Some(
            warnings
                .iter()
                .find(|warning| warning["reason"] == reason)?["message"]
                .to_string(),
        )
    })
}

#[track_caller]
fn one_event(claim: &Claim, reason: &str, chance: impl FnOnce(&Claim)) {
    let count = || {
        claim
            .events()
            .iter()
            .filter(|event| event.reason == reason)
            .count()
    };
    eventually(reason, || count() > 0);
    chance(claim);
    assert_eq!(count(), 1, "{reason}");
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn one_shortage_is_one_request_and_the_cooldown_survives_a_restart() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = limited(&node, &ns, "2560Mi");
    let claim = &volume.claim;
    let agent = node.agent(&["--auto-grow"]);
    eventually("the policy in the report", || {
        claim.report()["auto"]["limit"] == 2560 * MIB
    });

    node.fill(&volume);
    eventually("the request", || request(claim) == 2 * GIB);
    one_event(claim, "RequestRaised", |it| two_passes(&agent, it));
    drop(agent);
    let agent = node.agent(&["--auto-grow"]);
    two_passes(&agent, claim);
    assert_eq!(request(claim), 2 * GIB);

    volume.grant(2 * GIB);
    node.fill(&volume);
    warning(claim, "AutoCoolingDown");
    assert_eq!(request(claim), 2 * GIB);

    claim.annotate("volgrow.io/auto-cooldown", "1s");
    eventually("a request up to the limit", || request(claim) == 2560 * MIB);
    volume.grant(2560 * MIB);
    node.fill(&volume);
    one_event(claim, "AutoLimitReached", two_reports);
    assert!(
        agent
            .http("/metrics")
            .1
            .contains("reason=\"AutoLimitReached\"} 1")
    );
    assert_eq!(request(claim), 2560 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_shortage_of_inodes_counts_too() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = limited(&node, &ns, "9Gi");
    volume
        .claim
        .annotate("volgrow.io/auto-min-free-inodes", "90%");
    node.sh(&format!("xfs_growfs -m 1 {}", volume.path));
    let _agent = node.agent(&["--auto-grow"]);
    volume.claim.wait_for_state("Ok");
    assert_eq!(request(&volume.claim), GIB);

    node.sh(&format!("cd {}; touch {{1..5000}}", volume.path));

    eventually("the request", || request(&volume.claim) == 2 * GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_quotas_refusal_is_reported_once_and_not_hammered() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = limited(&node, &ns, "9Gi");
    let metadata = json!({"namespace": ns.name(), "name": "storage"});
    let hard = json!({"requests.storage": "1536Mi"});
    plane().create(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}));
    let quota = format!("/api/v1/namespaces/{}/resourcequotas/storage", ns.name());
    eventually("the quota to count", || {
        plane().get(&quota)["status"]["used"]["requests.storage"] == "1Gi"
    });
    node.fill(&volume);

    let agent = node.agent(&["--auto-grow"]);

    assert!(warning(&volume.claim, "AutoRequestRefused").contains("exceeded quota"));
    one_event(&volume.claim, "AutoRequestRefused", two_reports);
    assert_count(2 + 2, || agent_writes(&ns, "persistentvolumeclaims"));
    drop(agent);
    let _restarted = node.agent(&["--auto-grow"]);
    one_event(&volume.claim, "AutoRequestRefused", two_reports);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn claims_that_are_not_the_agents_to_grow_say_why() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let cases = [
        (
            json!({"annotations": {"volgrow.io/policy": "observe"}}),
            "AutoWouldRequest",
            "would ask for 2Gi",
        ),
        (
            json!({"annotations": {"resize.topolvm.io/storage_limit": "5Gi"}}),
            "AutoLeftAlone",
            "another autoscaler",
        ),
        (
            json!({"labels": {"cnpg.io/cluster": "pg"}}),
            "AutoLeftAlone",
            "CloudNativePG Cluster pg",
        ),
        (
            json!({"annotations": {"volgrow.io/auto-step": "20"}}),
            "InvalidSetting",
            "did you mean 20% or 20Gi?",
        ),
    ];
    let volumes = cases.each_ref().map(|(metadata, ..)| {
        let volume = limited(&node, &ns, "9Gi");
        plane().patch(&volume.claim.path(), &json!({"metadata": metadata}));
        node.fill(&volume);
        volume
    });

    let _agent = node.agent(&["--auto-grow"]);

    for (volume, (_, reason, words)) in volumes.iter().zip(&cases) {
        assert!(warning(&volume.claim, reason).contains(words));
        assert_eq!(request(&volume.claim), GIB);
    }
    one_event(&volumes[3].claim, "InvalidSetting", |claim| {
        for policy in ["observe", "grow"] {
            claim.annotate("volgrow.io/policy", policy);
            eventually(policy, || claim.report()["policy"] == policy);
        }
    });
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn without_the_flag_a_class_cannot_turn_it_on() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = limited(&node, &ns, "9Gi");
    node.fill(&volume);

    let _agent = node.agent(&[]);

    volume.claim.wait_for_state("Ok");
    assert_eq!(
        (request(&volume.claim), &volume.claim.report()["auto"]),
        (GIB, &Value::Null)
    );
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_local_volume_asks_only_for_what_its_disk_has() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let claim = ns
        .claim(Source::local("/dev/absent"), GIB)
        .class_annotation("volgrow.io/auto-limit", "9Gi");
    let claim = claim.edit_volume(|volume| {
        volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0]
            ["values"] = json!([node.name]);
    });
    let volume = node.mount(claim.create(), Image::xfs(GIB), "local-volume", "");
    node.fill(&volume);
    let _agent = node.agent(&["--auto-grow", "--expand-local"]);
    warning(&volume.claim, "AutoNoRoom");

    volume.image.resize(1536 * MIB);

    eventually("the capacity", || {
        volume.claim.volume_capacity() == 1536 * MIB
    });
    assert_eq!(request(&volume.claim), 1536 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn headroom_asks_ahead_of_a_steady_writer_and_not_for_a_burst() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let [steady, burst, plain] = [(); 3].map(|()| limited(&node, &ns, "9Gi"));
    for volume in [&steady, &burst] {
        volume.claim.annotate("volgrow.io/auto-headroom", " 30 S");
    }
    let _agent = node.agent(&["--auto-grow"]);
    for volume in [&steady, &burst, &plain] {
        volume.claim.wait_for_state("Ok");
    }

    node.sh(&format!("fallocate -l 700M {}/file", burst.path));
    let writers = [&steady, &plain].map(|volume| node.steady_writer(volume, 20 * MIB));

    eventually("the request", || request(&steady.claim) == 2 * GIB);
    drop(writers);
    assert!(node.df(&steady, "avail").parse::<u64>().unwrap() > 200 * MIB);
    let event = eventually("the Event", || {
        let mut events = steady.claim.events().into_iter();
        events.find(|event| event.reason == "RequestRaised")
    });
    assert!(event.message.contains("Mi/s") && event.message.ends_with("from 1Gi to 2Gi."));
    assert_eq!([&burst, &plain].map(|it| request(&it.claim)), [GIB; 2]);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_step_starts_from_the_real_size_and_a_wrong_clock_holds_it_for_one_cooldown() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let claim = (ns.claim(driverless_csi(), GIB))
        .class_annotation("volgrow.io/auto-limit", "9Gi")
        .class_annotation("volgrow.io/auto-cooldown", "3s");
    let volume = node.mount(claim.create(), Image::xfs(5 * GIB), "csi", "/mount");
    let record = json!({
        "claimUid": volume.claim.get()["metadata"]["uid"], "at": "2099-01-01T00:00:00Z",
        "from": 1, "to": GIB, "filesystem": 1,
    });
    volume
        .claim
        .annotate("volgrow.io/auto-last-request", &record.to_string());
    let _agent = node.agent(&["--auto-grow"]);
    assert!(warning(&volume.claim, "AutoClockWrong").contains("2099"));
    one_event(&volume.claim, "AutoClockWrong", two_reports);

    node.fill(&volume);

    eventually("the request", || request(&volume.claim) == 6 * GIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_claim_above_its_limit_hears_of_it_only_when_it_fills() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = limited(&node, &ns, "500Mi");
    let _agent = node.agent(&["--auto-grow"]);
    volume.claim.wait_for_state("Ok");
    assert!(volume.claim.report()["warnings"].is_null());

    node.fill(&volume);

    one_event(&volume.claim, "AutoLimitReached", two_reports);
}
