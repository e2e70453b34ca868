//! What Kubernetes objects mean, and what to do about them. Pure and portable.

pub(crate) mod annotation;
pub(crate) mod auto;
mod auto_policy;
mod cause;
mod decision;
pub(crate) mod declared_size;
mod expansion;
#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code))]
pub(crate) mod fixtures;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod lvm_policy;
mod note;
mod owner;
pub(crate) mod pod;
mod pv;
mod pvc;
pub(crate) mod real_size;
mod report;
mod request_checks;
pub(crate) mod setting_keys;
mod setting_reader;
mod settings;
mod stateful_set;
mod subtree;
pub(crate) mod usage;

pub(crate) use auto::LastRequest;
pub(crate) use auto_policy::Threshold;
pub(crate) use cause::Cause;
pub(crate) use decision::{Action, Conclusion, PASSED_BY_DRIVERS, Restriction, Situation};
pub(crate) use declared_size::DeclaredSize;
pub(crate) use expansion::{Expansion, NodeStep, Phase};
pub(crate) use lvm_policy::GROUP_TAG;
pub(crate) use note::Note;
pub(crate) use pv::{BoundVolume, Pv, Source};
pub(crate) use pvc::{Claim, Malformed, Pvc, ResizeStatus, required_storage};
pub(crate) use report::{AutoSummary, LastGrowth, Published, Report, State, Unreadable};
pub(crate) use settings::{Defaults, Policy, Settings};
pub(crate) use stateful_set::{StatefulSet, StatefulSetObject, Template};
pub(crate) use usage::{Sample, Trend, UsageChange, UsageReport};

pub(crate) use crate::kubernetes::Annotations;
