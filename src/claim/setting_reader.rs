//! Reads settings from annotations, as people type them.

use super::cause::Cause;
use super::note::Note;
use crate::kubernetes::Annotations;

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
}

pub(super) fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err("write true or false".into()),
    }
}
