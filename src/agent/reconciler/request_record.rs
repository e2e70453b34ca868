//! Remembers `volgrow.io/auto-last-request`, so that an operator that strips a claim's annotations
//! cannot cause a second request for one shortage.

use crate::claim::{Claim, LastRequest, annotation};

#[derive(Debug, Default)]
pub(super) struct RequestRecord {
    on_claim: Option<String>,
    remembered: Option<String>,
}

impl RequestRecord {
    pub(super) fn observe(&mut self, claim: &Claim) {
        let on_claim = claim.annotations.get(annotation::AUTO_LAST_REQUEST);
        if on_claim == self.on_claim.as_ref() {
            return;
        }
        self.on_claim = on_claim.cloned();
        // An admin who allows another request removes this key alone.
        if on_claim.is_some() || claim.annotations.contains_key(annotation::REPORT) {
            self.remembered = on_claim.cloned();
        }
    }

    pub(super) fn requested(&mut self, request: &LastRequest) {
        self.remembered = Some(request.to_json());
    }

    pub(super) fn text(&self) -> Option<&str> {
        self.remembered.as_deref()
    }

    /// The record, if the claim lacks it.
    pub(super) fn lost(&self) -> Option<String> {
        self.remembered.clone().filter(|_| self.on_claim.is_none())
    }
}
