//! A bug that one claim or object meets must not end its task for good, and unseen.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use prometheus_client::metrics::counter::Counter;

use super::metrics::Metrics;
use crate::agent::time::Schedule;

/// A task that starts afresh has forgotten its own pauses between writes.
const RESTART: Schedule = Schedule::new(Duration::from_secs(1), Duration::from_mins(5));

pub(crate) struct Restarts {
    panics: Counter,
    last_pause: Option<Duration>,
}

impl Restarts {
    pub(crate) fn new(metrics: &Metrics, task: &'static str) -> Self {
        Self {
            panics: metrics.panics_of(task),
            last_pause: None,
        }
    }

    /// Runs the work, and returns whether it panicked. An `async fn` would hold the work twice.
    pub(crate) fn panics(&self, work: impl Future<Output = ()>) -> impl Future<Output = bool> {
        AssertUnwindSafe(work).catch_unwind().map(|outcome| {
            if outcome.is_err() {
                tracing::error!("a task panicked, and will start again; please report this");
                self.panics.inc();
            }
            outcome.is_err()
        })
    }

    pub(crate) async fn pause(&mut self) {
        tokio::time::sleep(*self.last_pause.insert(RESTART.pause_after(self.last_pause))).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_panic_is_counted_and_the_pause_after_it_doubles() {
        let (metrics, started) = (Metrics::new(Default::default()), Instant::now());
        let (mut restarts, mut outcomes) =
            (Restarts::new(&metrics, "claim"), vec![true, false, false]);
        while restarts
            .panics(async { assert_eq!(outcomes.pop(), Some(true)) })
            .await
        {
            restarts.pause().await;
        }
        assert_eq!(started.elapsed(), Duration::from_secs(3));
        let series = r#"volgrow_task_panics_total{task="claim"} 2"#;
        assert!(metrics.encode().unwrap().contains(series));
    }
}
