//! Whether a volume will fill in spite of automatic growth, and what would prevent that.

use std::time::Duration;

use super::{AutoGrowth, ShortageRule};
use crate::agent::decide::Sample;
use crate::model::setting::spelled;
use crate::model::{Bytes, Finding, Reason};

/// How far ahead the rate of the last seconds is trusted.
const BY_PRESENT_RATE: Duration = Duration::from_mins(5);

/// What keeps a volume from growing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Limit,
    NoRoom,
    Detach,
    Admission,
    Cooldown,
    Ration,
    Controller,
}

impl Obstacle {
    fn cause(self) -> &'static str {
        match self {
            Self::Limit => "automatic growth ends at its limit",
            Self::NoRoom => "its disk, volume group or filesystem has no more room",
            Self::Detach => "its provider grows it further only while it is detached",
            Self::Admission => "the API server refuses a larger request",
            Self::Cooldown => "its cooldown allows no request in time",
            Self::Ration => "its provider allows no modification in time",
            Self::Controller => "the storage system has not grown it",
        }
    }

    /// The one thing to change.
    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::Limit => "raise volgrow.io/auto-limit",
            Self::NoRoom => "add room beneath it, or free space",
            Self::Detach => "stop its pod and resize it",
            Self::Admission => "raise the quota or limit that refuses it",
            Self::Cooldown => "shorten volgrow.io/auto-cooldown",
            Self::Ration => "slow its writer, or free space",
            Self::Controller => "fix the cause that kubectl volgrow explain shows",
        }
    }

    /// For the report, which must not change with each sample.
    pub(crate) fn warning(self) -> Finding {
        self.finding("The volume will soon be full", "")
    }

    pub(crate) fn event(self, left: Duration, detail: &str) -> Finding {
        let seconds = left.as_secs();
        let left = if seconds < 120 {
            Duration::from_secs(seconds)
        } else {
            Duration::from_mins(seconds / 60)
        };
        self.finding(
            &format!("The volume will be full in about {}", spelled(left)),
            detail,
        )
    }

    fn finding(self, start: &str, detail: &str) -> Finding {
        let message = format!(
            "{start}, because {}; {}. {detail}",
            self.cause(),
            self.remedy()
        );
        Finding::new(Reason::AutoRunningOut, message.trim_end())
    }
}

/// The volume gets this much more, and then nothing for this long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stop {
    after: Bytes,
    length: Duration,
    obstacle: Obstacle,
}

/// What lies ahead of a volume, nearest first. It holds for later samples too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outlook {
    rule: ShortageRule,
    stops: [Option<Stop>; 2],
}

impl Outlook {
    /// The obstacle at which the volume will soon be full, and the time left.
    pub(crate) fn runs_out(&self, sample: Sample) -> Option<(Obstacle, Duration)> {
        self.stops.iter().flatten().find_map(|stop| {
            let present = (sample.lasts_at_present(stop.after))
                .filter(|&left| left < BY_PRESENT_RATE && self.rule.is_short(sample));
            let left = present.or(sample.fills_within_the_hour(stop.after))?;
            (left < stop.length).then_some((stop.obstacle, left))
        })
    }
}

impl AutoGrowth<'_> {
    /// `None` where automatic growth promises nothing.
    pub(crate) fn outlook(&self) -> Option<Outlook> {
        let (policy, coverage) = (self.policy()?, self.found.coverage?);
        let (bound, at_bound) = self.bound_if_active()?;
        let (claim, size) = (&self.spec.claim, self.size(coverage));
        let under_way = match self.spec.is_at_rest(coverage) {
            true => Bytes::ZERO,
            false => size.saturating_sub(coverage.in_use),
        };
        let for_good = |after, obstacle| Stop {
            after,
            length: Duration::MAX,
            obstacle,
        };
        let end = if claim.has_controller_failed() || self.earlier.is_controller_late {
            for_good(Bytes::ZERO, Obstacle::Controller)
        } else if self.earlier.is_at_quota && size < bound {
            for_good(under_way, Obstacle::Admission)
        } else {
            for_good(
                under_way.saturating_add(bound.saturating_sub(size)),
                at_bound,
            )
        };
        let pause = self
            .expected_pause(policy)
            .filter(|it| end.after > under_way && !it.left.is_zero());
        let pause = pause.map(|it| Stop {
            after: under_way,
            length: it.left.saturating_add(self.expansion),
            obstacle: it.obstacle,
        });
        Some(Outlook {
            rule: self.rule(policy),
            stops: [pause, Some(end)],
        })
    }
}
