//! Grows mounted volumes online, and reports what the kernel measures.
//!
//! [`stack`] is the engine. It is synchronous, knows nothing of Kubernetes and runs no other
//! program. [`model`] holds the words that it shares with everything else.

#[cfg(all(feature = "node", target_os = "linux"))]
pub mod agent;
#[cfg(all(feature = "node", target_os = "linux"))]
mod claim;
#[cfg(all(any(test, fuzzing), feature = "node", target_os = "linux"))]
pub mod fuzz;
pub mod model;
#[cfg(all(feature = "node", target_os = "linux"))]
pub mod stack;
#[cfg(all(feature = "node", target_os = "linux"))]
mod sys;
