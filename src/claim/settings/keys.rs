//! Finds all that looks like a volgrow setting on an object, and names what is not read as one.

use super::reader::invalid;
use crate::claim::annotation::{self, Place, SETTINGS, SIZE_PREFIX};
use crate::claim::report::MAX_REPORT_BYTES;
use crate::kubernetes::{Annotations, Metadata};
use crate::model::Finding;
use crate::model::setting::nearest;

/// Stands before a label's key among the annotations. No real key has a space.
const LABEL: &str = "label ";
/// More would crowd the other warnings out of a report.
pub(crate) const MOST_MISTAKES: usize = 3;
/// Far more than any valid setting, message or record has.
const LONGEST_VALUE: usize = 2048;

/// A key that looks like a setting, and is not read.
pub(crate) struct Mistake {
    pub note: Finding,
    /// The setting that was most likely meant.
    pub meant: &'static str,
}

/// What is volgrow's, or looks it. The result is bounded, whatever a tenant writes.
pub(crate) fn ours(metadata: &Metadata) -> Annotations {
    let labels = (metadata.labels.keys()).filter(|key| places_of(key).is_some());
    let labels = labels.map(|key| (format!("{LABEL}{key}"), String::new()));
    let (mut usual, mut other_case, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for entry @ (key, _) in (metadata.annotations.iter()).filter(|(key, _)| looks_ours(key)) {
        match is_written(key) || places_of(key).is_some() {
            true if key.contains(char::is_uppercase) => other_case.push(entry),
            true => usual.push(entry),
            false => unknown.push(entry),
        }
    }
    let clipped = |(key, value): (&String, &String)| {
        let most = match key.as_str() {
            annotation::REPORT => MAX_REPORT_BYTES.saturating_add(1),
            _ => LONGEST_VALUE,
        };
        let kept = value.get(..value.ceil_char_boundary(most));
        (key.clone(), kept.unwrap_or_default().to_owned())
    };
    // A setting can be spelt in thousands of letter cases, which must not crowd out the usual one.
    let other_case = (other_case.into_iter().rev()).take(SETTINGS.len().saturating_mul(3));
    unknown.truncate(MOST_MISTAKES);
    let kept = usual.into_iter().chain(other_case).chain(unknown);
    kept.map(clipped)
        .chain(labels.take(MOST_MISTAKES))
        .collect()
}

pub(crate) fn mistakes(place: Place, ours: &Annotations) -> impl Iterator<Item = Mistake> {
    let keys = ours.keys().filter(|key| !is_written(key));
    keys.filter_map(move |key| mistake(place, key))
        .take(MOST_MISTAKES)
}

fn mistake(place: Place, key: &str) -> Option<Mistake> {
    let lower = key.trim_start_matches(LABEL).to_ascii_lowercase();
    // Slow, and valid keys come here at every pass.
    let meant = || nearest(&lower, SETTINGS.iter().map(|(key, _)| *key));
    let remedy = match places_of(&lower) {
        Some(places) if !places.contains(&place) => {
            let places: Vec<_> = places.iter().map(Place::to_string).collect();
            format!("set it on a {}", places.join(" or a "))
        }
        Some(_) if key.starts_with(LABEL) => "make it an annotation".into(),
        Some(_) => return None,
        None if lower.starts_with(SIZE_PREFIX) && place == Place::StatefulSet => return None,
        None if lower.starts_with(SIZE_PREFIX) => "set it on a StatefulSet".into(),
        None if place == Place::StatefulSet => format!("did you mean {SIZE_PREFIX}TEMPLATE?"),
        None => format!("did you mean {}?", meant()),
    };
    let message = format!("The {place}'s {key} is not read as a setting: {remedy}");
    let note = invalid(&message);
    Some(Mistake {
        note,
        meant: meant(),
    })
}

/// Such as `volgrow.io/x`, `Volgrow.com/x` and `volgrow.io-x`, but not `example.com/volgrow`.
fn looks_ours(key: &str) -> bool {
    let domain = key.split('/').next().unwrap_or(key);
    domain.to_ascii_lowercase().contains("volgrow") && !key.starts_with(annotation::WRITTEN_LATER)
}

fn is_written(key: &str) -> bool {
    annotation::WRITTEN.contains(&key)
}

fn places_of(key: &str) -> Option<&'static [Place]> {
    let setting = SETTINGS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(key));
    setting.map(|(_, places)| *places)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn named(place: Place, metadata: Value) -> Vec<String> {
        let ours = ours(&serde_json::from_value(metadata).unwrap());
        mistakes(place, &ours).map(|it| it.note.message).collect()
    }

    #[test]
    fn no_number_of_spellings_crowds_out_a_setting() {
        let spelling = |bits: usize| -> String {
            let case = |(at, it): (usize, char)| {
                if bits >> at & 1 == 1 {
                    it.to_ascii_uppercase()
                } else {
                    it
                }
            };
            "volgrow.io/s"
                .chars()
                .chain("tatefulset-limit".chars().enumerate().map(case))
                .collect()
        };
        let keys = (0..200).map(spelling).chain(["volgrow.io/policy".into()]);
        let annotations = Annotations::from_iter(keys.map(|key| (key, "observe".into())));
        let kept = ours(&serde_json::from_value(json!({"annotations": annotations})).unwrap());
        assert!(kept.contains_key("volgrow.io/policy") && kept.len() < 100);
    }

    #[test]
    fn whatever_looks_like_a_setting_is_read_or_named() {
        for (place, key, remedy) in [
            (
                Place::Claim,
                "volgrow.io/auto-limits",
                "mean volgrow.io/auto-limit?",
            ),
            (Place::Node, "Volgrow.com/Policy", "mean volgrow.io/policy?"),
            (Place::Claim, "volgrow.io-policy", "mean volgrow.io/policy?"),
            (Place::Claim, "volgrow.io/lvm-reserve", "on a StorageClass."),
            (Place::Claim, "size.volgrow.io/data", "on a StatefulSet."),
            (
                Place::Namespace,
                "volgrow.io/auto-limit",
                "StorageClass or a claim.",
            ),
            (
                Place::StatefulSet,
                "volgrow.io/size",
                "size.volgrow.io/TEMPLATE?",
            ),
        ] {
            let found = named(place, json!({"annotations": {key: "x"}}));
            assert!(
                found[0].contains(key) && found[0].ends_with(remedy),
                "{found:?}"
            );
        }
        let label = named(
            Place::Node,
            json!({"labels": {"volgrow.io/policy": "ignore"}}),
        );
        assert!(label[0].ends_with("make it an annotation."));
        for key in [
            "volgrow.io/Auto-Limit",
            "volgrow.io/report",
            "volgrow.io/raised-from",
            "status.volgrow.io/anything",
            "example.com/volgrow",
        ] {
            assert_eq!(
                named(Place::Claim, json!({"annotations": {key: "x"}})),
                [""; 0]
            );
        }
    }

    #[test]
    fn a_flood_of_keys_is_cut_and_hides_no_setting() {
        let flood = (0..5000).map(|n| (format!("volgrow.io/z{n}"), "x".repeat(9999)));
        let metadata = Metadata {
            annotations: flood
                .chain([(annotation::POLICY.into(), "ignore".into())])
                .collect(),
            ..Metadata::default()
        };
        let kept = ours(&metadata);
        assert_eq!(kept[annotation::POLICY], "ignore");
        assert!(kept.values().map(String::len).sum::<usize>() < 9999);
    }
}
