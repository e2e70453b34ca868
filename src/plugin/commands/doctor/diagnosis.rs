//! The result of one check.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::printable;
use crate::plugin::output::first_of;

/// More names than this are counted, not listed.
pub(super) const NAMES_SHOWN: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum Outcome {
    Ok,
    Warning,
    Failed,
    /// Not checked, which is not passed.
    Unknown,
}

#[derive(Debug, Serialize)]
pub(super) struct Diagnosis {
    pub outcome: Outcome,
    pub message: String,
    pub remedy: Option<&'static str>,
}

impl Outcome {
    pub(super) fn because(self, message: impl AsRef<str>) -> Diagnosis {
        Diagnosis {
            outcome: self,
            message: printable(message.as_ref()),
            remedy: None,
        }
    }
}

impl Diagnosis {
    pub(super) fn remedy(self, remedy: &'static str) -> Self {
        Self {
            remedy: Some(remedy),
            ..self
        }
    }
}

/// Some of the names, each once.
pub(super) fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let names: BTreeSet<_> = names.into_iter().collect();
    first_of(&Vec::from_iter(names), NAMES_SHOWN)
}
