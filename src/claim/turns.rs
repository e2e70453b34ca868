//! When to keep still. Kubelet and the resizer patch a claim on condition that it has not changed,
//! so a write in the middle of their turn makes them fail and warn.

use std::time::{Duration, Instant};

use super::{Claim, Expansion, NodeStep, Phase};
use crate::model::Bytes;

/// As long as kubelet waits for a driver.
const KUBELET_TURN: Duration = Duration::from_secs(120);
/// A controller that has not taken up a request by then is not about to.
const CONTROLLER_REACTION: Duration = Duration::from_secs(30);
/// Growing beside a driver that is doing the same would fail one of the two with EBUSY.
const DRIVER_HEAD_START: Duration = Duration::from_secs(5);

/// What the agent remembers of the expansion under way. Losing it costs one nudge too many.
#[derive(Debug, Default)]
pub(crate) struct Turns {
    /// The target of the pending expansion, to which the fields below belong.
    pending: Option<Bytes>,
    nudged: bool,
    kubelet: Option<KubeletTurn>,
    /// A request that awaits its controller, and since when.
    requested: Option<(Bytes, Instant)>,
}

#[derive(Debug)]
struct KubeletTurn {
    began: Instant,
    /// Error conditions linger, so only a different one ends the turn.
    earlier_error: Option<String>,
    over: bool,
    growable_since: Option<Instant>,
}

impl KubeletTurn {
    fn begin(now: Instant, earlier_error: Option<String>) -> Self {
        Self {
            began: now,
            earlier_error,
            over: false,
            growable_since: None,
        }
    }

    fn left(&self, now: Instant) -> Option<Duration> {
        remaining(KUBELET_TURN, self.began, now).filter(|_| !self.over)
    }
}

impl Turns {
    /// Takes in the claim as it is now.
    pub(crate) fn observe(&mut self, claim: &Claim, expansion: Expansion, now: Instant) {
        let pending = expansion.is_pending().then_some(expansion.target);
        if pending != self.pending {
            *self = Self {
                pending,
                ..Self::default()
            };
        }
        if expansion.phase != Phase::Requested {
            self.requested = None;
        } else if self
            .requested
            .is_none_or(|(request, _)| request != claim.request)
        {
            self.requested = Some((claim.request, now));
        }
        if expansion.phase == Phase::Pending(NodeStep::InProgress) && self.kubelet.is_none() {
            self.kubelet = Some(KubeletTurn::begin(now, None));
        }
        if let Some(turn) = &mut self.kubelet {
            turn.over |= expansion.phase == Phase::Pending(NodeStep::Infeasible)
                || (claim.node_error.is_some() && claim.node_error != turn.earlier_error);
        }
    }

    /// For how much longer the claim must not be written.
    pub(crate) fn quiet_for(&self, now: Instant) -> Option<Duration> {
        let controller = self
            .requested
            .and_then(|(_, since)| remaining(CONTROLLER_REACTION, since, now));
        controller.or_else(|| self.kubelet.as_ref()?.left(now))
    }

    /// For how much longer growth that has become possible is left to the driver.
    pub(crate) fn yield_to_driver(&mut self, now: Instant) -> Option<Duration> {
        let turn = self
            .kubelet
            .as_mut()
            .filter(|turn| turn.left(now).is_some())?;
        remaining(
            DRIVER_HEAD_START,
            *turn.growable_since.get_or_insert(now),
            now,
        )
    }

    /// Once is enough: more does not shorten kubelet's backoff.
    pub(crate) fn may_nudge(&self) -> bool {
        !self.nudged
    }

    pub(crate) fn nudged(&mut self, claim: &Claim, now: Instant) {
        self.nudged = true;
        self.kubelet = Some(KubeletTurn::begin(now, claim.node_error.clone()));
    }

    pub(crate) fn nudge_refused(&mut self) {
        self.nudged = true;
    }
}

fn remaining(length: Duration, since: Instant, now: Instant) -> Option<Duration> {
    length
        .checked_sub(now.saturating_duration_since(since))
        .filter(|left| !left.is_zero())
}

#[cfg(test)]
#[allow(clippy::arithmetic_side_effects)]
mod tests {
    use super::super::fixtures::{claim, csi_volume, pending};
    use super::super::pvc::ResizeStatus;
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn see(turns: &mut Turns, claim: &Claim, capacity: u32, now: Instant) -> Option<Duration> {
        turns.observe(
            claim,
            Expansion::of(claim, &csi_volume(capacity), false),
            now,
        );
        turns.quiet_for(now)
    }

    #[test]
    fn a_nudge_silences_the_agent_until_the_status_completes() {
        let (mut turns, now) = (Turns::default(), Instant::now());
        assert_eq!(see(&mut turns, &pending(2, 1), 2, now), None);
        turns.nudged(&pending(2, 1), now);
        assert_eq!(
            see(&mut turns, &pending(2, 1), 2, now + SECOND),
            Some(119 * SECOND)
        );
        assert!(!turns.may_nudge());
        assert_eq!(see(&mut turns, &claim(2, 2), 2, now + SECOND), None);
    }

    #[test]
    fn a_new_target_gets_a_new_nudge() {
        let (mut turns, now) = (Turns::default(), Instant::now());
        see(&mut turns, &pending(2, 1), 2, now);
        turns.nudged(&pending(2, 1), now);
        assert_eq!(see(&mut turns, &pending(3, 1), 3, now), None);
        assert!(turns.may_nudge());
    }

    #[test]
    fn kubelets_turn_ends_after_two_minutes_or_with_a_new_error() {
        let working = Claim {
            resize_status: Some(ResizeStatus::NodeResizeInProgress),
            ..pending(2, 1)
        };
        let failed = |error: &str| Claim {
            node_error: Some(error.into()),
            ..working.clone()
        };
        let (mut turns, now) = (Turns::default(), Instant::now());
        assert_eq!(see(&mut turns, &working, 2, now), Some(KUBELET_TURN));
        assert_eq!(see(&mut turns, &working, 2, now + KUBELET_TURN), None);

        turns.nudged(&failed("old"), now);
        assert_eq!(see(&mut turns, &failed("old"), 2, now), Some(KUBELET_TURN));
        assert_eq!(see(&mut turns, &failed("new"), 2, now), None);
    }

    #[test]
    fn a_fresh_request_is_left_to_its_controller_for_a_while() {
        let (mut turns, now) = (Turns::default(), Instant::now());
        assert_eq!(
            see(&mut turns, &claim(2, 1), 1, now),
            Some(CONTROLLER_REACTION)
        );
        assert_eq!(
            see(&mut turns, &claim(2, 1), 1, now + CONTROLLER_REACTION),
            None
        );
    }

    #[test]
    fn a_driver_at_work_gets_a_head_start() {
        let (mut turns, now) = (Turns::default(), Instant::now());
        see(&mut turns, &pending(2, 1), 2, now);
        assert_eq!(turns.yield_to_driver(now), None);
        turns.nudged(&pending(2, 1), now);
        assert_eq!(
            turns.yield_to_driver(now + 60 * SECOND),
            Some(DRIVER_HEAD_START)
        );
        assert_eq!(turns.yield_to_driver(now + 65 * SECOND), None);
    }
}
