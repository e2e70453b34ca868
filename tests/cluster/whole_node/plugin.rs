//! An admin's whole round with `kubectl volgrow` and helm, under one running writer.

use std::sync::Arc;

use volgrow_lab::{GIB, MIB, Mode};

use crate::{cluster, expect};

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn every_command_and_an_upgrade_rollback_and_uninstall_leave_the_writer_undisturbed() {
    let ns = cluster().exclusive_namespace();
    let disk = cluster().guest().scsi_disk(64 * MIB);
    let disk = Arc::new(disk.formatted("ext4"));
    let volume = cluster().csi_volume(disk.path());
    let claim = ns
        .claim(&volume, 64 * MIB)
        .annotation("volgrow.io/policy", "grow")
        .create();
    let (pod, name) = (claim.writer(), claim.name());
    let _resizer = claim.resizer(Mode::Recovery, &disk);
    let says = |arguments: String, status: i32, text: &str| {
        let output = cluster().plugin(&format!("{arguments} -n {}", ns.name()));
        let said = format!("{}{}", output.stdout, output.stderr);
        assert!(
            output.status == status && said.contains(text),
            "{arguments}: {output}"
        );
    };

    says("doctor".into(), 0, "was accepted");
    says(
        format!("resize {name} --to 1Gi --yes --wait"),
        0,
        "measured 1Gi",
    );
    expect::completion(&ns, &claim, &pod, GIB);
    says("status".into(), 0, "Ok");
    says("cleanup".into(), 1, "uninstall it first");

    cluster().helm(&["--set=policy=observe"]);
    says(format!("resize {name} --by 100% --yes"), 0, "requested 2Gi");
    claim.wait_for_state("Short");
    says(format!("explain {name}"), 0, "short here");

    cluster().run_helm(&["rollback", "volgrow"]);
    says(format!("wait {name} --timeout 2m"), 0, "measured 2Gi");
    expect::space(&pod, 2 * GIB);
    claim.wait_for_capacity(2 * GIB);

    cluster().agent().uninstall();
    says("status".into(), 0, "AgentDown");
    says("doctor".into(), 1, "not installed");
    says("cleanup --dry-run".into(), 0, pod.name());
    assert!(claim.annotation("volgrow.io/report").is_some());
    says("cleanup".into(), 0, "--drop-protection");
    assert_eq!(claim.annotation("volgrow.io/report"), None);
    assert_eq!(
        claim.annotation("volgrow.io/raised-from").as_deref(),
        Some("64Mi")
    );
    says("cleanup --drop-protection".into(), 0, name);
    let ours = |object: serde_json::Value| {
        object["metadata"]["annotations"]
            .to_string()
            .matches("volgrow.io/")
            .count()
    };
    assert_eq!((ours(claim.get()), ours(pod.get())), (1, 0));
    assert_eq!(
        claim.annotation("volgrow.io/policy").as_deref(),
        Some("grow")
    );
    pod.assert_undisturbed();
}
