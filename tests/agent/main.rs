//! The agent as a plain process, with a real API server and real disks but no kubelet. These
//! scenarios need several nodes, or a state that a kubelet would not leave standing.

#![allow(
    missing_docs,
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::unwrap_used
)]

mod auto_grow;
mod bad_start;
mod metrics;
mod monitoring;
mod operation;
mod protocol;
mod several_nodes;

use std::sync::OnceLock;
use std::time::Duration;

use volgrow_lab::{Claim, ControlPlane, Namespace, eventually};

/// Many times what the agent needs to react.
const A_WHILE: Duration = Duration::from_secs(2);

/// With the chart's RBAC and admission policies.
fn plane() -> &'static ControlPlane {
    static INSTALLED: OnceLock<()> = OnceLock::new();
    let plane = ControlPlane::shared();
    INSTALLED.get_or_init(|| {
        plane.install_chart(&[
            "--set=expandLocal=true",
            "--set=autoGrow=true",
            "--set=nodeSelector.absent=node",
        ])
    });
    plane
}

/// How many writes to a resource the agents have sent, accepted or not.
fn agent_writes(ns: &Namespace, resource: &str) -> usize {
    ns.audit()
        .iter()
        .filter(|write| write.by_agent() && write.resource == resource)
        .count()
}

#[track_caller]
fn wait_for_reason(claim: &Claim, reason: &str) {
    eventually(reason, || {
        claim.annotation("volgrow.io/reason").as_deref() == Some(reason)
    });
}
