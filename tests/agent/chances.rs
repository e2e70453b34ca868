//! Waits that end when the agent has had its chance to do what a test says it must not.

use volgrow_lab::{AgentProcess, BareNode, Claim, Image, MIB, driverless_csi, eventually};

use crate::plane;

/// For a claim that the agent serves, and must not write at present.
#[track_caller]
pub fn two_passes(agent: &AgentProcess, claim: &Claim) {
    claim.wait_for_two_passes(|| agent.http("/metrics").1);
}

/// For a claim that it may write. It sends one request at a time, so what was due has been sent.
#[track_caller]
pub fn two_reports(claim: &Claim) {
    claim.wait_for_two_answers(|| {
        (claim.report()["warnings"].to_string()).contains("grow-partition")
    });
}

/// For a claim that gives no answer. The agent reports on a new volume only when its watches of
/// pods, classes and mounts have shown all that came before.
#[track_caller]
pub fn a_later_volume(node: &BareNode) {
    let elsewhere = plane().namespace();
    let claim = elsewhere.claim(driverless_csi(), 320 * MIB);
    let claim = claim.class_annotation("volgrow.io/policy", "observe");
    let volume = node.mount(claim.create(), Image::xfs(320 * MIB), "csi", "/mount");
    eventually("a later volume's report", || {
        volume.claim.report()["policy"] == "observe"
    });
}

/// An agent watches a claim's PV for as long as it may act on the claim.
#[track_caller]
pub fn wait_for_watchers(claim: &Claim, count: usize) {
    let name = format!("\"name\":\"{}\"", claim.volume_name());
    eventually(&format!("{count} agents to watch the PV"), || {
        let log = plane().log("audit");
        let watches =
            (log.lines()).filter(|it| it.contains("\"verb\":\"watch\"") && it.contains(&name));
        let (started, ended): (Vec<_>, Vec<_>) =
            watches.partition(|it| it.contains("ResponseStarted"));
        started.len() == ended.len() + count
    });
}
