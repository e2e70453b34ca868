//! What to do about one volume, from what Kubernetes declares and what the kernel measures. Pure.

pub(crate) mod auto;
mod conclusion;
pub(crate) mod declared_size;
mod driver;
#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code))]
pub(crate) mod fixtures;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod location;
mod report;
mod request;
mod siblings;
mod spec;
mod subtree;
#[cfg(test)]
mod tests;
mod usage;

pub(crate) use conclusion::{Action, Attempts, Conclusion};
pub(crate) use report::ReportDetails;
pub(crate) use request::{Raise, RequestDecision};
pub(crate) use siblings::Siblings;
pub(crate) use spec::{Restriction, VolumeSpec};
pub(crate) use usage::{Sample, Trend, UsageChange};
