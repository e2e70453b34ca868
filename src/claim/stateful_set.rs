//! A StatefulSet's claim templates, and the sizes that its annotations declare for them.

use std::collections::BTreeMap;
use std::ops::Range;

use k8s_openapi::api::apps::v1::{self, StatefulSetOrdinals};
use serde::Deserialize;

use super::annotation::{self, Place};
use super::settings::keys::{self, MOST_MISTAKES};
use super::settings::reader::{Reader, size};
use super::{Pvc, required_storage};
use crate::kubernetes::{Annotations, Fields};
use crate::model::{Bytes, Finding, Reason};

pub(crate) type StatefulSetObject = Fields<v1::StatefulSet, Spec>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    replicas: Option<u32>,
    ordinals: Option<StatefulSetOrdinals>,
    selector: Selector,
    volume_claim_templates: Vec<Pvc>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    match_labels: BTreeMap<String, String>,
}

/// What bears on the sizes of a StatefulSet's claims.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct StatefulSet {
    pub name: String,
    pub uid: String,
    pub ordinals: Range<u32>,
    /// Its controller puts these on the claims that it makes.
    pub labels: BTreeMap<String, String>,
    pub templates: Vec<Template>,
    /// For the annotations that name no template, or are not read on a StatefulSet.
    pub mistakes: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Template {
    pub name: String,
    /// What a new claim requests.
    pub size: Option<Bytes>,
    /// From `size.volgrow.io/NAME`.
    pub declared: Result<Option<Bytes>, Finding>,
}

impl StatefulSet {
    pub(crate) fn read(object: StatefulSetObject) -> Self {
        let (metadata, spec) = (object.metadata, object.spec.unwrap_or_default());
        let ours = keys::ours(&metadata);
        let template = |claim: Pvc| {
            let requests = claim.spec.and_then(|spec| spec.resources?.requests);
            Template {
                size: required_storage("request", requests).ok(),
                declared: declared_size(&metadata.annotations, &claim.metadata.name),
                name: claim.metadata.name,
            }
        };
        let first = spec.ordinals.and_then(|it| it.start?.try_into().ok());
        let first: u32 = first.unwrap_or(0);
        let mut set = Self {
            templates: Vec::from_iter(spec.volume_claim_templates.into_iter().map(template)),
            ordinals: first..first.saturating_add(spec.replicas.unwrap_or(1)),
            labels: spec.selector.match_labels,
            mistakes: Vec::new(),
            name: metadata.name,
            uid: metadata.uid,
        };
        let keys = metadata.annotations.keys();
        let unknown =
            keys.filter(|key| template_in(key).is_some_and(|it| set.template(it).is_none()));
        let notes = unknown.take(MOST_MISTAKES).map(|key| {
            let message = format!(
                "The StatefulSet's {key} names no claim template: it has {}.",
                set.template_names()
            );
            Finding::new(Reason::InvalidSetting, message)
        });
        let misplaced = keys::mistakes(Place::StatefulSet, &ours).map(|it| it.note);
        set.mistakes = notes.chain(misplaced).collect();
        set
    }

    pub(crate) fn template(&self, name: &str) -> Option<&Template> {
        (self.templates.iter()).find(|template| template.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn template_names(&self) -> String {
        let names: Vec<_> = self.templates.iter().map(|it| it.name.as_str()).collect();
        match names.is_empty() {
            true => "none".into(),
            false => names.join(", "),
        }
    }

    pub(crate) fn pod_name(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.name)
    }

    pub(crate) fn claim_name(&self, template: &Template, ordinal: u32) -> String {
        format!("{}-{}", template.name, self.pod_name(ordinal))
    }

    /// The ordinal in a pod's name, whether or not the set has that replica.
    pub(crate) fn ordinal_of(&self, pod: &str) -> Option<u32> {
        let ordinal = pod.rsplit_once('-')?.1.parse().ok()?;
        (self.pod_name(ordinal) == pod).then_some(ordinal)
    }

    /// The template and the ordinal in a claim's name.
    pub(crate) fn origin_of(&self, claim: &str) -> Option<(&Template, u32)> {
        self.templates.iter().find_map(|template| {
            let pod = claim.strip_prefix(&template.name)?.strip_prefix('-')?;
            Some((template, self.ordinal_of(pod)?))
        })
    }
}

fn template_in(key: &str) -> Option<&str> {
    let (prefix, template) = key.split_at_checked(annotation::SIZE_PREFIX.len())?;
    (prefix.eq_ignore_ascii_case(annotation::SIZE_PREFIX)).then_some(template)
}

fn declared_size(annotations: &Annotations, template: &str) -> Result<Option<Bytes>, Finding> {
    let (mut reader, key) = (
        Reader::default(),
        format!("{}{template}", annotation::SIZE_PREFIX),
    );
    let size = reader.read(Place::StatefulSet, annotations, &key, size);
    reader.invalid.pop().map_or(Ok(size.flatten()), Err)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::claim::fixtures::stateful_set;
    use crate::model::Bytes;

    #[test]
    fn a_size_is_read_as_people_type_it() {
        for (key, value) in [
            ("size.volgrow.io/data", "2Gi"),
            ("size.volgrow.io/Data", " 2 GiB\n"),
            ("Size.volgrow.io/data", "2048mi"),
        ] {
            let set = stateful_set(json!({key: value}));
            let declared: Vec<_> = set.templates.into_iter().map(|it| it.declared).collect();
            assert_eq!(declared, [Ok(Some(Bytes::gib(2))), Ok(None)], "{key}");
            assert_eq!(set.mistakes, []);
        }
    }

    #[test]
    fn a_mistake_is_named_and_spoils_no_other_template() {
        let set = stateful_set(json!({
            "size.volgrow.io/data": "lots",
            "size.volgrow.io/dta": "2Gi",
            "size.volgrow.io/wal": "3Gi",
        }));
        let message = set.templates[0].declared.clone().unwrap_err().message;
        assert!(message.starts_with(r#"The StatefulSet's size.volgrow.io/data is "lots""#));
        assert_eq!(set.templates[1].declared, Ok(Some(Bytes::gib(3))));
        assert_eq!(
            set.mistakes[0].message,
            "The StatefulSet's size.volgrow.io/dta names no claim template: it has data, wal."
        );
        let twice = json!({"size.volgrow.io/data": "2Gi", "size.volgrow.io/DATA": "3Gi"});
        assert!(stateful_set(twice).templates[0].declared.is_err());
    }

    #[test]
    fn a_claims_name_gives_its_template_and_ordinal() {
        let set = stateful_set(json!({}));
        let origin = |name| set.origin_of(name).map(|(it, n)| (it.name.as_str(), n));
        assert_eq!(origin("wal-db-12"), Some(("wal", 12)));
        for name in [
            "data-db-1-0",
            "data-db-01",
            "data-db-+1",
            "data-db-",
            "logs-db-0",
        ] {
            assert_eq!(origin(name), None, "{name}");
        }
    }
}
