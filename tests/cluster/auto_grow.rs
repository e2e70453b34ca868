//! Automatic growth, all the way round: agent, resizer, agent, kubelet.

use std::sync::Arc;

use volgrow_lab::{GIB, Mode, eventually_within};

use crate::cluster;

/// 5Gi at 64Mi a second. Allocating takes the blocks as writing would, at a rate that an emulated
/// disk can keep.
const WRITER: &str = "until [ -e /data/go ]; do sleep 1; done
    n=0; while [ $n -lt 80 ]; do n=$((n + 1)); busybox fallocate -l 67108864 /data/$n || exit 1; sleep 1; done";

/// Returns the writer's final phase and output, and the claim's final size.
fn write_five_times_the_first_size(limit: &str) -> (String, String, u64) {
    let ns = cluster().namespace();
    let disk = Arc::new(cluster().guest().disk(GIB).formatted("xfs"));
    let volume = cluster().csi_volume(disk.path());
    let claim = (ns.claim(&volume, GIB))
        .class_annotation("volgrow.io/auto-limit", "20Gi")
        .class_annotation("volgrow.io/auto-min-free", "900Mi")
        .class_annotation("volgrow.io/auto-step", "100%")
        .class_annotation("volgrow.io/auto-cooldown", "1s")
        .annotation("volgrow.io/auto-limit", limit)
        .create();
    let _resizer = claim.resizer(Mode::Recovery, &disk);

    let pod = claim
        .pod()
        .script(WRITER)
        .edit(|pod| pod["spec"]["restartPolicy"] = "Never".into())
        .create();
    // An expansion that meets a starting pod is left to kubelet for up to 10 s.
    pod.wait_until_settled();
    claim.wait_for_state("Ok");
    (cluster().guest()).write(format!("{}/go", pod.volume_on_node()), "");

    let phase = eventually_within(
        std::time::Duration::from_secs(400),
        "the writer to end",
        || {
            let phase = pod.get()["status"]["phase"].as_str()?.to_owned();
            (phase == "Succeeded" || phase == "Failed").then_some(phase)
        },
    );
    (
        phase,
        cluster().kubectl(&["-n", ns.name(), "logs", pod.name()]),
        claim.volume_capacity(),
    )
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_steady_writer_never_runs_out_of_space() {
    assert_eq!(
        write_five_times_the_first_size("20Gi"),
        ("Succeeded".into(), String::new(), 8 * GIB)
    );
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn without_it_the_same_writer_does() {
    let (phase, output, size) = write_five_times_the_first_size("off");
    assert_eq!((phase.as_str(), size), ("Failed", GIB));
    assert!(output.contains("No space left on device"), "{output}");
}
