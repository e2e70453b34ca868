//! Usage in the report, and what it costs in writes.

use std::time::Duration;

use serde_json::{Value, json};
use volgrow_lab::{BareNode, BareVolume, MIB, eventually_within};

use crate::{accepted_claim_writes, plane};

fn by_df(node: &BareNode, volume: &BareVolume) -> Value {
    let columns = ["used", "avail", "iused", "iavail"];
    json!(columns.map(|column| node.df(volume, column).parse::<u64>().unwrap()))
}

fn reported(volume: &BareVolume) -> Value {
    let usage = &volume.claim.report()["usage"];
    json!(["used", "free", "inodesUsed", "inodesFree"].map(|field| &usage[field]))
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn a_large_change_is_written_within_30_s_and_a_smaller_change_waits() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let [resting, slight, full, many_files] = [(); 4].map(|()| node.volume(&ns, 320 * MIB));
    node.sh(&format!("xfs_growfs -m 1 {}", many_files.path));
    let agent = node.agent(&[]);
    for volume in [&resting, &slight, &full, &many_files] {
        volume.claim.wait_for_state("Ok");
        assert_eq!(reported(volume), by_df(&node, volume));
    }
    let (at_first, writes) = (reported(&slight), accepted_claim_writes(&ns));

    node.sh(&format!("fallocate -l 16M {}/file", slight.path));
    node.fill(&full);
    let files = node.df(&many_files, "iavail").parse::<u64>().unwrap() * 95 / 100;
    node.sh(&format!(
        "cd {}; seq {files} | xargs touch",
        many_files.path
    ));

    eventually_within(Duration::from_secs(30), "both crossings", || {
        let inodes = reported(&many_files);
        reported(&full) == by_df(&node, &full) && inodes[2].as_u64() > inodes[3].as_u64()
    });
    let series = format!(
        "persistentvolumeclaim={:?}}} {}",
        slight.claim.name(),
        node.df(&slight, "used")
    );
    let metrics = agent.http("/metrics").1;
    let mut used = metrics
        .lines()
        .filter(|it| it.starts_with("volgrow_volume_used_bytes"));
    assert!(used.any(|line| line.ends_with(&series)), "{metrics}");
    assert_eq!(
        (reported(&slight), accepted_claim_writes(&ns)),
        (at_first, writes + 2)
    );

    let path = &resting.path;
    for change in [
        "fallocate -l 180M file",
        "rm file",
        "fallocate -l 180M file",
    ] {
        node.sh(&format!("cd {path}; {change}"));
        eventually_within(Duration::from_secs(30), change, || {
            let used = |figures: Value| figures[0].as_u64().unwrap();
            used(reported(&resting)).abs_diff(used(by_df(&node, &resting))) < MIB
        });
    }
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn the_flag_takes_usage_out_of_the_report_and_leaves_it_in_the_metrics() {
    let (node, ns) = (BareNode::new(plane()), plane().namespace());
    let volume = node.volume(&ns, 320 * MIB);
    let agent = node.agent(&[]);
    volume.claim.wait_for_state("Ok");
    drop(agent);

    let agent = node.agent(&["--no-usage-reports"]);

    volgrow_lab::eventually("the usage to go", || {
        volume.claim.report()["usage"].is_null()
    });
    assert!(
        agent
            .http("/metrics")
            .1
            .contains("volgrow_volume_used_bytes{")
    );
}
