//! A watch shows a write only some time after it. Until then, another conditional write would fail.

use std::time::Duration;

use super::pace::Pace;
use crate::claim::Claim;

pub(super) const WATCH_LAG: Duration = Duration::from_secs(5);

/// A version of the claim that seems outdated, and how long its watch has to bring the next.
#[derive(Default)]
pub(super) struct Superseded(Option<(String, Pace)>);

impl Superseded {
    pub(super) fn mark(&mut self, claim: &Claim) {
        let pace = Pace::after(self.pace(claim), WATCH_LAG);
        self.0 = Some((claim.resource_version.clone(), pace));
    }

    /// For how much longer this version of the claim is not worth writing to.
    pub(super) fn wait(&self, claim: &Claim) -> Option<Duration> {
        self.pace(claim)?.left()
    }

    fn pace(&self, claim: &Claim) -> Option<Pace> {
        let (version, pace) = self.0.as_ref()?;
        (*version == claim.resource_version).then_some(*pace)
    }
}
