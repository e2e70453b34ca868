//! Tells the outside how the agent is doing: metrics and health.

pub(crate) mod http;
pub(crate) mod metrics;
pub(crate) mod restart;
