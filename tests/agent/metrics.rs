//! What `/metrics` says of real volumes.

use std::io::Read;
use std::process::Stdio;

use volgrow_lab::{BareNode, Failure, GIB, Image, MIB, Mode, driverless_csi, eventually};

use crate::chances::two_passes;
use crate::{agent_writes, plane};

/// The value of the first series whose line has all these words.
fn value(metrics: &str, words: &[&str]) -> Option<f64> {
    let mut series = metrics.lines().filter(|line| !line.starts_with('#'));
    let line = series.find(|line| words.iter().all(|word| line.contains(word)))?;
    line.rsplit(' ').next()?.parse().ok()
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_volumes_series_follow_it_and_leave_with_it() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let (raw, image) = (
        ns.claim(driverless_csi(), GIB).block().create(),
        Image::blank(GIB),
    );
    let _raw_pod = node.map(&raw, &image);
    // After a nudge the filesystem would be left to a kubelet, which is not there, for two minutes.
    let agent = node.agent(&["--no-nudge"]);
    let scrape = |words: &[&str]| value(&agent.http("/metrics").1, words);
    let of_volume = |metric: &str| scrape(&[metric, volume.claim.name()]);

    volume.claim.expand(GIB, Mode::Recovery);
    eventually("the shortfall", || {
        of_volume("shortfall_bytes") == Some((704 * MIB) as f64)
    });
    assert_eq!(of_volume("state=\"Waiting\""), Some(1.0));
    volume.image.resize(GIB);
    eventually("the growth", || {
        of_volume("measured_bytes") == Some(GIB as f64)
    });

    assert_eq!(
        [of_volume("shortfall_bytes"), of_volume("state=\"Waiting\"")],
        [Some(0.0); 2]
    );
    assert!(of_volume("free_bytes") > Some((900 * MIB) as f64));
    assert_eq!(
        scrape(&["volgrow_operations_total{layer=\"xfs\",result=\"grown\"}"]),
        Some(1.0)
    );
    assert_eq!(
        scrape(&["volgrow_pending_to_grown_seconds_count"]),
        Some(1.0)
    );
    for metric in ["resident_memory_bytes", "virtual_memory_bytes", "open_fds"] {
        assert!(scrape(&["process_", metric]) > Some(0.0), "{metric}");
    }
    assert!(scrape(&["process_cpu_seconds_total"]).is_some());
    // A raw volume's free space is unknown, which is not zero.
    assert_eq!(
        [
            scrape(&["declared_bytes", raw.name()]),
            scrape(&["free_bytes", raw.name()])
        ],
        [Some(GIB as f64), None]
    );

    volume.pod.delete();
    eventually("the series to go", || {
        scrape(&[volume.claim.name()]).is_none()
    });
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn while_the_controller_keeps_failing_the_metrics_follow_and_nothing_is_written() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");
    let controller = volume.claim.controller(Mode::Recovery);

    volume.claim.request(GIB);
    controller.start();
    controller.fail(Failure::Error);
    volume.image.resize(GIB);

    eventually("the device's size", || {
        value(&agent.http("/metrics").1, &["device_bytes"]) == Some(GIB as f64)
    });
    two_passes(&agent, &volume.claim);
    assert_eq!(agent_writes(&ns, "persistentvolumeclaims"), 1);
    assert_eq!(node.device_size(&volume.device), 320 * MIB);
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn idle_connections_starve_neither_a_volume_nor_a_probe_over_ipv6() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let agent = node.agent(&["--listen-ipv6"]);
    node.sh(&format!(
        "prlimit --pid {} --nofile=256",
        agent.process.id()
    ));
    let port = node.port;
    // The connections last until the volume has grown.
    let mut crowd = plane().command("bash");
    crowd.arg("-c").arg(format!(
        "for _ in {{1..600}}; do exec {{fd}}<>/dev/tcp/127.0.0.1/{port}; done; echo; read -r _"
    ));
    let mut crowd = crowd
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    crowd.stdout.take().unwrap().read_exact(&mut [0]).unwrap();

    let descriptors = value(&agent.http("/metrics").1, &["process_open_fds"]);
    assert!(descriptors.unwrap() < 100.0, "{descriptors:?}");
    assert_eq!(
        node.sh(&format!(
            "curl --silent --fail 'http://[::1]:{port}/readyz'"
        )),
        "ok"
    );
    volume.image.resize(GIB);
    volume.claim.expand(GIB, Mode::Recovery);
    eventually("the growth", || volume.claim.report()["inUse"] == GIB);
    crowd.wait().unwrap();
}
