//! Reads settings from annotations, as people type them.

use crate::claim::annotation::Place;
use crate::kubernetes::Annotations;
use crate::model::setting::switch;
use crate::model::{Bytes, Finding, Reason, SizeError};

/// How much of a bad value is quoted back.
const QUOTED_CHARACTERS: usize = 40;

/// Reads annotations, and keeps a note of each that is invalid.
#[derive(Default)]
pub(crate) struct Reader {
    pub invalid: Vec<Finding>,
}

impl Reader {
    /// `None` when the value is invalid; `Some(None)` when there is none.
    pub(crate) fn read<T>(
        &mut self,
        place: Place,
        annotations: &Annotations,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<Option<T>> {
        let mut spellings = annotations
            .iter()
            .filter(|(it, _)| it.eq_ignore_ascii_case(key));
        let Some((key, text)) = spellings.next() else {
            return Some(None);
        };
        if let Some((other, _)) = spellings.find(|(_, other)| *other != text) {
            self.note(format!(
                "The {place} has both {key} and {other}: remove one"
            ));
            return None;
        }
        let parsed = parse(text.trim()).map_err(|remedy| {
            let quoted: String = text.chars().take(QUOTED_CHARACTERS).collect();
            self.note(format!("The {place}'s {key} is {quoted:?}: {remedy}"));
        });
        parsed.ok().map(Some)
    }

    fn note(&mut self, message: String) {
        self.invalid.push(invalid(&message));
    }

    /// The limit by which a class turns on something that takes space, as far as the claim lowers
    /// it. `None` if it is off.
    pub(crate) fn limit(
        &mut self,
        class: &Annotations,
        claim: &Annotations,
        key: &str,
    ) -> Option<Bytes> {
        let of_class = self.read(Place::StorageClass, class, key, limit)?;
        match (of_class, self.read(Place::Claim, claim, key, limit)?) {
            (None, Some(Some(_))) => {
                let rule = "can only lower its StorageClass's, and that has none: set it there";
                self.note(format!("The claim's {key} {rule}"));
                None
            }
            (of_class, None) => of_class?,
            (of_class, Some(own)) => Some(own?.min(of_class??)),
        }
    }
}

/// Ends the sentence, unless it is a question.
pub(super) fn invalid(message: &str) -> Finding {
    let stop = if message.ends_with('?') { "" } else { "." };
    Finding::new(Reason::InvalidSetting, format!("{message}{stop}"))
}

/// `None` for "off".
fn limit(text: &str) -> Result<Option<Bytes>, String> {
    if switch(text) == Ok(false) {
        return Ok(None);
    }
    if text.eq_ignore_ascii_case("none") {
        return Err("that could mean no growth or no limit; write off, or a size".into());
    }
    Ok(Some(size(text)?).filter(|&limit| limit > Bytes::ZERO))
}

pub(crate) fn size(text: &str) -> Result<Bytes, String> {
    text.parse().map_err(|error: SizeError| error.to_string())
}
