//! A reason code with its message, as reports and Events carry it.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::model::{Finding, printable};

const MAX_REASON_BYTES: usize = 64;
/// Also under the 1 KiB that an Event's note may have.
pub(super) const MAX_MESSAGE_BYTES: usize = 1000;

/// A reason code with its sentence. The code is text, since a later agent may know more codes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub reason: String,
    pub message: String,
}

impl Note {
    pub(crate) fn new(reason: impl Display, message: impl AsRef<str>) -> Self {
        Self {
            reason: clip(&reason.to_string(), MAX_REASON_BYTES),
            message: clip(message.as_ref(), MAX_MESSAGE_BYTES),
        }
    }

    pub(crate) fn is(&self, reason: impl Display) -> bool {
        self.reason == reason.to_string()
    }
}

impl From<&Finding> for Note {
    fn from(finding: &Finding) -> Self {
        Self::new(finding.reason, &finding.message)
    }
}

pub(super) fn clip(text: &str, max_bytes: usize) -> String {
    let mut text = printable(text);
    text.truncate(text.floor_char_boundary(max_bytes));
    text
}
