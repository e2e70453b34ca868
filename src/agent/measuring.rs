//! Keeps a change that concerns every volume, such as a pause, from starting a thread for each.

use std::time::Duration;

use tokio::sync::Semaphore;

const AT_ONCE: usize = 8;
/// Many times what measuring a healthy volume takes.
const TURN: Duration = Duration::from_millis(250);

pub(super) struct Turns(Semaphore);

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(AT_ONCE))
    }
}

impl Turns {
    /// Starts the work in its turn. If it outlasts that, it goes on and the next one starts, so that
    /// stuck disks cannot use the turns up.
    pub(super) async fn take<F: Future>(&self, start: impl FnOnce() -> F) -> F::Output {
        let turn = self.0.acquire().await;
        let mut work = std::pin::pin!(start());
        let early = tokio::time::timeout(TURN, &mut work).await;
        drop(turn);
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
        let (turns, running, most) = (Turns::default(), Cell::new(0_usize), Cell::new(0));
        let healthy = async || {
            running.update(|count| count.saturating_add(1));
            most.update(|most| running.get().max(most));
            tokio::time::sleep(Duration::from_millis(1)).await;
            running.update(|count| count.saturating_sub(1));
        };
        let stuck = join_all((0..2 * AT_ONCE).map(|_| turns.take(pending::<()>)));
        tokio::select! {
            biased;
            _ = stuck => unreachable!(),
            _ = join_all((0..1000).map(|_| turns.take(healthy))) => {}
        }
        assert_eq!(most.get(), AT_ONCE);
    }
}
