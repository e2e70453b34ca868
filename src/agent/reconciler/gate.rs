//! The gate through which every request to the API server passes, one at a time.

use std::sync::Arc;
use std::time::Duration;

use super::backoff::{Backoff, Schedule};
use super::quiet::QuietPeriods;
use super::request::{Call, Request, RequestError, Response};
use super::time::{Time, Timer};
use crate::claim::{Action, Cause, Claim, Published};
use crate::model::Bytes;

const HALF_AN_HOUR: Duration = Duration::from_mins(30);
/// For a watch to show a version of the claim that is known to exist.
const WATCH_LAG: Schedule = Schedule::new(Duration::from_secs(5), HALF_AN_HOUR);
/// After a conflict or an outage, which pass by themselves.
const RETRY: Schedule = Schedule::new(Duration::from_millis(250), Duration::from_mins(2));
/// Before the same write is made again: it was refused, or something has undone it.
const REPEAT: Schedule = Schedule::new(Duration::from_secs(1), HALF_AN_HOUR);
/// Usage is worth few retries.
const USAGE: Schedule = Schedule::new(Duration::from_secs(5), HALF_AN_HOUR);
/// Once retries are this far apart, a webhook's outage is worth reporting.
const LASTING_OUTAGE: Duration = Duration::from_secs(4);
/// A quota changes when a person changes it.
const QUOTA: Schedule = Schedule::new(Duration::from_mins(5), HALF_AN_HOUR);
/// Each write wakes the operator that removes it, so that contest cannot be won.
const CONTESTED: Schedule = Schedule::new(Duration::from_mins(10), Duration::from_hours(24));

/// A write, reduced to what makes it the same one again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Write {
    /// `None` removes the report.
    Report(Option<Arc<Published>>),
    Usage {
        is_urgent: bool,
    },
    StorageRequest(Bytes),
    /// Apart from automatic growth's, so that neither one's refusal resets the other's pause.
    DeclaredSize(Bytes),
    Action(Action, Bytes),
    Event,
}

impl Write {
    fn of(call: &Call) -> Self {
        match call {
            Call::WriteReport(write) => Self::Report(Some(Arc::clone(&write.findings))),
            Call::WriteUsage(write) => Self::Usage {
                is_urgent: write.is_urgent,
            },
            Call::RemoveReport => Self::Report(None),
            Call::RaiseRequest(request) => Self::StorageRequest(request.to),
            Call::RequestDeclaredSize(declared) => Self::DeclaredSize(declared.size),
            Call::Reread(action, expansion) => Self::Action(*action, expansion.target),
            Call::Nudge(_, target) => Self::Action(Action::Nudge, *target),
            Call::RaiseCapacity(_, target) => Self::Action(Action::RaiseCapacity, *target),
            Call::Event(..) => Self::Event,
        }
    }

    fn schedule(&self, outcome: Result<(), &RequestError>) -> Schedule {
        use RequestError::{Busy, Expired, Failed, Outdated, Refused, WebhookDown};
        let is_contested = |report: &Published| {
            let mut warnings = report.report.warnings.iter();
            warnings.any(|warning| warning.is(Cause::AnnotationsRemoved))
        };
        match (self, outcome) {
            (Self::Report(Some(report)), Ok(())) if is_contested(report) => CONTESTED,
            (Self::Report(_), _) => REPEAT,
            (Self::Usage { .. }, Err(_)) => USAGE,
            (_, Err(Outdated | Expired | Busy(_) | Failed(_) | WebhookDown(_))) => RETRY,
            (Self::Event | Self::Usage { .. }, _) => Schedule::AT_ONCE,
            // A second nudge would not shorten kubelet's backoff.
            (Self::Action(Action::Nudge, _), Ok(()) | Err(Refused(_))) => Schedule::ONCE,
            (Self::StorageRequest(_) | Self::DeclaredSize(_), Err(Refused(_))) => QUOTA,
            (Self::StorageRequest(_) | Self::DeclaredSize(_) | Self::Action(..), _) => REPEAT,
        }
    }
}

/// The last attempt at one kind of write.
#[derive(Debug, Default)]
struct LastWrite {
    backoff: Backoff<Write>,
    refusal: Option<(Write, RequestError)>,
}

/// All that the gate knows about one claim.
#[derive(Debug, Default)]
struct History {
    /// A version of the claim that has a successor. A write to it would only fail.
    superseded: Backoff<String>,
    report: LastWrite,
    usage: LastWrite,
    storage_request: LastWrite,
    declared_size: LastWrite,
    action: LastWrite,
    event: LastWrite,
}

#[derive(Debug, Default)]
pub(super) struct Gate {
    in_flight: Option<Request>,
    history: History,
}

impl Gate {
    pub(super) fn in_flight(&self) -> Option<&Call> {
        self.in_flight.as_ref().map(|request| &request.call)
    }

    /// Lets the first of these requests through that may be sent now.
    pub(super) fn admit(
        &mut self,
        wanted: impl IntoIterator<Item = Request>,
        quiet: &QuietPeriods,
        now: Time,
        timer: &mut Timer,
    ) -> Option<Request> {
        if self.in_flight.is_some() {
            return None;
        }
        for mut request in wanted {
            let retry_at = self.retry_at(&Write::of(&request.call));
            if retry_at.is_some_and(|at| timer.waits_for(at, now)) {
                continue;
            }
            if request.call.writes_claim() {
                let period = quiet.no_writes(now);
                if let Some(period) = period.as_ref().filter(|period| period.contains(&now)) {
                    timer.set(period.end);
                    continue;
                }
                if self.awaits_watch(&request.claim, now, timer) {
                    // At first, send nothing else either: a nudge would start a quiet period, and so
                    // delay the report by minutes.
                    let version = &request.claim.resource_version;
                    match self.history.superseded.is_first_pause(version) {
                        true => return None,
                        false => continue,
                    }
                }
                request.expires = period.map(|period| period.start);
            }
            self.in_flight = Some(request.clone());
            return Some(request);
        }
        None
    }

    /// Returns the request that the outcome belongs to.
    pub(super) fn take_in_flight(&mut self) -> Option<Request> {
        self.in_flight.take()
    }

    pub(super) fn record(
        &mut self,
        Request { claim, call, .. }: &Request,
        outcome: Result<&Response, &RequestError>,
        now: Time,
    ) {
        let write = Write::of(call);
        // Such a conflict can be over the namespace's quota, and then no new version comes.
        let may_be_quota = call.raises_request() && matches!(outcome, Err(RequestError::Outdated));
        if call.writes_claim() && !may_be_quota {
            let has_successor = match outcome {
                Ok(Response::Written(version)) => *version != claim.resource_version,
                other => matches!(other, Err(RequestError::Outdated)),
            };
            if has_successor {
                let version = claim.resource_version.clone();
                self.history.superseded.record(version, WATCH_LAG, now);
            }
            if let Err(RequestError::Outdated | RequestError::Expired) = outcome {
                return;
            }
        }
        let last = match write {
            Write::Report(_) => &mut self.history.report,
            Write::Usage { .. } => &mut self.history.usage,
            Write::StorageRequest(_) => &mut self.history.storage_request,
            Write::DeclaredSize(_) => &mut self.history.declared_size,
            Write::Action(..) => &mut self.history.action,
            Write::Event => &mut self.history.event,
        };
        let schedule = write.schedule(outcome.map(drop));
        last.backoff.record(write.clone(), schedule, now);
        let has_lasted = last.backoff.retry_at(&write) >= Some(now.plus(LASTING_OUTAGE));
        match outcome {
            Ok(_) => last.refusal = None,
            Err(why @ RequestError::Refused(_)) => last.refusal = Some((write, why.clone())),
            Err(why @ RequestError::WebhookDown(_)) if has_lasted => {
                last.refusal = Some((write, why.clone()))
            }
            Err(_) => {}
        }
    }

    /// Whether the claim has a later version, which its watch should bring soon.
    pub(super) fn awaits_watch(&self, claim: &Claim, now: Time, timer: &mut Timer) -> bool {
        let retry_at = self.history.superseded.retry_at(&claim.resource_version);
        retry_at.is_some_and(|at| timer.waits_for(at, now))
    }

    /// `None` if this write has not been tried.
    pub(super) fn retry_at(&self, write: &Write) -> Option<Time> {
        self.last(write).backoff.retry_at(write)
    }

    /// Why the API server turned this write down, if it did.
    pub(super) fn refusal(&self, write: &Write) -> Option<&RequestError> {
        let (refused, why) = self.last(write).refusal.as_ref()?;
        (refused == write).then_some(why)
    }

    /// Whether the last request for more space was denied of late, whatever its size.
    pub(super) fn was_request_refused(&self, now: Time) -> bool {
        let Some((write, RequestError::Refused(_))) = &self.history.storage_request.refusal else {
            return false;
        };
        self.retry_at(write)
            .is_none_or(|at| now < at.plus(HALF_AN_HOUR))
    }

    /// A refusal says nothing about the next shortage once the claim has been given more.
    pub(super) fn forget_refused_request(&mut self, request: Bytes) {
        let refusal = &mut self.history.storage_request.refusal;
        refusal
            .take_if(|(refused, _)| matches!(refused, Write::StorageRequest(to) if *to <= request));
    }

    fn last(&self, write: &Write) -> &LastWrite {
        match write {
            Write::Report(_) => &self.history.report,
            Write::Usage { .. } => &self.history.usage,
            Write::StorageRequest(_) => &self.history.storage_request,
            Write::DeclaredSize(_) => &self.history.declared_size,
            Write::Action(..) => &self.history.action,
            Write::Event => &self.history.event,
        }
    }

    /// An expansion that is tried again gets a nudge of its own.
    pub(super) fn forget_actions(&mut self) {
        self.history.action = LastWrite::default();
    }

    pub(super) fn forget_claim(&mut self) {
        self.history = History::default();
    }
}
