//! Models of the API server's objects, kubelet and external-resizer, as they take part in an expansion.
//!
//! They have no clock and make no choices. The agent's simulator supplies both; `conformance` tries
//! every choice, to check the models against what a real cluster did.

mod audit;
mod conformance;
mod kubelet;
mod objects;
mod resizer;

pub(crate) use audit::{RESIZER, assert_models_conform, objects};
pub use kubelet::{Kubelet, NodeOutcome};
pub use objects::{Actor, Change, Objects, Patch, Status, Step};
pub use resizer::{ControllerOutcome, Resizer};
