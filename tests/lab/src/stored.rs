//! The annotations that the agents of earlier releases stored, by scenario.
//! They are a record: never edit them, and never write them anew with a later agent.

use serde_json::{Map, Value, json};

use crate::{Claim, ControlPlane};

pub const REPORT: &str = "volgrow.io/report";
pub const LAST_REQUEST: &str = "volgrow.io/auto-last-request";

pub struct Stored(Value);

impl Stored {
    pub fn load(scenario: &str) -> Self {
        let found = Self::all().find(|(name, _)| name == scenario);
        found.expect(scenario).1
    }

    /// Each scenario's name, which only one release has, and its annotations.
    pub fn all() -> impl Iterator<Item = (String, Self)> {
        let releases = [
            include_str!("../../fixtures/0.1.0.json"),
            include_str!("../../fixtures/0.2.0.json"),
        ];
        (releases.into_iter())
            .flat_map(|text| serde_json::from_str::<Map<_, _>>(text).unwrap())
            .map(|(name, annotations)| (name, Self(annotations)))
    }

    /// The same text, but for the claim's UID and the node's name.
    pub fn moved_to(mut self, claim: &Claim, node: &str) -> Self {
        let uid = claim.get()["metadata"]["uid"].take();
        let parsed = self.parsed();
        for (key, field, new) in [
            (REPORT, "claimUid", &uid),
            (REPORT, "node", &json!(node)),
            (LAST_REQUEST, "claimUid", &uid),
        ] {
            if let Some(Value::String(text)) = self.0.get_mut(key) {
                let [old, new] = [&parsed[key][field], new].map(|it| format!("\"{field}\":{it}"));
                *text = text.replace(&old, &new);
            }
        }
        self
    }

    pub fn write_to(&self, plane: &ControlPlane, claim: &Claim) {
        plane.patch(&claim.path(), &json!({"metadata": {"annotations": self.0}}));
    }

    pub fn parsed(&self) -> Value {
        parse(self.0.clone())
    }
}

/// A claim's annotations as they are now, with those that hold JSON parsed.
pub fn annotations_of(claim: &Claim) -> Value {
    parse(claim.get()["metadata"]["annotations"].take())
}

fn parse(mut annotations: Value) -> Value {
    for key in [REPORT, LAST_REQUEST] {
        if let Some(text) = annotations[key].as_str() {
            annotations[key] = serde_json::from_str(text).unwrap();
        }
    }
    annotations
}
