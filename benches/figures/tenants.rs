//! What one outsized pod costs the agent, beside a node without it.

use serde_json::{Value, json};

use crate::cost::mebibytes;
use crate::fleet::Fleet;
use crate::process::Agent;
use crate::row::{Row, Target};

/// The chart's limit, in MiB.
const MEMORY_LIMIT: f64 = 256.0;

pub fn outsized_pods(fleet: &Fleet) -> Vec<Row> {
    fleet.volumes(4);
    let peak = || {
        let agent = Agent::start(fleet, &[]);
        agent.assert_measures(4);
        mebibytes(agent.status().vmhwm.unwrap() as f64 / 1024.0)
    };
    let beside = |measure, volumes: Vec<Value>| {
        let without = peak();
        let pod = fleet.ns.pod(json!({"emptyDir": {}})).edit(|pod| {
            pod["spec"]["nodeName"] = fleet.node.name.as_str().into();
            pod["spec"]["volumes"]
                .as_array_mut()
                .unwrap()
                .extend(volumes);
        });
        let _pod = pod.create();
        let with = peak();
        Row(
            measure,
            with,
            Target::AtMostBeside(MEMORY_LIMIT, "without it", without),
        )
    };
    let empty = |n| json!({"name": format!("e{n}"), "emptyDir": {}});
    let naming = |n, claim: &str| json!({"name": format!("v{n}"), "persistentVolumeClaim": {"claimName": claim}});
    let repeated = (0..12_000).flat_map(|n| [empty(n), naming(n, "volume-000")]);
    let distinct = (0..2560).map(|n| naming(n, &format!("absent-{n}")));
    vec![
        beside(
            "Peak memory with a pod of 12,000 emptyDirs and 12,000 references to one PVC",
            repeated.collect(),
        ),
        beside(
            "Peak memory with a pod that names 2,560 PVCs",
            distinct.collect(),
        ),
    ]
}
