//! Whether to raise a claim's request before its volume fills. Money is at stake, so every doubt
//! means no.

pub(crate) mod admission;
mod outlook;
mod pause;
mod provider;
mod shortage;
mod step;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

pub(crate) use self::outlook::{Obstacle, Outlook};
pub(crate) use self::provider::Provider;
pub(crate) use self::shortage::{ShortageRule, UNTIMED_EXPANSION};
use super::{Raise, RequestDecision, Sample, VolumeSpec};
use crate::claim::real_size::{real_size, step_origin};
use crate::claim::{AutoPolicy, LastRequest, Policy, annotation};
use crate::model::{Assessment, Bytes, Coverage, Finding, Rate, Reason};

/// How a warning begins. It does not depend on the sample, so that the report stays as it is.
pub(super) const SHORTAGE: &str = "The volume is running out of space";

/// What the agent remembers of its earlier decisions on a claim.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Earlier<'a> {
    /// The text of `volgrow.io/auto-last-request`.
    pub record: Option<&'a str>,
    /// How long the agent has known that record, by a clock that cannot jump.
    pub known_for: Duration,
    /// Whether admission has lately allowed no more than the claim has asked for.
    pub is_at_quota: bool,
    /// Whether the controller is taking far longer than usual. Many of its errors leave no other trace.
    pub is_controller_late: bool,
    /// The size of its smallest older sibling, if that was looked up.
    pub sibling: Option<Bytes>,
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
    /// How long an expansion of this claim takes.
    pub expansion: Duration,
    pub now: Timestamp,
}

impl VolumeSpec {
    pub(crate) fn shortage_rule(&self, policy: AutoPolicy, expansion: Duration) -> ShortageRule {
        ShortageRule {
            threshold: policy.threshold,
            expansion,
            may_free_preallocation: self.may_raise(policy),
        }
    }

    fn may_raise(&self, policy: AutoPolicy) -> bool {
        self.settings.policy == Policy::Grow && self.left_alone(policy.operator_owned).is_none()
    }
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
            decision if self.rule(policy).is_short(sample) => decision,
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
        let (bound, _) = self.bound_if_active()?;
        (!self.earlier.is_at_quota).then_some(bound)
    }

    /// What the agent can be counted on to add before the volume is full.
    pub(crate) fn room_in_time(&self) -> Option<Bytes> {
        let (policy, sample, coverage) = (self.policy()?, self.sample?, self.found.coverage?);
        let pause = self
            .expected_pause(policy)
            .map_or(Duration::ZERO, |it| it.left);
        let written_meanwhile = sample.rate.unwrap_or_default().over(pause);
        let is_in_time = pause.is_zero() || written_meanwhile < sample.stats.available;
        let reach = self
            .reach()
            .filter(|_| is_in_time && self.spec.is_at_rest(coverage))?;
        (reach.checked_sub(self.size(coverage))).filter(|&room| room > Bytes::ZERO)
    }

    /// The volume's size, if it is likely to need more within the hour.
    pub(crate) fn size_if_soon_short(&self) -> Option<Bytes> {
        let ((bound, _), coverage) = (self.bound_if_active()?, self.found.coverage?);
        self.sample?.fills_within_the_hour(Bytes::ZERO)?;
        Some(self.size(coverage)).filter(|&size| size < bound && self.spec.is_at_rest(coverage))
    }

    /// It stays the same once it has passed, so that passing causes no write.
    pub(crate) fn next_request(&self) -> Option<Timestamp> {
        let until = self.expected_pause(self.policy()?)?.until;
        Some(until.round(jiff::Unit::Second).unwrap_or(until))
    }

    /// For a volume that is short, and is left alone for its owner's sake. It stays until the volume is
    /// half empty, since each warning that comes or goes is a write.
    pub(crate) fn owner_warning(&self) -> Option<Finding> {
        let (policy, sample) = (self.policy()?, self.sample?);
        let why = self.spec.owners_objection(policy.operator_owned)?;
        let message = format!(
            "{SHORTAGE}, and is not grown automatically: {why}. `kubectl volgrow explain` says what to do."
        );
        let is_shown = || {
            (self.spec.claim.report()).is_ok_and(|it| {
                it.report.target == self.spec.expansion.target
                    && it.notes().any(|it| it.is(Reason::OwnerMustResize))
            })
        };
        (self.rule(policy).is_short(sample) || (sample.is_over_half_full() && is_shown()))
            .then(|| Finding::new(Reason::OwnerMustResize, message))
    }

    /// Whether it may yet have to copy a sibling's data. One that has long done without is no copy.
    pub(crate) fn is_new(&self) -> bool {
        let is_young =
            |created| self.now.duration_since(created) < SignedDuration::from_hours(7 * 24);
        self.record().is_none() && self.spec.claim.created.is_some_and(is_young)
    }

    pub(crate) fn clock_warning(&self) -> Option<Finding> {
        let last = self.policy().and_then(|_| self.record())?;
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

    /// What a request must exceed to bring any space.
    pub(crate) fn size(&self, coverage: Coverage) -> Bytes {
        real_size(
            self.spec.largest_declared(),
            coverage.in_use,
            &self.found.layers,
        )
    }

    fn policy(&self) -> Option<AutoPolicy> {
        let spec = self.spec;
        let applies = !spec.volume.raw_block && spec.restriction.is_none();
        spec.settings.auto.filter(|_| applies)
    }

    fn rule(&self, policy: AutoPolicy) -> ShortageRule {
        self.spec.shortage_rule(policy, self.expansion)
    }

    /// The size at which growth ends, and why.
    fn bound(&self, policy: AutoPolicy, coverage: Coverage) -> (Bytes, Obstacle) {
        let detach = (self.spec.provider.and_then(|it| it.detach_above))
            .filter(|&it| self.size(coverage) <= it);
        let others = [
            (Some(self.spec.room(self.found, coverage)), Obstacle::NoRoom),
            (detach, Obstacle::Detach),
        ];
        others.into_iter().fold(
            (policy.limit, Obstacle::Limit),
            |lowest, other| match other {
                (Some(size), obstacle) if size < lowest.0 => (size, obstacle),
                _ => lowest,
            },
        )
    }

    /// The same, if a shortage would lead to a request.
    fn bound_if_active(&self) -> Option<(Bytes, Obstacle)> {
        let (policy, sample, coverage) = (self.policy()?, self.sample?, self.found.coverage?);
        // While an expansion runs, the last request has not failed to bring space.
        let is_stopped = self.spec.is_at_rest(coverage) && self.needs_a_person(sample).is_some();
        let would_ask = self.spec.may_raise(policy)
            && self.rule(policy).guards(sample.stats)
            && self.spec.can_grow(self.found)
            && !is_stopped;
        would_ask.then(|| self.bound(policy, coverage))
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
        let finding = |cause, why: String| Finding::new(cause, format!("{SHORTAGE}, and {why}."));
        let (size, limit) = (self.size(coverage), policy.limit);
        let (bound, obstacle) = self.bound(policy, coverage);
        if limit <= size {
            let why = format!(
                "has reached its automatic limit of {limit}; raise the limit or free space"
            );
            return RequestDecision::Hold(finding(Reason::AutoLimitReached, why));
        } else if bound <= size {
            let why = match obstacle {
                Obstacle::Detach => format!(
                    "passes {size} only while it is detached; {}",
                    obstacle.remedy()
                ),
                _ => format!("its disk, volume group or filesystem has no room beyond {size}"),
            };
            return RequestDecision::Hold(finding(Reason::AutoNoRoom, why));
        } else if let Some(note) = self.needs_a_person(sample) {
            return RequestDecision::Hold(note);
        } else if let Some(pause) = self.pause(policy, sample) {
            let end = match self.clock_warning() {
                Some(_) => "for the cooldown".into(),
                None => format!("until {:.0}", pause.until),
            };
            let why = match (pause.obstacle, self.spec.provider) {
                (Obstacle::Ration, Some(it)) => {
                    format!("{} allows no further modification {end}", it.name)
                }
                _ => format!("the next automatic request must wait {end}"),
            };
            return RequestDecision::CoolDown(finding(Reason::AutoCoolingDown, why), pause.left);
        }

        let origin = step_origin(self.spec.largest_declared(), size);
        if self.spec.settings.policy != Policy::Grow {
            // A size that follows the rate changes with every sample, and each change would be a write.
            let least = self
                .wanted_size(policy, origin, Sample::default())
                .min(bound);
            let or_more = if policy.threshold.follows_rate {
                " or more"
            } else {
                ""
            };
            let why = format!("volgrow would ask for {least}{or_more}, but its policy is observe");
            return RequestDecision::Hold(finding(Reason::AutoWouldRequest, why));
        }
        let rate = match self.rule(policy) {
            rule if rule.lacks_headroom(sample) => sample.trend.median,
            rule if rule.is_nearly_full(sample.stats) => Rate(0),
            _ => sample.trend.present,
        };
        RequestDecision::Ask(Raise::Automatic(LastRequest {
            claim_uid: self.spec.claim.uid.clone(),
            at: self.now,
            from: self.spec.largest_declared(),
            to: self.wanted_size(policy, origin, sample).min(bound),
            filesystem: sample.stats.total,
            bytes_per_second: (rate > Rate(0)).then_some(rate),
            earlier: self.rationed_requests(),
        }))
    }

    fn record(&self) -> Option<LastRequest> {
        LastRequest::parse(self.earlier.record, &self.spec.claim).ok()?
    }

    /// Why the record of the last request rules out another until a person has looked.
    fn needs_a_person(&self, sample: Sample) -> Option<Finding> {
        let last = match LastRequest::parse(self.earlier.record, &self.spec.claim) {
            Ok(last) => last.filter(|last| sample.stats.total <= last.filesystem)?,
            Err(malformed) => return Some(malformed),
        };
        let message = format!(
            "The last automatic request, for {}, brought no space; find out why, then remove {} to allow another.",
            last.to,
            annotation::AUTO_LAST_REQUEST
        );
        Some(Finding::new(Reason::AutoGainedNothing, message))
    }
}
