//! What the host and the lab's programs in the guest say to each other, as JSON lines.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Output;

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
}

#[derive(Serialize, Deserialize)]
pub struct Response {
    pub id: u64,
    pub output: Output,
}
