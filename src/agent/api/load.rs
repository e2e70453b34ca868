//! Keeps thousands of agents from overwhelming one API server.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, ListParams};

use super::client::Clients;
use super::rest;
use crate::agent::reconciler::RequestError;
use crate::agent::time::Schedule;
use crate::kubernetes::{MetadataOnly, Object};

/// Twenty-five nodes a second, whatever the cluster's size.
const JITTER_PER_NODE: Duration = Duration::from_millis(40);
/// The largest cluster that Kubernetes supports.
const MOST_NODES: u32 = 5000;

const RECONNECT: Schedule = Schedule::new(Duration::from_secs(1), Duration::from_secs(30));

/// The growing pauses between attempts to reach the API server.
#[derive(Default)]
pub(crate) struct Pauses {
    last: Option<Duration>,
}

impl Pauses {
    pub(crate) async fn wait(&mut self) {
        let pause = RECONNECT.pause_after(self.last);
        self.last = Some(pause);
        tokio::time::sleep(jittered(pause)).await;
    }

    /// Starts again from the shortest, if an attempt held for longer than any pause.
    pub(crate) fn reset_if_held(&mut self, held: Duration) {
        self.last.take_if(|_| held > RECONNECT.longest);
    }
}

/// How long this node lets others go first, at its start and when a watch breaks. An installation
/// or an outage reaches all nodes at one instant.
pub(crate) async fn startup_jitter(clients: &Clients) -> Result<Duration, RequestError> {
    let nodes = Api::<Object<MetadataOnly<Node>>>::all(clients.for_requests());
    let one = ListParams::default().limit(1);
    let others = match retry_while_busy(clients, || rest::timed(nodes.list(&one))).await {
        Ok(page) => page.metadata.remaining_item_count.unwrap_or(0),
        // The check of RBAC comes next, and names all that is missing.
        Err(RequestError::Refused(_)) => 0,
        Err(error) => return Err(error),
    };
    Ok(window(others).mul_f64(fastrand::f64()))
}

/// Waits out a busy server. Giving up at start would mean a crash loop, and more load.
pub(crate) async fn retry_while_busy<T, F>(
    clients: &Clients,
    request: impl Fn() -> F,
) -> Result<T, RequestError>
where
    F: Future<Output = Result<T, RequestError>>,
{
    let mut pauses = Pauses::default();
    loop {
        match request().await {
            Err(RequestError::Busy(error)) => tracing::warn!(error, "the API server is busy"),
            result => return result,
        }
        pauses.wait().await;
        clients.unpaused().await;
    }
}

fn window(other_nodes: i64) -> Duration {
    let others = u32::try_from(other_nodes.max(0)).unwrap_or(u32::MAX);
    JITTER_PER_NODE.saturating_mul(others.min(MOST_NODES))
}

/// From half to one and a half times as long, so that nodes do not act in step.
pub(crate) fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(0.5 + fastrand::f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_grows_with_the_cluster_up_to_a_bound() {
        let seconds = [-1, 0, 100, 5000, i64::MAX].map(|others| window(others).as_secs());
        assert_eq!(seconds, [0, 0, 4, 200, 200]);
    }
}
