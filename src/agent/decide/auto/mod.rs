//! Whether to raise a claim's request before its volume fills. Money is at stake, so every doubt
//! means no.

mod rules;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

use super::{Raise, RequestDecision, Sample, VolumeSpec};
use crate::claim::real_size::{real_size, step_origin};
use crate::claim::{AutoPolicy, LastRequest, Policy, annotation};
use crate::model::{Assessment, Bytes, Coverage, Finding, Reason};

/// What the agent remembers of its earlier decisions on a claim.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Earlier<'a> {
    /// The text of `volgrow.io/auto-last-request`.
    pub record: Option<&'a str>,
    /// How long the agent has known that record, by a clock that cannot jump.
    pub known_for: Duration,
    /// Whether the API server turned the last request down.
    pub was_refused: bool,
    /// Whether to warn as in a shortage, because one keeps coming back.
    pub keeps_warning: bool,
}

/// Automatic growth for one claim, at one measurement.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AutoGrowth<'a> {
    pub spec: &'a VolumeSpec,
    pub found: &'a Assessment,
    pub sample: Option<Sample>,
    pub earlier: Earlier<'a>,
    pub now: Timestamp,
}

impl AutoGrowth<'_> {
    pub(crate) fn decide(&self) -> RequestDecision {
        let Some(policy) = self.policy() else {
            return RequestDecision::Idle;
        };
        if let Some(why) = self.spec.left_alone(policy.operator_owned) {
            let message = format!("The claim is not grown automatically: {why}.");
            return RequestDecision::Hold(Finding::new(Reason::AutoLeftAlone, message));
        }
        let (Some(sample), Some(coverage)) = (self.sample, self.found.coverage) else {
            return RequestDecision::Idle;
        };
        match self.in_shortage(policy, sample, coverage) {
            decision if policy.threshold.is_crossed(sample) => decision,
            warning @ (RequestDecision::Hold(_) | RequestDecision::CoolDown(..))
                if self.earlier.keeps_warning =>
            {
                warning
            }
            _ => RequestDecision::Idle,
        }
    }

    /// The most that the agent would ask for. `None` if a shortage would lead to no request.
    pub(crate) fn reach(&self) -> Option<Bytes> {
        let (policy, sample, coverage) = (self.policy()?, self.sample?, self.found.coverage?);
        // While an expansion runs, the last request has not failed to bring space.
        let is_stopped = self.spec.is_at_rest(coverage) && self.last_request(sample).is_err();
        let would_ask = self.spec.settings.policy == Policy::Grow
            && self.spec.left_alone(policy.operator_owned).is_none()
            && policy.threshold.guards(sample.stats)
            && self.spec.can_grow(self.found)
            && !is_stopped
            && !self.earlier.was_refused;
        would_ask.then(|| policy.limit.min(self.spec.room(self.found, coverage)))
    }

    /// What the agent can be counted on to add before the volume is full.
    pub(crate) fn room_in_time(&self) -> Option<Bytes> {
        let (sample, coverage) = (self.sample?, self.found.coverage?);
        let cooldown_left = match self.in_shortage(self.policy()?, sample, coverage) {
            RequestDecision::Ask(Raise::Automatic(_)) => Duration::ZERO,
            RequestDecision::CoolDown(_, left) => left,
            _ => return None,
        };
        let written_meanwhile = sample.rate.unwrap_or_default().over(cooldown_left);
        let is_in_time = cooldown_left.is_zero() || written_meanwhile < sample.stats.available;
        let reach = self.reach().filter(|_| is_in_time)?;
        reach.checked_sub(self.size(coverage))
    }

    pub(crate) fn clock_warning(&self) -> Option<Finding> {
        self.policy()?;
        let last = LastRequest::parse(self.earlier.record, &self.spec.claim).ok()??;
        last.is_dated_ahead(self.now).then(|| {
            let message = format!(
                "The claim's {} is dated {:.0}, which is in this node's future, so a clock is or was \
                 wrong; it delays a request by one cooldown at most. Check the nodes' clocks, and \
                 remove the annotation.",
                annotation::AUTO_LAST_REQUEST,
                last.at
            );
            Finding::new(Reason::AutoClockWrong, message)
        })
    }

    fn policy(&self) -> Option<AutoPolicy> {
        let spec = self.spec;
        let applies = !spec.volume.raw_block && spec.restriction.is_none();
        spec.settings.auto.filter(|_| applies)
    }

    /// The decision, if the volume is short of space.
    fn in_shortage(
        &self,
        policy: AutoPolicy,
        sample: Sample,
        coverage: Coverage,
    ) -> RequestDecision {
        if !self.spec.can_grow(self.found) || !self.spec.is_at_rest(coverage) {
            return RequestDecision::NotAtRest;
        }
        let shortage = policy.threshold.shortage();
        let hold = |cause, why| {
            RequestDecision::Hold(Finding::new(cause, format!("{shortage}, and {why}.")))
        };
        let (size, limit, room) = (
            self.size(coverage),
            policy.limit,
            self.spec.room(self.found, coverage),
        );
        if limit <= size {
            let why = format!(
                "has reached its automatic limit of {limit}; raise the limit or free space"
            );
            return hold(Reason::AutoLimitReached, why);
        }
        if room <= size {
            let why = format!("its disk, volume group or filesystem has no room beyond {size}");
            return hold(Reason::AutoNoRoom, why);
        }
        let last = match self.last_request(sample) {
            Ok(last) => last,
            Err(note) => return RequestDecision::Hold(note),
        };
        if let Some(wait) = last.and_then(|last| self.cooldown(&last, policy)) {
            return wait;
        }

        let origin = step_origin(self.spec.largest_declared(), size);
        let fixed = policy.step_from(origin);
        let forecast = policy.forecast_step(origin, sample);
        let step = match forecast {
            // A quota that refused the forecast's size may admit the fixed step.
            Some((step, _)) if self.earlier.was_refused => step.min(fixed),
            Some((step, _)) => step,
            None => fixed,
        };
        let to = origin.saturating_add(step).min(limit).min(room);
        if self.spec.settings.policy != Policy::Grow {
            // A forecast's size changes with every sample, and each change would be a write.
            let least = origin.saturating_add(fixed).min(to);
            let or_more = policy.threshold.headroom.map_or("", |_| " or more");
            let why = format!("volgrow would ask for {least}{or_more}, but its policy is observe");
            return hold(Reason::AutoWouldRequest, why);
        }
        RequestDecision::Ask(Raise::Automatic(LastRequest {
            claim_uid: self.spec.claim.uid.clone(),
            at: self.now,
            from: self.spec.largest_declared(),
            to,
            filesystem: sample.stats.total,
            bytes_per_second: forecast.map(|(_, rate)| rate),
        }))
    }

    /// What a request must exceed to bring any space.
    fn size(&self, coverage: Coverage) -> Bytes {
        real_size(
            self.spec.largest_declared(),
            coverage.in_use,
            &self.found.layers,
        )
    }

    /// An error if it rules out another until a person has looked.
    fn last_request(&self, sample: Sample) -> Result<Option<LastRequest>, Finding> {
        match LastRequest::parse(self.earlier.record, &self.spec.claim)? {
            Some(last) if sample.stats.total <= last.filesystem => {
                let message = format!(
                    "The last automatic request, for {}, brought no space; find out why, then remove {} to allow another.",
                    last.to,
                    annotation::AUTO_LAST_REQUEST
                );
                Err(Finding::new(Reason::AutoGainedNothing, message))
            }
            last => Ok(last),
        }
    }

    fn cooldown(&self, last: &LastRequest, policy: AutoPolicy) -> Option<RequestDecision> {
        let until = (last.at.checked_add(policy.cooldown)).unwrap_or(Timestamp::MAX);
        let by_date = Duration::try_from(self.now.duration_until(until)).ok()?;
        let left = by_date.min(policy.cooldown.saturating_sub(self.earlier.known_for));
        let end = match last.is_dated_ahead(self.now) {
            true => "for the cooldown".into(),
            false => format!("until {until:.0}"),
        };
        let shortage = policy.threshold.shortage();
        let message = format!("{shortage}, and the next automatic request must wait {end}.");
        (!left.is_zero()).then(|| {
            RequestDecision::CoolDown(Finding::new(Reason::AutoCoolingDown, message), left)
        })
    }
}
