//! The documented names of the agent and the command, seen from outside. Additions pass; a removal
//! or a changed meaning fails. The wording of messages, and timing, are free to change.

mod cli;
mod metrics;
mod reports;
mod scenarios;
mod settings;
mod stored;
