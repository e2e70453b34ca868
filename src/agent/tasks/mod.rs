//! Joins the parts: `supervisor` starts a `task` for each claim, which carries out its reconciler's effects.

mod claim_watches;
pub(crate) mod context;
pub(crate) mod preflight;
pub(crate) mod supervisor;
mod task;
