//! Why a volume cannot grow, or deserves attention. The codes are stable.

use serde::Serialize;

/// A stable code. Each has an entry in the runbook.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[non_exhaustive]
pub enum Reason {
    /// The filesystem is none of ext3, ext4, XFS and Btrfs.
    UnsupportedFilesystem,
    /// ext4 has recorded errors, so the kernel refuses to grow it.
    FilesystemErrors,
    /// The process lacks a capability that the growing call needs.
    MissingCapability,
    /// The dm-crypt mapping cannot be reloaded without its key.
    PassphraseNeeded,
    /// The logical volume is smaller than the size wanted.
    LogicalVolumeTooSmall,
    /// The base is smaller than the size wanted.
    DeviceTooSmall,
    /// A layer could not be measured.
    MeasurementFailed,
    /// Another resize is running; trying again later may work.
    ResizeBusy,
    /// A growing call failed, or gained less than was planned.
    GrowFailed,
}

/// A reason, with the sentence that explains it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The stable code.
    pub reason: Reason,
    /// The cause, with sizes, and the next step for a person.
    pub message: String,
}

impl Finding {
    /// Pairs a code with its sentence.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }
}
