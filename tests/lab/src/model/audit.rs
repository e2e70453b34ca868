//! Reads each claim's history from the audit log, and holds the models against it.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::conformance::{Author, Observed, check};
use super::objects::{Objects, Status, Step};
use crate::scenario::bytes_of;

/// The field manager by which the lab's resizer is told from the test that runs it.
pub(crate) const RESIZER: &str = "resizer";

/// Panics unless the models can produce every write to a claim or PV among these audit entries.
pub(crate) fn assert_models_conform<'a>(entries: impl Iterator<Item = &'a str>) {
    for (claim, writes) in histories(in_order(entries)) {
        if let Err(index) = check(&writes) {
            let lines: Vec<_> = writes[..=index]
                .iter()
                .map(|it| format!("{it:?}"))
                .collect();
            panic!(
                "the models cannot produce the last of these writes to {claim}:\n{}",
                lines.join("\n")
            );
        }
    }
}

/// The accepted writes in the order in which they were stored, and each conflict after its cause.
fn in_order<'a>(entries: impl Iterator<Item = &'a str>) -> Vec<Value> {
    let mut entries: Vec<Value> = entries
        .filter_map(|line| serde_json::from_str(line).ok())
        .filter(|entry: &Value| entry["level"] == "RequestResponse")
        .filter(|entry| version(entry).is_some() || entry["responseStatus"]["code"] == 409)
        .collect();
    entries.sort_by_cached_key(|entry| match version(entry) {
        Some(_) => entry["requestReceivedTimestamp"].to_string(),
        None => entry["stageTimestamp"].to_string(),
    });
    // A write that changes nothing is answered with the version that the object had.
    let mut versions = HashSet::new();
    entries.retain(|entry| version(entry).is_none_or(|it| versions.insert(it)));
    let mut stored: Vec<_> = entries.iter().filter(|it| version(it).is_some()).collect();
    stored.sort_by_key(|entry| version(entry));
    let mut stored = stored.into_iter();
    let next = |entry| version(entry).and_then(|_| stored.next()).unwrap_or(entry);
    entries.iter().map(next).cloned().collect()
}

fn version(entry: &Value) -> Option<u64> {
    let version = entry["responseObject"]["metadata"]["resourceVersion"].as_str()?;
    version.parse().ok()
}

fn histories(entries: Vec<Value>) -> BTreeMap<String, Vec<Observed>> {
    let mut histories = BTreeMap::<String, Vec<Observed>>::new();
    let (mut capacities, mut claims) = (BTreeMap::new(), BTreeMap::new());
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for entry in entries {
        let (object, name) = (&entry["responseObject"], text(&entry["objectRef"]["name"]));
        let last = |claim: &String| histories.get(claim)?.iter().rev().find_map(|it| it.after);
        // The agent asks only for the metadata back, so its patch tells what else has changed.
        let patch = &entry["requestObject"]["spec"];
        let is_volume = entry["objectRef"]["resource"] == "persistentvolumes";
        let (claim, after) = match object["kind"].as_str() {
            Some("PersistentVolume" | "PartialObjectMetadata") if is_volume => {
                let capacity = size(&object["spec"]["capacity"]).or(size(&patch["capacity"]));
                let volume_capacity = capacity.expect("a capacity");
                capacities.insert(name.clone(), volume_capacity);
                let claim: &mut String = claims.entry(name).or_default();
                if let Some(bound) = object["spec"]["claimRef"]["name"].as_str() {
                    *claim = bound.into();
                }
                let Some(last) = last(claim) else { continue };
                let after = Objects {
                    volume_capacity,
                    ..last
                };
                (claim.clone(), Some(after))
            }
            Some("PartialObjectMetadata") => {
                let Some(last) = last(&name) else { continue };
                let after = Objects {
                    version: version(&entry).expect("a version"),
                    request: size(&patch["resources"]["requests"]).unwrap_or(last.request),
                    ..last
                };
                (name, Some(after))
            }
            Some("PersistentVolumeClaim") if object["status"]["phase"] == "Bound" => {
                let after = Objects {
                    version: version(&entry).expect("a version"),
                    request: size(&object["spec"]["resources"]["requests"]).expect("a request"),
                    status: status(&object["status"]),
                    volume_capacity: capacities[&text(&object["spec"]["volumeName"])],
                };
                (name, Some(after))
            }
            _ if version(&entry).is_none() && last(&name).is_some() => (name, None),
            _ => continue,
        };
        let author = if text(&entry["user"]["username"]).starts_with("system:node:") {
            Author::Kubelet
        } else if text(&entry["requestURI"]).ends_with(&format!("fieldManager={RESIZER}")) {
            Author::Resizer
        } else {
            Author::Other
        };
        let history = histories.entry(claim).or_default();
        history.push(Observed { author, after });
    }
    histories
}

/// A claim and its PV as the API server gives them; `None` until the claim is bound.
pub(crate) fn objects(claim: &Value, volume: &Value) -> Option<Objects> {
    size(&claim["status"]["capacity"])?;
    Some(Objects {
        version: claim["metadata"]["resourceVersion"]
            .as_str()?
            .parse()
            .ok()?,
        request: size(&claim["spec"]["resources"]["requests"])?,
        status: status(&claim["status"]),
        volume_capacity: size(&volume["spec"]["capacity"])?,
    })
}

fn size(resources: &Value) -> Option<u64> {
    bytes_of(&resources["storage"])
}

fn status(status: &Value) -> Status {
    let has = |condition: &str| {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == condition)
    };
    let step = status["allocatedResourceStatuses"]["storage"].as_str();
    Status {
        capacity: size(&status["capacity"]).expect("a capacity"),
        allocated: size(&status["allocatedResources"]),
        step: step.map(|step| match step {
            "ControllerResizeInProgress" => Step::ControllerInProgress,
            "ControllerResizeInfeasible" | "ControllerResizeFailed" => Step::ControllerInfeasible,
            "NodeResizePending" => Step::NodePending,
            "NodeResizeInProgress" => Step::NodeInProgress,
            "NodeResizeInfeasible" | "NodeResizeFailed" => Step::NodeInfeasible,
            other => panic!("the models have no {other}"),
        }),
        resizing: has("Resizing"),
        resize_pending: has("FileSystemResizePending"),
        // Kubernetes 1.30 has the step without the condition.
        node_error: has("NodeResizeError") || step == Some("NodeResizeFailed"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_write_that_changes_nothing_does_not_put_a_conflict_before_its_cause() {
        let versions = [Some("1"), Some("2"), None, Some("1")];
        let entry = |(time, version): (usize, &Option<&str>)| {
            json!({
                "level": "RequestResponse", "requestReceivedTimestamp": time, "stageTimestamp": time,
                "responseStatus": {"code": version.map_or(409, |_| 200)},
                "responseObject": {"metadata": {"resourceVersion": version}},
            })
            .to_string()
        };
        let log: Vec<_> = versions.iter().enumerate().map(entry).collect();
        let ordered = in_order(log.iter().map(String::as_str));
        let found: Vec<_> = ordered.iter().map(version).collect();
        assert_eq!(found, [Some(1), Some(2), None]);
    }
}
