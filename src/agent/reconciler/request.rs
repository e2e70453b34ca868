//! What a reconciler can ask of the API server, and what can come of it.

use std::sync::Arc;

use super::time::Time;
use super::usage_budget::Allowance;
use crate::claim::pod::Consumer;
use crate::claim::{
    Action, BoundVolume, Claim, DeclaredSize, Expansion, LastRequest, Note, Published,
};
use crate::model::Bytes;

/// One request about one claim.
#[derive(Clone, Debug)]
pub(in crate::agent) struct Request {
    /// A write to it is on condition that it still has this version.
    pub claim: Claim,
    pub call: Call,
    /// If the rate limit holds it back beyond this, it must not be sent.
    pub expires: Option<Time>,
}

impl Request {
    pub(super) fn new(claim: &Claim, call: Call) -> Self {
        Self {
            claim: claim.clone(),
            call,
            expires: None,
        }
    }
}

#[derive(Clone, Debug)]
pub(in crate::agent) enum Call {
    WriteReport(ReportWrite),
    WriteUsage(UsageWrite),
    RemoveReport,
    /// One patch holds the request and its record, so no restart or other node repeats it.
    RaiseRequest(LastRequest),
    RequestDeclaredSize(DeclaredSize),
    /// Reads the claim and its PV past the watches, before an action for this expansion.
    Reread(Action, Expansion),
    Nudge(Consumer, Bytes),
    RaiseCapacity(Box<BoundVolume>, Bytes),
    Event(Severity, Note),
}

impl Call {
    pub(in crate::agent) fn writes_claim(&self) -> bool {
        self.raises_request()
            || matches!(
                self,
                Self::WriteReport(_) | Self::WriteUsage(_) | Self::RemoveReport
            )
    }

    pub(in crate::agent) fn raises_request(&self) -> bool {
        matches!(self, Self::RaiseRequest(_) | Self::RequestDeclaredSize(_))
    }
}

#[derive(Clone, Debug)]
pub(in crate::agent) struct ReportWrite {
    /// What was found, with no date. The same findings are the same write.
    pub findings: Arc<Published>,
    /// The findings, with the history of the report that they replace.
    pub report: Arc<Published>,
    /// `volgrow.io/auto-last-request`, if it has to be put back.
    pub lost_record: Option<String>,
}

/// The stored report, with nothing new but its usage.
#[derive(Clone, Debug)]
pub(in crate::agent) struct UsageWrite {
    pub report: Arc<Published>,
    pub allowance: Allowance,
    pub is_urgent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(in crate::agent) enum Severity {
    Normal,
    Warning,
}

#[derive(Clone, Debug)]
pub(in crate::agent) enum Response {
    /// With the object's resource version, which is the old one if a webhook dropped the change.
    Written(String),
    Read(Box<(Claim, BoundVolume)>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(in crate::agent) enum RequestError {
    /// The object has changed or gone, or the write lost a race for its namespace's quota.
    #[error("the object has changed")]
    Outdated,
    #[error("it waited too long to be sent")]
    Expired,
    /// By RBAC, a policy or a webhook.
    #[error("{0}")]
    Refused(String),
    /// A webhook that fails closed did not answer. Nothing was written.
    #[error("{0}")]
    WebhookDown(String),
    /// The node has written usage too often of late, so this was not sent.
    #[error("the node's budget for usage is spent")]
    OverBudget,
    /// The server is there, but overloaded or starting. A write may have been made all the same.
    #[error("{0}")]
    Busy(String),
    /// There was no answer. A write may have been made all the same.
    #[error("{0}")]
    Failed(String),
}
