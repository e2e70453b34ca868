//! What the host and the lab's programs in the guest say to each other, as JSON lines.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Expand, Output};

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub id: u64,
    pub action: Action,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    Run { script: String, timeout: Duration },
    Read { path: String },
    Write { path: String, text: String },
    WaitForSpace { path: String, bytes: u64 },
}

#[derive(Serialize, Deserialize)]
pub struct Response {
    pub id: u64,
    pub output: Output,
}

/// What the test driver knows of a volume. It reads this afresh for every call.
#[derive(Clone, Serialize, Deserialize)]
pub struct CsiScript {
    /// A block device, or a directory to bind.
    pub path: String,
    /// The directory or subvolume that pods get; empty for the whole filesystem.
    pub subtree: String,
    pub expand: Expand,
    pub expand_delay: Duration,
    pub refuse_publish: bool,
}

/// What `lab-proxy` does to the requests that pass through it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ApiFault {
    /// The first read after a real deletion gets HTTP 500.
    ErrorAfterDeletion,
    /// Answers every new request with 429.
    TooManyRequests,
    /// Answers every patch with 409.
    Conflicts,
    /// Ends every watch with 410.
    ExpiredWatches,
    /// Never again reads from or writes to the connections that are open, nor closes them.
    DeadConnections,
}

/// One line of `lab-proxy`'s output.
#[derive(Debug, Serialize, Deserialize)]
pub enum Passed {
    Fault(ApiFault),
    /// A patch that was sent on, whether or not the server accepted it.
    Patch {
        at: jiff::Timestamp,
        path: String,
        body: serde_json::Value,
    },
}

/// Holds the volume's `script` and its `calls`, one method name a line.
pub fn csi_dir(handle: &str) -> String {
    format!("/run/lab-csi/{handle}")
}
