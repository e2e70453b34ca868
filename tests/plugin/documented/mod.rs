//! The plugin's documented names, and what earlier releases stored. Additions pass; a removal or a
//! changed meaning fails. The wording of messages, and text tables, are free to change.

mod answers;
mod resume;
mod stored;

use serde_json::json;
use volgrow_lab::{Claim, ControlPlane, Pod, unique};

use crate::{agent_pod, plane, ready};

/// Registers a node, with what the plugin takes for a ready agent.
fn node_with_agent_pod() -> String {
    let node = unique("node");
    plane().add_node(&node);
    agent_pod(plane(), &node, ready());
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
