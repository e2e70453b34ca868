//! Automatic growth, all the way round: agent, resizer, agent, kubelet.

use std::sync::Arc;
use std::time::Duration;

use volgrow_lab::model::ControllerOutcome;
use volgrow_lab::{GIB, MIB, Mode, eventually, eventually_within};

use crate::{cluster, expect};

/// 1152Mi at 16Mi a second. Allocating takes the blocks as writing would, and spares the emulated
/// CPU. `scripts/bench` has writers that write.
const WRITER: &str = "until [ -e /data/go ]; do sleep 1; done
    n=0; while [ $n -lt 72 ]; do n=$((n + 1)); busybox fallocate -l 16777216 /data/$n || exit 1; sleep 1; done";

/// Returns the writer's final phase and output, and the claim's final size.
fn write_past_the_first_size(filesystem: &str, limit: &str) -> (String, String, u64) {
    let ns = cluster().namespace();
    let disk = Arc::new(cluster().guest().disk(GIB).formatted(filesystem));
    let volume = cluster().csi_volume(disk.path());
    let claim = (ns.claim(&volume, GIB))
        .class_annotation("volgrow.io/auto-limit", limit)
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
    let phase = eventually_within(Duration::from_secs(400), "the writer to end", || {
        let phase = pod.get()["status"]["phase"].as_str()?.to_owned();
        (phase == "Succeeded" || phase == "Failed").then_some(phase)
    });
    let output = cluster().kubectl(&["-n", ns.name(), "logs", pod.name()]);
    (phase, output, claim.volume_capacity())
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn with_the_limit_alone_a_steady_writer_never_runs_out_of_space() {
    std::thread::scope(|scope| {
        for filesystem in ["xfs", "ext4", "btrfs"] {
            scope.spawn(move || {
                let outcome = write_past_the_first_size(filesystem, "20Gi");
                assert_eq!(
                    outcome,
                    ("Succeeded".into(), String::new(), 2 * GIB),
                    "{filesystem}"
                );
            });
        }
    });
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn without_it_the_same_writer_does() {
    let (phase, output, size) = write_past_the_first_size("xfs", "off");
    assert_eq!((phase.as_str(), size), ("Failed", GIB));
    assert!(output.contains("No space left on device"), "{output}");
}

#[test]
#[ignore = "needs the lab: scripts/test cluster"]
fn a_loop_within_a_rounded_pv_is_named_and_a_shortage_ends_it() {
    let ns = cluster().namespace();
    let disk = Arc::new(cluster().guest().disk(GIB).formatted("xfs"));
    let volume = cluster().csi_volume(disk.path());
    let claim = (ns.claim(&volume, GIB))
        .class_annotation("volgrow.io/auto-limit", "9Gi")
        .create();
    let (pod, backend) = (claim.writer(), Arc::clone(&disk));
    let _resizer = claim.resizer_with(Mode::Recovery, move |asked| {
        let size = asked.next_multiple_of(GIB);
        backend.resize(size);
        ControllerOutcome::Done {
            size,
            node_step: true,
        }
    });
    claim.request(1500 * MIB);
    claim.wait_for_capacity(1500 * MIB);

    claim.request(2 * GIB);

    eventually("the loop", || volume.calls("NodeExpandVolume") > 3);
    expect::warning(&claim, "ResizeLoop");
    assert_eq!(claim.capacity(), 1500 * MIB);
    cluster().guest().sh(format!(
        "fallocate -l 1850M {}/filler",
        pod.volume_on_node()
    ));
    eventually("the end of the loop", || claim.capacity() > 2 * GIB);
    pod.assert_undisturbed();
}
