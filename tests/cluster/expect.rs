//! What the scenarios expect of the agent.

use std::time::Duration;

use volgrow_lab::{Claim, Namespace, Pod, Write, eventually};

use crate::cluster;

/// Many times what the agent needs to react, and kubelet to repeat a loop.
pub const A_WHILE: Duration = Duration::from_secs(5);

/// The claim's status reaches `size` on the agent's nudge, and nothing complains. This kubelet's
/// periodic sync is an hour away.
#[track_caller]
pub fn completion(ns: &Namespace, claim: &Claim, pod: &Pod, size: u64) {
    claim.wait_for_capacity(size);
    space(pod, size);
    let writes = ns.audit();
    let nudge = writes.iter().rposition(is_nudge).expect("a nudge");
    assert!(
        writes[nudge..].iter().any(is_kubelets_status),
        "kubelet did not answer the nudge"
    );
    let mut warnings = ns.warnings();
    // `two_passes` provokes that one.
    warnings.retain(|it| !it.message.contains(r#"grow-partition is "perhaps""#));
    assert!(warnings.is_empty(), "{warnings:?}");
}

/// The pod can use nearly all of `size`, and never noticed a thing.
#[track_caller]
pub fn space(pod: &Pod, size: u64) {
    pod.wait_for_size(size / 5 * 4);
    pod.assert_undisturbed();
}

/// The agent, not kubelet or the driver, took the top layer to about `size`.
#[track_caller]
pub fn grown_by_the_agent(claim: &Claim, size: u64) {
    eventually("the growth in the report", || {
        claim.report()["lastGrowth"]["to"].as_u64() > Some(size / 10 * 9)
    });
}

/// Waits for a state and reason, and returns the message.
#[track_caller]
pub fn report(claim: &Claim, state: &str, reason: &str) -> String {
    eventually(&format!("{state} for {reason}"), || {
        let said = &claim.get()["metadata"]["annotations"];
        let found = said["volgrow.io/state"] == state && said["volgrow.io/reason"] == reason;
        found.then(|| {
            said["volgrow.io/message"]
                .as_str()
                .expect("a message")
                .to_owned()
        })
    })
}

#[track_caller]
pub fn warning(claim: &Claim, reason: &str) {
    eventually(&format!("the warning {reason}"), || {
        claim.report()["warnings"].to_string().contains(reason)
    });
}

#[track_caller]
pub fn event(claim: &Claim, reason: &str) {
    eventually(&format!("the event {reason}"), || {
        claim.events().iter().any(|event| event.reason == reason)
    });
}

/// The agent has twice decided on all that came before.
#[track_caller]
pub fn two_passes(claim: &Claim) {
    claim.wait_for_two_passes(|| cluster().agent().http("/metrics"));
}

#[track_caller]
pub fn no_nudge(ns: &Namespace, claim: &Claim) {
    two_passes(claim);
    assert!(!ns.audit().iter().any(is_nudge), "the agent nudged");
}

/// How many lines kubelet logs about the volume while it starts another pod. That takes many passes
/// over all volumes, and its polling loops log a line in each.
pub fn kubelet_chatter(ns: &Namespace, claim: &Claim) -> usize {
    let lines = || cluster().kubelet_log(claim.volume_name()).lines().count();
    let before = lines();
    ns.pod(serde_json::json!({"emptyDir": {}})).start();
    lines() - before
}

pub fn is_nudge(write: &Write) -> bool {
    write.by_agent() && write.resource == "pods"
}

pub fn is_kubelets_status(write: &Write) -> bool {
    write.by_kubelet() && write.resource == "persistentvolumeclaims/status"
}
