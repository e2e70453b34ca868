//! Reads settings from annotations, as people type them.

use super::cause::Cause;
use super::note::Note;
use crate::kubernetes::Annotations;
use crate::model::{Bytes, SizeError};

/// How much of a bad value is quoted back.
const QUOTED_CHARACTERS: usize = 40;

/// Reads annotations, and keeps a note of each that is invalid.
#[derive(Default)]
pub(super) struct Reader {
    pub invalid: Vec<Note>,
}

impl Reader {
    /// `None` when the value is invalid; `Some(None)` when there is none.
    pub(super) fn read<T>(
        &mut self,
        place: &str,
        annotations: &Annotations,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<Option<T>> {
        let Some(text) = annotations.get(key) else {
            return Some(None);
        };
        let parsed = parse(text.trim()).map_err(|remedy| {
            let quoted: String = text.chars().take(QUOTED_CHARACTERS).collect();
            let message = format!("The {place}'s {key} is {quoted:?}: {remedy}.");
            self.invalid.push(Note::new(Cause::InvalidSetting, message));
        });
        parsed.ok().map(Some)
    }

    /// The limit by which a class turns on something that takes space. `None` if it is off.
    pub(super) fn class_limit(&mut self, class: &Annotations, key: &str) -> Option<Bytes> {
        self.read("StorageClass", class, key, limit)??
    }

    /// The class's limit, as far as the claim lowers it. `None` if the claim opts out.
    pub(super) fn lowered_limit(
        &mut self,
        claim: &Annotations,
        key: &str,
        of_class: Bytes,
    ) -> Option<Bytes> {
        let own = self
            .read("claim", claim, key, limit)?
            .unwrap_or(Some(of_class));
        Some(own?.min(of_class))
    }
}

/// `None` for "off".
fn limit(text: &str) -> Result<Option<Bytes>, String> {
    if switch(text) == Ok(false) {
        return Ok(None);
    }
    Ok(Some(size(text)?).filter(|&limit| limit > Bytes::ZERO))
}

pub(super) fn size(text: &str) -> Result<Bytes, String> {
    text.parse().map_err(|error: SizeError| error.to_string())
}

pub(super) fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err("write true or false".into()),
    }
}
