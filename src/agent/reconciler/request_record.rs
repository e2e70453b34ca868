//! Remembers `volgrow.io/auto-last-request`, so that an operator that strips a claim's annotations
//! cannot cause a second request for one shortage.

use std::time::Duration;

use crate::agent::time::Time;
use crate::claim::{Claim, LastRequest, annotation};

#[derive(Debug, Default)]
pub(super) struct RequestRecord {
    on_claim: Option<String>,
    remembered: Option<String>,
    /// Since when it has been this one. Its own date may come from a wrong clock.
    since: Time,
}

impl RequestRecord {
    pub(super) fn observe(&mut self, claim: &Claim, now: Time) {
        let on_claim = claim.annotations.get(annotation::AUTO_LAST_REQUEST);
        if on_claim == self.on_claim.as_ref() {
            return;
        }
        self.on_claim = on_claim.cloned();
        // An admin who allows another request removes this key alone.
        if on_claim.is_some() || claim.annotations.contains_key(annotation::REPORT) {
            self.remember(on_claim.cloned(), now);
        }
    }

    pub(super) fn requested(&mut self, request: &LastRequest, now: Time) {
        self.remember(Some(request.to_json()), now);
    }

    fn remember(&mut self, record: Option<String>, now: Time) {
        if self.remembered != record {
            (self.remembered, self.since) = (record, now);
        }
    }

    pub(super) fn known_for(&self, now: Time) -> Duration {
        now.since(self.since)
    }

    pub(super) fn text(&self) -> Option<&str> {
        self.remembered.as_deref()
    }

    /// Whether the claim, as last seen, has an older record or none.
    pub(super) fn is_ahead_of_claim(&self) -> bool {
        self.remembered.is_some() && self.remembered != self.on_claim
    }

    /// The record, if the claim lacks it.
    pub(super) fn lost(&self) -> Option<String> {
        self.remembered.clone().filter(|_| self.on_claim.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_request_is_ahead_of_the_claim_until_the_watch_shows_it() {
        let (mut record, now) = (RequestRecord::default(), Time::default());
        let mut claim = crate::claim::fixtures::claim(1, 1);
        for request in ["first", "second"] {
            record.remember(Some(request.into()), now);
            record.observe(&claim, now);
            assert!(record.is_ahead_of_claim(), "{request}");
            (claim.annotations).insert(annotation::AUTO_LAST_REQUEST.into(), request.into());
            record.observe(&claim, now);
            assert!(!record.is_ahead_of_claim(), "{request}");
        }
    }
}
