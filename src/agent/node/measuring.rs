//! Keeps a change that concerns every volume, such as a pause, from starting a thread for each.

use std::time::Duration;

use tokio::sync::Semaphore;

const AT_ONCE: usize = 8;
/// Many times what measuring a healthy volume takes.
const LONGEST_HOLD: Duration = Duration::from_millis(250);

pub(crate) struct MeasurementLimiter(Semaphore);

impl Default for MeasurementLimiter {
    fn default() -> Self {
        Self(Semaphore::new(AT_ONCE))
    }
}

impl MeasurementLimiter {
    /// Starts the work once it has a permit. Slow work goes on without one, so that stuck disks
    /// cannot use the permits up.
    pub(crate) async fn run<F: Future>(&self, start: impl FnOnce() -> F) -> F::Output {
        let permit = self.0.acquire().await;
        let mut work = std::pin::pin!(start());
        let early = tokio::time::timeout(LONGEST_HOLD, &mut work).await;
        drop(permit);
        match early {
            Ok(outcome) => outcome,
            Err(_) => work.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::pending;

    use futures::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn few_run_at_once_and_stuck_ones_hold_up_no_other() {
        let (limiter, running, most) = (
            MeasurementLimiter::default(),
            Cell::new(0_usize),
            Cell::new(0),
        );
        let healthy = async || {
            running.update(|count| count.saturating_add(1));
            most.update(|most| running.get().max(most));
            tokio::time::sleep(Duration::from_millis(1)).await;
            running.update(|count| count.saturating_sub(1));
        };
        let stuck = join_all((0..2 * AT_ONCE).map(|_| limiter.run(pending::<()>)));
        tokio::select! {
            biased;
            _ = stuck => unreachable!(),
            _ = join_all((0..1000).map(|_| limiter.run(healthy))) => {}
        }
        assert_eq!(most.get(), AT_ONCE);
    }
}
