//! The engine's one error type.

use std::fmt::Display;
use std::io;

use nix::errno::Errno;

use crate::model::{Finding, Reason};

/// Why something could not be measured or done. It displays as the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", finding.message)]
pub struct Error {
    finding: Finding,
    errno: Option<i32>,
}

impl Error {
    pub(super) fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self {
            finding: Finding::new(reason, message),
            errno: None,
        }
    }

    /// A failure to look at something. `action` completes "Could not".
    pub(super) fn measuring(action: impl Display, cause: &io::Error) -> Self {
        let (reason, remedy) = match cause.kind() {
            io::ErrorKind::PermissionDenied => (Reason::MissingCapability, RUN_PRIVILEGED),
            io::ErrorKind::NotFound => (
                Reason::MeasurementFailed,
                "Check that the device is attached, and that the host's /dev and /sys are visible.",
            ),
            _ => (Reason::MeasurementFailed, SEE_KERNEL_LOG),
        };
        Self::caused(reason, action, cause, remedy)
    }

    /// A failure to change something. `action` completes "Could not".
    pub(super) fn changing(action: impl Display, cause: &io::Error) -> Self {
        let (reason, remedy) = match cause.kind() {
            io::ErrorKind::ResourceBusy | io::ErrorKind::WouldBlock => (
                Reason::ResizeBusy,
                "Another operation is running on it; try again later.",
            ),
            _ => (Reason::GrowFailed, SEE_KERNEL_LOG),
        };
        Self::caused(reason, action, cause, remedy)
    }

    fn caused(reason: Reason, action: impl Display, cause: &io::Error, remedy: &str) -> Self {
        let errno = cause.raw_os_error();
        let cause = errno.map_or_else(|| cause.to_string(), |raw| Errno::from_raw(raw).to_string());
        Self {
            finding: Finding::new(reason, format!("Could not {action} ({cause}). {remedy}")),
            errno,
        }
    }

    /// The stable code, with the message.
    pub fn finding(&self) -> &Finding {
        &self.finding
    }

    /// The kernel's error number, if a system call failed.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.errno
    }
}

pub(super) const RUN_PRIVILEGED: &str = "Run volgrow as root, or in a privileged container.";
pub(super) const SEE_KERNEL_LOG: &str = "The kernel log (dmesg) may say why.";

/// Names what was being measured.
pub(super) trait Measuring<T> {
    /// Gives "Could not `action` `subject`".
    fn or_fail_to(self, action: &str, subject: impl Display) -> Result<T, Error>;
}

impl<T> Measuring<T> for io::Result<T> {
    fn or_fail_to(self, action: &str, subject: impl Display) -> Result<T, Error> {
        self.map_err(|cause| Error::measuring(format_args!("{action} {subject}"), &cause))
    }
}
