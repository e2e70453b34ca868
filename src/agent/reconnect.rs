//! When a node may open its broken watches again.
//!
//! An outage breaks every node's watches at one instant, so each node waits for its place in the
//! spread, which in a large cluster is minutes. A node that failed alone need not, but cannot see
//! that it did. So it tries to create an Event that is named for the present moment: only one node can.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::context::Context;
use super::load::Pauses;
use super::reconciler::RequestError;
use crate::claim::Policy;

/// Five nodes a second may go first.
const MOMENT_MILLISECONDS: i64 = 200;
/// Spreads the attempts themselves. A node whose place is sooner just waits for that.
const BEFORE_ATTEMPT: Duration = Duration::from_secs(2);
/// The node's other watches, which broke with the first, go in the same turn.
const TURN: Duration = Duration::from_secs(5);

/// Returns when a broken watch may be opened again.
pub(super) async fn wait(context: &Context) {
    // With the policy `ignore` the agent writes nothing at all.
    let may_write = context.config.defaults.widest > Policy::Ignore;
    let create_event = may_write.then_some(|name| context.api.reconnect_event(name));
    context.reconnects.wait_for_turn(create_event).await;
    context.clients.retry_after().passed().await;
}

pub(super) struct Reconnects {
    /// The node's place in the spread: the same delay as at its start.
    delay: Duration,
    turn_ends: Mutex<Option<Instant>>,
}

impl Reconnects {
    pub(super) fn new(delay: Duration) -> Self {
        Self {
            delay,
            turn_ends: Mutex::default(),
        }
    }

    /// `create_event` is given the Event's name.
    async fn wait_for_turn<F>(&self, create_event: Option<impl Fn(String) -> F>)
    where
        F: Future<Output = Result<(), RequestError>>,
    {
        let mut turn_ends = self.turn_ends.lock().await;
        if turn_ends.is_some_and(|end| Instant::now() < end) {
            return;
        }
        let must_wait = match create_event.filter(|_| self.delay > BEFORE_ATTEMPT) {
            // If only Events go unanswered, the watches must still come back.
            Some(create_event) => {
                timeout(self.delay, may_go_first(create_event)).await == Ok(false)
            }
            None => true,
        };
        if must_wait {
            sleep(self.delay).await;
        }
        *turn_ends = Instant::now().checked_add(TURN);
    }
}

async fn may_go_first<F>(create_event: impl Fn(String) -> F) -> bool
where
    F: Future<Output = Result<(), RequestError>>,
{
    sleep(BEFORE_ATTEMPT.mul_f64(fastrand::f64())).await;
    let mut pauses = Pauses::default();
    loop {
        let moment = Timestamp::now().as_millisecond() / MOMENT_MILLISECONDS;
        match create_event(format!("volgrow-reconnect-{moment}")).await {
            // With no answer at all, the fault may still be this node's alone.
            Err(RequestError::Failed(_)) => pauses.wait().await,
            answer => return answer.is_ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures::future::join_all;

    use super::*;

    /// How long a node's ten watches wait, if its attempts get these answers and no more.
    async fn wait(place: u64, answers: &[Result<(), RequestError>]) -> u64 {
        let (node, started) = (Reconnects::new(Duration::from_secs(place)), Instant::now());
        let answers = RefCell::new(answers.iter().cloned());
        let answer = |_| std::future::ready(answers.borrow_mut().next().unwrap());
        join_all((0..10).map(|_| node.wait_for_turn(Some(answer)))).await;
        assert!(answers.borrow_mut().next().is_none());
        started.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_node_that_creates_the_event_skips_its_wait() {
        let (silent, busy) = (
            RequestError::Failed("".into()),
            RequestError::Busy("".into()),
        );
        assert!(wait(100, &[Ok(())]).await <= 2);
        assert!(wait(100, &[Err(silent.clone()), Ok(())]).await <= 4);
        assert!(wait(100, &[Err(silent), Err(RequestError::Outdated)]).await >= 100);
        assert!(wait(100, &[Err(busy)]).await >= 100);
        assert_eq!(wait(1, &[]).await, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_that_is_never_answered_costs_only_the_usual_wait() {
        let (node, started) = (Reconnects::new(Duration::from_secs(100)), Instant::now());
        let silence = |_| std::future::ready(Err(RequestError::Failed("".into())));
        node.wait_for_turn(Some(silence)).await;
        assert_eq!(started.elapsed().as_secs(), 100);
    }
}
