//! What a reconciler can ask of the API server, and what can come of it.

use std::sync::Arc;

use super::usage_budget::Charge;
use crate::agent::decide::{Action, Raise, Siblings};
use crate::claim::pod::Consumer;
use crate::claim::{BoundVolume, Claim, Expansion, ReportAnnotations};
use crate::model::{Bytes, Finding};

/// One request about one claim.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// A write to it is on condition that it still has this version.
    pub claim: Claim,
    pub call: Call,
}

impl Request {
    pub(super) fn new(claim: &Claim, call: Call) -> Self {
        Self {
            claim: claim.clone(),
            call,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Call {
    WriteReport(ReportWrite),
    WriteUsage(UsageWrite),
    RemoveReport,
    Raise(Raise),
    /// Asks whether a request of this size would be allowed.
    DryRun(Bytes),
    /// Asks whether a policy would keep a raised size.
    ProvePolicy,
    ListSiblings(Siblings),
    /// Gives up the ownership of the request.
    ReleaseField,
    /// Reads the claim and its PV past the watches, before an action for this expansion.
    Reread(Action, Expansion),
    Nudge(Consumer, Bytes),
    RaiseCapacity(Box<BoundVolume>, Bytes),
    Event(Severity, Finding),
}

impl Call {
    pub(crate) fn writes_claim(&self) -> bool {
        matches!(
            self,
            Self::Raise(_)
                | Self::WriteReport(_)
                | Self::WriteUsage(_)
                | Self::RemoveReport
                | Self::ReleaseField
        )
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ReportWrite {
    /// What was found, with no date. The same findings are the same write.
    pub findings: Arc<ReportAnnotations>,
    /// The findings, with the history of the report that they replace.
    pub report: Arc<ReportAnnotations>,
    /// `volgrow.io/auto-last-request`, if it has to be put back.
    pub lost_record: Option<String>,
}

/// The stored report, with nothing new but its usage.
#[derive(Clone, Debug)]
pub(crate) struct UsageWrite {
    pub report: Arc<ReportAnnotations>,
    pub charge: Charge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum Severity {
    Normal,
    Warning,
}

#[derive(Clone, Debug)]
pub(crate) enum Response {
    /// With the object's resource version, which is the old one if a webhook dropped the change.
    Written(String),
    Read(Box<(Claim, BoundVolume)>),
    /// The size of the smallest older sibling.
    Smallest(Option<Bytes>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RequestError {
    /// The object has changed or gone, or the write lost a race for its namespace's quota.
    #[error("the object has changed")]
    Outdated,
    /// By RBAC, a policy or a webhook.
    #[error("{0}")]
    Refused(String),
    /// A webhook that fails closed did not answer. Nothing was written.
    #[error("{0}")]
    WebhookDown(String),
    /// The server is there, but overloaded or starting. A write may have been made all the same.
    #[error("{0}")]
    Busy(String),
    /// There was no answer. A write may have been made all the same.
    #[error("{0}")]
    Failed(String),
}
