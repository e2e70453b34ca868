//! What many agents ask of one API server, and how soon one of them is back after a fault.

use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use volgrow_lab::{AgentProcess, BareNode, ControlPlane, eventually};

use crate::cost::count;
use crate::fleet::Fleet;
use crate::process::Agent;
use crate::row::{Row, Runs, Target};

const AGENTS: usize = 200;
const VOLUMES_ON_EACH: usize = 4;
const LARGEST_CLUSTER: usize = 5000;

/// Nodes delay every agent's start, so these rows get a control plane, and a thread, of their own.
pub fn apart(measure: fn(&Fleet) -> Vec<Row>) -> Vec<Row> {
    let work = move || {
        let plane = Box::leak(Box::new(ControlPlane::start()));
        let rows = measure(&Fleet::start(plane));
        plane.stop_api_server();
        rows
    };
    std::thread::spawn(work).join().unwrap()
}

pub fn load(fleet: &Fleet) -> Vec<Row> {
    let nodes: Vec<_> = (0..AGENTS).map(|_| BareNode::new(fleet.plane)).collect();
    for node in &nodes {
        let names = (0..VOLUMES_ON_EACH).map(|n| format!("{}-{n}", node.name));
        fleet.volumes_on(node, names.collect());
    }
    let mut rows = Vec::new();
    let mut record = |[each, busiest]: [&'static str; 2], since, agents: &[AgentProcess]| {
        let requests = until_quiet(fleet.plane, since);
        for agent in agents {
            let metrics = agent.http("/metrics").1;
            assert_eq!(
                metrics.matches("volgrow_volume_free_bytes{").count(),
                VOLUMES_ON_EACH
            );
        }
        let in_second = |(index, first): (usize, &Timestamp)| {
            requests[index..].partition_point(|it| it.duration_since(*first).as_secs() < 1)
        };
        let most = requests.iter().enumerate().map(in_second).max().unwrap();
        rows.push(Row(
            each,
            Runs::of([requests.len() as f64 / AGENTS as f64], ""),
            Target::None,
        ));
        rows.push(Row(busiest, count(most), Target::None));
    };

    let since = Timestamp::now();
    let agents: Vec<_> = nodes.iter().map(|node| node.unready_agent(&[])).collect();
    record(
        [
            "First install: requests for each node",
            "First install: the busiest second",
        ],
        since,
        &agents,
    );

    let since = Timestamp::now();
    fleet.plane.stop_api_server();
    fleet.plane.start_api_server();
    record(
        [
            "The API server restarts: requests for each node",
            "The API server restarts: the busiest second",
        ],
        since,
        &agents,
    );

    let since = Timestamp::now();
    fleet.plane.reset_connections();
    record(
        [
            "Every connection is reset: requests for each node",
            "Every connection is reset: the busiest second",
        ],
        since,
        &agents,
    );
    let lists = fleet.plane.all_agent_lists();
    rows.push(Row(
        "Every connection is reset: lists",
        count(lists.iter().filter(|&&at| at >= since).count()),
        Target::AtMost(0.0),
    ));
    rows
}

/// The agents' requests, once there has been none for longer than an agent ever pauses.
fn until_quiet(plane: &ControlPlane, since: Timestamp) -> Vec<Timestamp> {
    let mut requests = Vec::new();
    loop {
        sleep(Duration::from_secs(50));
        let before = std::mem::replace(&mut requests, plane.all_agent_requests());
        requests.retain(|&at| at >= since);
        if requests == before {
            return requests;
        }
    }
}

pub fn dropped_watch(fleet: &Fleet) -> Vec<Row> {
    let volumes = fleet.volumes(VOLUMES_ON_EACH);
    // It stays short of space, since no controller answers the agent's request.
    let (filling, ballast) = (&volumes[1], volumes[1].free() - 8 * volgrow_lab::MIB);
    let file = format!("{}/ballast", filling.mount_point);
    crate::speed::run(&["fallocate", "-l", &ballast.to_string(), &file]);
    let node = |n| json!({"metadata": {"name": format!("other-{n}")}});
    fleet
        .api
        .run_all((1..LARGEST_CLUSTER).map(|n| fleet.api.create("/api/v1/nodes", node(n))));
    // A node's delay at its start is up to 200 s. One of about 30 shows the same, and shortens the run.
    let agent = Agent::started_by(fleet, || {
        let mut agents = std::iter::repeat_with(|| fleet.node.unready_agent(&["--auto-grow"]));
        let agent = agents
            .find(|it| (25..35).contains(&it.startup_delay().as_secs()))
            .unwrap();
        eventually("the agent to be ready", || agent.http("/readyz").0 == 200);
        agent
    });
    let drop_and_expand = || {
        // Until then, a watch that breaks again pauses longer.
        sleep(Duration::from_secs(31));
        let (size, dropped) = (fleet.next_size(), Timestamp::now());
        fleet.plane.reset_connections();
        fleet.api.run(async {
            fleet.prepare(&volumes[0], size).await;
            fleet.mark_pending(&volumes[0]).await;
        });
        let took = eventually("the growth", || agent.growths(dropped).pop());
        fleet.api.run(fleet.complete(&volumes[0], size));
        took
    };
    let took = Runs::timed([(); 5].map(|()| drop_and_expand()));
    vec![Row(
        "Dropped watches to growing again, with a volume about to fill, among 5,000 nodes",
        took,
        Target::AtMost(5000.0),
    )]
}
