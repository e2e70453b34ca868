//! What a StatefulSet owns, and who else could take it while it has no owner. Pure.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kubernetes::Metadata;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum Kind {
    Pod,
    Revision,
    Claim,
}

/// An object that the old set owned, and the new one must.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Dependent {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub reference: OwnerReference,
}

impl Dependent {
    pub(super) fn of(kind: Kind, object: &Metadata, set_uid: &str) -> Option<Self> {
        Some(Self {
            kind,
            name: object.name.clone(),
            uid: object.uid.clone(),
            reference: reference_to(object, set_uid)?.clone(),
        })
    }
}

pub(super) fn reference_to<'a>(object: &'a Metadata, uid: &str) -> Option<&'a OwnerReference> {
    object.owner_references.iter().find(|it| it.uid == uid)
}

/// Where a dependent stands with the set that should own it.
#[derive(Debug, PartialEq)]
pub(super) enum Adoption {
    Done,
    Due,
    /// It never will be the set's; the text says why.
    Lost(String),
}

pub(super) fn adoption(dependent: &Dependent, now: Option<&Metadata>, set_uid: &str) -> Adoption {
    let Dependent {
        kind,
        name,
        reference,
        ..
    } = dependent;
    let Some(object) = now.filter(|it| it.deletion_timestamp.is_none()) else {
        return match kind {
            // The new set prunes its history, as the old one would have.
            Kind::Revision => Adoption::Done,
            _ => Adoption::Lost(format!("the {kind} {name} was deleted meanwhile")),
        };
    };
    let is_other = |it: &&OwnerReference| it.controller == Some(true) && it.uid != reference.uid;
    match object.owner_references.iter().find(is_other) {
        _ if reference_to(object, set_uid).is_some() => Adoption::Done,
        Some(other) => Adoption::Lost(format!(
            "the {} {} has taken the {kind} {name}",
            other.kind, other.name
        )),
        None => Adoption::Due,
    }
}

/// A controller that adopts what has no owner and matches its selector.
pub(super) struct Adopter {
    pub kind: &'static str,
    pub name: String,
    pub adopts: &'static [Kind],
    pub selector: Value,
}

impl Adopter {
    /// A selector that cannot be read may match anything.
    fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        let selector = match self.kind {
            "ReplicationController" => serde_json::json!({"matchLabels": self.selector}),
            _ => self.selector.clone(),
        };
        let selector = serde_json::from_value::<LabelSelector>(selector).ok();
        let selector = selector.and_then(|it| Selector::try_from(it).ok());
        selector.is_none_or(|it| it.matches(labels))
    }

    /// Why the set must not be deleted while this controller exists.
    pub(super) fn threat_to(&self, owned: &[(Kind, Metadata)]) -> Option<String> {
        let is_taken = |(kind, object): &&(Kind, Metadata)| {
            self.adopts.contains(kind) && self.selects(&object.labels)
        };
        let (kind, object) = owned.iter().find(is_taken)?;
        Some(format!(
            "The {} {} selects the {kind} {}, and would adopt it and could delete it while the set is \
             gone. Give that controller a selector of its own.",
            self.kind, self.name, object.name
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(owner: Option<&str>) -> Metadata {
        let owners = owner.map(|uid| json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": uid, "uid": uid, "controller": true}));
        serde_json::from_value(json!({"name": "db-0", "ownerReferences": Vec::from_iter(owners)}))
            .unwrap()
    }

    #[test]
    fn only_the_new_sets_ownership_is_success() {
        let dependent = Dependent::of(Kind::Pod, &pod(Some("old")), "old").unwrap();
        let now = |owner| adoption(&dependent, Some(&pod(owner)), "new");
        assert_eq!(now(Some("new")), Adoption::Done);
        assert_eq!(now(None), Adoption::Due);
        assert_eq!(
            now(Some("logs")),
            Adoption::Lost("the DaemonSet logs has taken the pod db-0".into())
        );
        assert!(matches!(
            adoption(&dependent, None, "new"),
            Adoption::Lost(_)
        ));
    }
}
