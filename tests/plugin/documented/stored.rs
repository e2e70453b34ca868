//! The plugin meets the annotations that earlier releases stored.

use serde_json::{Value, json};
use volgrow_lab::pattern::assert_matches;
use volgrow_lab::stored::{LAST_REQUEST, REPORT, Stored};
use volgrow_lab::{GIB, driverless_csi};

use super::{node_with_agent_pod, running_pod};
use crate::{plane, run};

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn the_plugin_reads_each_report_whole() {
    let (node, ns) = (node_with_agent_pod(), plane().namespace());
    for (name, stored) in Stored::all().filter(|it| it.1.parsed()[REPORT].is_object()) {
        let target = stored.parsed()[REPORT]["target"].as_u64().unwrap();
        let claim = ns.claim(driverless_csi(), target).create();
        let _pod = running_pod(plane(), &claim, &node);
        let stored = stored.moved_to(&claim, &node);
        stored.write_to(plane(), &claim);

        let status = run(&ns, format!("status {} -o json", claim.name()));

        let stored = stored.parsed();
        let mut report = stored[REPORT].clone();
        report.as_object_mut().unwrap().remove("version");
        let top = &report["layers"][0];
        let item = json!({
            "state": stored["volgrow.io/state"],
            "reason": stored["volgrow.io/reason"],
            "message": stored["volgrow.io/message"],
            "since": report["since"],
            "node": node,
            "device": report["base"],
            "filesystem": if top["kind"] == "xfs" { &top["bytes"] } else { &Value::Null },
            "stale": false,
            "report": report,
        });
        assert_matches(&name, &status.json()["items"][0], &item);
    }
}

#[test]
#[ignore = "needs the lab: scripts/test plugin"]
fn the_plugin_reads_a_recorded_request() {
    let ns = plane().namespace();
    for name in ["auto-asked", "headroom-asked"] {
        let claim = ns.claim(driverless_csi(), GIB).create();
        let stored = Stored::load(name).moved_to(&claim, "node");
        stored.write_to(plane(), &claim);

        let status = run(&ns, format!("status {} -o json", claim.name())).json();

        let item = json!({"lastAutoRequest": stored.parsed()[LAST_REQUEST]});
        assert_matches(name, &status["items"][0], &item);
    }
}
