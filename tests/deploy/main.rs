//! What deploy/ installs, and what the agent's token is worth, against a real API server.
#![allow(
    missing_docs,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod admission;
mod distributions;
mod install;
mod values;
