//! What the agent finds out, before it raises a claim, about what declares it and about its siblings.

use std::time::Duration;

use super::request::{Call, RequestError, Response};
use super::state::Pass;
use crate::agent::decide::{Siblings, VolumeSpec};
use crate::agent::time::Time;
use crate::claim::owner::Hazard;
use crate::claim::{Claim, Policy};
use crate::model::Bytes;

/// A raise rests on a proof that is no older than this.
const FRESH: Duration = Duration::from_mins(1);
/// The report rests on one that is no older than this.
const CURRENT: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub(super) struct Owners {
    /// Whether a policy would keep a raised size, and when a dry run showed that.
    policy: Option<(bool, Time)>,
    /// The size of the smallest older sibling, once that has been looked up.
    sibling: Option<Option<Bytes>>,
}

impl Owners {
    pub(super) fn lacks_policy(&self) -> bool {
        matches!(self.policy, Some((false, _)))
    }

    pub(super) fn sibling(&self) -> Option<Bytes> {
        self.sibling.flatten()
    }

    /// The dry run that keeps the report true, long before a raise is due. The gate spaces out refused ones.
    pub(super) fn routine_call(&self, spec: &VolumeSpec, pass: &mut Pass<'_>) -> Option<Call> {
        let settings = &spec.settings;
        let may_raise = settings.policy == Policy::Grow
            && (settings.auto.is_some() || settings.stateful_set_limit.is_some());
        let is_current = |(is_kept, at): (bool, Time)| is_kept && pass.waits_for(at.plus(CURRENT));
        (may_raise && needs_policy(spec) && !self.policy.is_some_and(is_current))
            .then_some(Call::ProvePolicy)
    }

    /// What has to come before a raise. `siblings` is given for a first automatic one.
    pub(super) fn call_before_raise(
        &self,
        spec: &VolumeSpec,
        siblings: Option<Siblings>,
        now: Time,
    ) -> Option<Call> {
        let is_proved = self
            .policy
            .is_some_and(|(is_kept, at)| is_kept && now.since(at) < FRESH);
        if needs_policy(spec) && !is_proved {
            return Some(Call::ProvePolicy);
        }
        siblings
            .filter(|_| self.sibling.is_none())
            .map(Call::ListSiblings)
    }

    pub(super) fn answered(
        &mut self,
        call: &Call,
        outcome: &Result<Response, RequestError>,
        now: Time,
    ) {
        match (call, outcome) {
            (Call::ProvePolicy, Ok(_)) => self.policy = Some((true, now)),
            (Call::ProvePolicy, Err(RequestError::Refused(why))) => {
                self.policy = Claim::is_refusal_to_lower(why).then_some((false, now));
            }
            (Call::ListSiblings(_), &Ok(Response::Smallest(size))) => self.sibling = Some(size),
            // The usual step cannot wait for a list that fails.
            (Call::ListSiblings(_), _) => self.sibling = Some(None),
            _ => {}
        }
    }
}

fn needs_policy(spec: &VolumeSpec) -> bool {
    spec.claim.hazard(spec.settings.allows_drift) == Some(Hazard::WhenRefused)
}
