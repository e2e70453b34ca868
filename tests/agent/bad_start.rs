//! A wrong installation ends in one line that names the cause and the remedy.

use std::process::Command;

use serde_json::json;
use volgrow_lab::{BareNode, GIB, MIB, Mode};

use crate::plane;

#[track_caller]
fn refuses(command: &mut Command, words: [&str; 2]) {
    let output = command.arg("--log-level=warn").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), said.lines().count()),
        (Some(1), 1),
        "{said}"
    );
    assert!(words.iter().all(|word| said.contains(word)), "{said}");
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn each_mistake_is_named_and_no_disk_changes() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);
    let agent = || node.agent_command();

    refuses(
        agent().arg("--kubelet-root=/nonexistent"),
        ["No such file", "--kubelet-root"],
    );
    refuses(
        agent().arg("--kubelet-root=/usr"),
        ["no pods directory", "--kubelet-root"],
    );
    node.sh("mkdir -p old/pods");
    refuses(
        agent().arg(format!("--kubelet-root={}/old", node.root)),
        ["none of this node's running pods", "--root-dir"],
    );
    refuses(
        agent().arg("--node-name=elsewhere"),
        ["no node named \"elsewhere\"", "NODE_NAME"],
    );
    refuses(
        agent().env("KUBECONFIG", "/nonexistent"),
        ["no Kubernetes credentials", "KUBECONFIG"],
    );
    refuses(
        agent().env("KUBECONFIG", plane().kubeconfig("forged")),
        ["Unauthorized", "credentials"],
    );

    let powerless =
        plane().kubeconfig(&plane().kubectl(&["-n", ns.name(), "create", "token", "default"]));
    refuses(
        agent().env("KUBECONFIG", powerless),
        ["list pods, watch pods", "ClusterRole"],
    );

    let closed_port = json!({
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1", "insecure-skip-tls-verify": true}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    let unreachable = format!("{}/unreachable", node.root);
    std::fs::write(&unreachable, closed_port.to_string()).unwrap();
    refuses(
        agent().env("KUBECONFIG", unreachable),
        ["Connection refused", "check the address"],
    );

    let _ignoring = node.agent(&["--policy=ignore"]);
    refuses(&mut agent(), ["Address already in use", "--listen"]);
    assert_eq!(node.device_size(&volume.device), 320 * MIB);
}
