//! The real clock, in the reconciler's terms.

use jiff::Timestamp;
use tokio::time::Instant;

use super::reconciler::{Now, Time};

#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    zero: Instant,
}

impl Clock {
    pub(super) fn start() -> Self {
        Self {
            zero: Instant::now(),
        }
    }

    pub(super) fn now(self) -> Now {
        Now {
            time: Time(self.zero.elapsed()),
            utc: Timestamp::now(),
        }
    }

    /// With no time, for ever.
    pub(super) async fn sleep_until(self, time: Option<Time>) {
        match time.and_then(|Time(time)| self.zero.checked_add(time)) {
            Some(deadline) => tokio::time::sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }
}
