//! The real clock, in the reconciler's terms.

use jiff::Timestamp;
use tokio::time::Instant;

use crate::agent::time::{Now, Time};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    zero: Instant,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self {
            zero: Instant::now(),
        }
    }

    pub(crate) fn now(self) -> Now {
        Now {
            time: Time(self.zero.elapsed()),
            utc: Timestamp::now(),
        }
    }

    /// With no time, for ever.
    pub(crate) async fn sleep_until(self, time: Option<Time>) {
        match time.and_then(|Time(time)| self.zero.checked_add(time)) {
            Some(deadline) => tokio::time::sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }
}
