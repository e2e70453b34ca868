//! The pause that an overloaded API server asks for. It holds for all of the node's requests, since
//! the server counts all agents as one user.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use tokio::time::{Instant, sleep_until};

use crate::sync::lock;

/// A proxy's mistake must not silence the agent for hours.
const LONGEST: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Default)]
pub(super) struct RetryAfter(Arc<Mutex<Option<Instant>>>);

impl RetryAfter {
    pub(super) fn record<B>(&self, response: &Response<B>) {
        let status = response.status();
        let is_busy = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
        let header = response.headers().get(RETRY_AFTER).filter(|_| is_busy);
        if let Some(seconds) = header.and_then(|it| it.to_str().ok()?.parse().ok()) {
            let end = Instant::now().checked_add(Duration::from_secs(seconds).min(LONGEST));
            let mut known = lock(&self.0);
            *known = known.max(end);
        }
    }

    /// Returns whether it had to wait.
    pub(super) async fn passed(&self) -> bool {
        let mut has_waited = false;
        while let Some(end) = self.end().filter(|&end| Instant::now() < end) {
            sleep_until(end).await;
            has_waited = true;
        }
        has_waited
    }

    fn end(&self) -> Option<Instant> {
        *lock(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_longest_pause_of_a_busy_server_holds_up_to_a_minute() {
        for (answers, seconds) in [
            (&[(429, "7"), (503, "2")][..], 7),
            (&[(429, "86400")], 60),
            (&[(200, "7"), (429, "soon")], 0),
        ] {
            let (retry_after, started) = (RetryAfter::default(), Instant::now());
            for &(status, value) in answers {
                let response = Response::builder()
                    .status(status)
                    .header(RETRY_AFTER, value);
                retry_after.record(&response.body(()).unwrap());
            }
            retry_after.passed().await;
            assert_eq!(started.elapsed().as_secs(), seconds, "{answers:?}");
        }
    }
}
