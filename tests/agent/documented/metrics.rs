//! The metrics' names, types, labels and values.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use volgrow_lab::pattern::{TEXT, matches};
use volgrow_lab::{BareVolume, GIB, MIB, Mode, eventually};

use super::scenarios::{SMALL, Stage};

const TYPES: &[(&str, &str)] = &[
    ("volgrow_volume_declared_bytes", "gauge"),
    ("volgrow_volume_measured_bytes", "gauge"),
    ("volgrow_volume_shortfall_bytes", "gauge"),
    ("volgrow_volume_free_bytes", "gauge"),
    ("volgrow_volume_ceiling_bytes", "gauge"),
    ("volgrow_volume_auto_limit_bytes", "gauge"),
    ("volgrow_volume_state", "gauge"),
    ("volgrow_volume_finding", "gauge"),
    ("volgrow_operations", "counter"),
    ("volgrow_pending_to_grown_seconds", "histogram"),
    ("volgrow_auto_requests", "counter"),
    ("volgrow_watches_down", "gauge"),
    ("volgrow_watch_errors", "counter"),
    ("volgrow_build", "info"),
    ("process_cpu_seconds", "counter"),
    ("process_resident_memory_bytes", "gauge"),
    ("process_virtual_memory_bytes", "gauge"),
    ("process_open_fds", "gauge"),
    ("process_max_fds", "gauge"),
    ("process_start_time_seconds", "gauge"),
];

/// Each sample as an object of its labels, with `__name__` and `__value__`.
fn samples(text: &str) -> Vec<Value> {
    let sample = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        let labels = labels.trim_end_matches('}').split(',');
        let labels = labels.filter_map(|label| label.split_once('='));
        let labels = labels.map(|(key, value)| (key, value.trim_matches('"')));
        let mut sample = json!(labels.collect::<BTreeMap<_, _>>());
        sample["__name__"] = name.into();
        sample["__value__"] = value.parse::<f64>().unwrap().into();
        sample
    };
    text.lines()
        .filter(|line| !line.starts_with('#'))
        .map(sample)
        .collect()
}

#[test]
#[ignore = "needs the lab: scripts/test agent"]
fn every_series_keeps_its_name_type_labels_and_meaning() {
    let stage = Stage::new();
    let [blocked, asked, _refused] =
        ["blocked", "auto-asked", "auto-refused"].map(|name| stage.arrange(name));
    let growing = stage.mount(stage.claim(SMALL), SMALL, GIB);
    let agent = stage.node.agent(&["--auto-grow"]);
    growing.claim.wait_for_state("Ok");
    growing.claim.expand(GIB, Mode::Recovery);

    let of = |volume: &BareVolume, mut labels: Value| {
        labels["namespace"] = stage.ns.name().into();
        labels["persistentvolumeclaim"] = volume.claim.name().into();
        labels
    };
    let state = |state: &str| of(&blocked, json!({"state": state}));
    let exactly = |value: u64| value as f64..=value as f64;
    let positive = || 1.0..=f64::MAX;
    #[rustfmt::skip]
    let series = [
        ("volgrow_volume_declared_bytes", of(&blocked, json!({})), exactly(GIB)),
        ("volgrow_volume_measured_bytes", of(&blocked, json!({})), exactly(SMALL)),
        ("volgrow_volume_shortfall_bytes", of(&blocked, json!({})), exactly(GIB - SMALL)),
        ("volgrow_volume_ceiling_bytes", of(&blocked, json!({})), exactly(SMALL)),
        ("volgrow_volume_free_bytes", of(&asked, json!({})), 1e5..=(2 * MIB) as f64),
        ("volgrow_volume_auto_limit_bytes", of(&asked, json!({})), exactly(9 * GIB)),
        ("volgrow_volume_finding", of(&blocked, json!({"reason": "LoopSizeLimit"})), exactly(1)),
        ("volgrow_volume_state", state("Blocked"), exactly(1)),
        ("volgrow_volume_state", state("Ok"), exactly(0)),
        ("volgrow_volume_state", state("Growing"), exactly(0)),
        ("volgrow_volume_state", state("Waiting"), exactly(0)),
        ("volgrow_volume_state", state("Short"), exactly(0)),
        ("volgrow_volume_state", state("Unknown"), exactly(0)),
        ("volgrow_operations_total", json!({"layer": "xfs", "result": "grown"}), exactly(1)),
        ("volgrow_pending_to_grown_seconds_count", json!({}), exactly(1)),
        ("volgrow_pending_to_grown_seconds_sum", json!({}), 0.0..=f64::MAX),
        ("volgrow_pending_to_grown_seconds_bucket", json!({"le": "0.005"}), 0.0..=1.0),
        ("volgrow_pending_to_grown_seconds_bucket", json!({"le": "+Inf"}), exactly(1)),
        ("volgrow_auto_requests_total", json!({"result": "raised"}), exactly(1)),
        ("volgrow_auto_requests_total", json!({"result": "refused"}), positive()),
        ("volgrow_watches_down", json!({"resource": "pods"}), exactly(0)),
        ("volgrow_watches_down", json!({"resource": "nodes"}), exactly(0)),
        ("volgrow_watches_down", json!({"resource": "storageclasses"}), exactly(0)),
        ("volgrow_watches_down", json!({"resource": "persistentvolumeclaims"}), exactly(0)),
        ("volgrow_watches_down", json!({"resource": "persistentvolumes"}), exactly(0)),
        ("volgrow_watch_errors_total", json!({"resource": "pods"}), 0.0..=f64::MAX),
        ("volgrow_build_info", json!({"version": TEXT}), exactly(1)),
        ("process_cpu_seconds_total", json!({}), 0.0..=f64::MAX),
        ("process_resident_memory_bytes", json!({}), positive()),
        ("process_virtual_memory_bytes", json!({}), positive()),
        ("process_open_fds", json!({}), positive()),
        ("process_max_fds", json!({}), positive()),
        ("process_start_time_seconds", json!({}), positive()),
    ];
    for (name, labels, range) in series {
        eventually(&format!("{name}{labels} in {range:?}"), || {
            let mut samples = samples(&agent.http("/metrics").1).into_iter();
            let sample = samples.find(|it| it["__name__"] == name && matches(it, &labels));
            let value = sample.and_then(|sample| sample["__value__"].as_f64());
            value.filter(|value| range.contains(value)).ok_or(value)
        });
    }
    let (_, text) = agent.http("/metrics");
    for (name, kind) in TYPES {
        assert!(
            text.contains(&format!("# TYPE {name} {kind}\n")),
            "{name}\n{text}"
        );
    }
}
