//! Grows mounted volumes online, and reports what the kernel measures.
//!
//! [`stack`] is the engine. It is synchronous, knows nothing of Kubernetes and runs no other
//! program unless [`stack::Options::lvm`] allows it. [`model`] holds the words that it shares with everything else.

#[cfg(all(feature = "node", target_os = "linux"))]
pub mod agent;
// The plugin alone needs only a part of it.
#[cfg_attr(
    not(all(feature = "node", target_os = "linux")),
    allow(dead_code, unused_imports)
)]
mod claim;
#[cfg(all(any(test, fuzzing), feature = "node", target_os = "linux"))]
pub mod fuzz;
#[cfg_attr(not(all(feature = "node", target_os = "linux")), allow(dead_code))]
mod kubernetes;
pub mod model;
pub mod plugin;
mod rbac;
#[cfg(all(feature = "node", target_os = "linux"))]
pub mod stack;
#[cfg(all(feature = "node", target_os = "linux"))]
mod sync;
#[cfg(all(feature = "node", target_os = "linux"))]
mod sys;
