//! Removes a report that would mislead: an ignored claim's, which nobody keeps up, and this node's
//! on a shared claim that it no longer uses, to which the other nodes would yield.

use std::time::{Duration, Instant};

use super::Worker;
use super::pace::Pace;
use crate::agent::api::RequestError;
use crate::claim::{Expansion, Phase, Policy, Published};

const RETRY: Duration = Duration::from_secs(1);
/// Outlasts kubelet's turn, during which the claim is not written.
const LEAVING_PATIENCE: Duration = Duration::from_secs(300);

impl Worker {
    /// Once the claim is no longer in use here.
    pub(super) async fn leave(&mut self) {
        self.memory.entry = None;
        let began = Instant::now();
        while self.withdraw().await.is_some() && began.elapsed() < LEAVING_PATIENCE {
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Returns when to try again, if a report may still have to go.
    pub(super) async fn withdraw(&mut self) -> Option<Duration> {
        let Some((claim, volume)) = self.sources.bound_pair() else {
            return self.sources.is_blind().then_some(RETRY);
        };
        let may_write =
            self.context.args.policy != Policy::Ignore && !self.context.stopping.is_cancelled();
        if !may_write || !(volume.multi_node || self.sources.ignored) {
            return None;
        }
        let memory = &mut self.memory;
        // The version to come may hold a report that this one lacks, or the reverse.
        if let Some(pause) = memory.superseded.wait(&claim) {
            return Some(pause);
        }
        let standing = Published::read(&claim.annotations, &claim.uid).ok()?;
        let may_serve_another_node = volume.multi_node || !self.sources.is_in_use();
        if may_serve_another_node && standing.report.node != self.context.args.node_name {
            return None;
        }

        let expansion = Expansion::of(&claim, &volume, self.context.args.expand_local);
        memory.turns.observe(&claim, expansion, Instant::now());
        let pause = (expansion.phase == Phase::Controller)
            .then_some(LEAVING_PATIENCE)
            .or(memory.turns.quiet_for(Instant::now()))
            .or(memory.withdrawal.and_then(Pace::left));
        if pause.is_some() {
            return pause;
        }

        match self.context.api.report(&claim, None).await {
            Ok(version) if version != claim.resource_version => {
                memory.superseded.mark(&claim);
                memory.withdrawal = None;
                memory.pen.forget();
                return None;
            }
            Err(RequestError::Outdated) => memory.superseded.mark(&claim),
            failed => {
                let error = failed.map_or_else(|e| e.to_string(), |_| "a webhook kept it".into());
                tracing::warn!(error, "could not withdraw the report");
                memory.withdrawal = Some(Pace::after(memory.withdrawal, RETRY));
            }
        }
        Some(RETRY)
    }
}
