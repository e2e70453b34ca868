//! The interface of release 0.1.0, seen from outside. Additions pass; a removal or a changed
//! meaning fails. The wording of messages, and timing, are no part of it.

#![allow(
    missing_docs,
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::type_complexity,
    clippy::unwrap_used
)]

mod agent;
mod chart;
mod cli;
#[cfg(feature = "node")]
mod command_line;
mod library;
mod metrics;
mod pattern;
mod plugin;
mod scenarios;
mod settings;
mod stored;
mod upgrade;

use std::sync::OnceLock;

use serde_json::json;
use volgrow_lab::{Claim, ControlPlane, Namespace, Output, Pod, bytes_of, unique};

/// With the chart's RBAC and admission policies.
fn plane() -> &'static ControlPlane {
    static INSTALLED: OnceLock<()> = OnceLock::new();
    let plane = ControlPlane::shared();
    INSTALLED.get_or_init(|| {
        plane.install_chart(&["--set=expandLocal=true,autoGrow=true,nodeSelector.absent=node"]);
    });
    plane
}

fn kubectl_volgrow(ns: &Namespace, arguments: &str) -> Output {
    plane().plugin(&format!("{arguments} -n {}", ns.name()))
}

fn request_of(claim: &Claim) -> u64 {
    bytes_of(&claim.get()["spec"]["resources"]["requests"]["storage"]).unwrap()
}

/// Registers a node, with what the plugin takes for a ready agent of release 0.1.0.
fn node_with_agent_pod(plane: &ControlPlane) -> String {
    let node = unique("node");
    plane.add_node(&node);
    let labels = json!({"app.kubernetes.io/name": "volgrow", "app.kubernetes.io/version": "0.1.0"});
    let agent = json!({"name": "agent", "image": "none", "securityContext": {"privileged": true}});
    plane.create(&json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": "volgrow", "name": node, "labels": labels},
        "spec": {"nodeName": node, "serviceAccountName": "volgrow", "containers": [agent]},
    }));
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let status = format!("/api/v1/namespaces/volgrow/pods/{node}/status");
    plane.patch(&status, &json!({"status": ready}));
    node
}

/// A pod that runs, as far as the API knows.
fn running_pod(plane: &ControlPlane, claim: &Claim, node: &str) -> Pod {
    let pod = claim
        .pod()
        .edit(|pod| pod["spec"]["nodeName"] = node.into());
    let pod = pod.create();
    let running = json!({"status": {"phase": "Running"}});
    plane.patch(&format!("{}/status", pod.path()), &running);
    pod
}
