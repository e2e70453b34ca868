//! What all claims' tasks share.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::api::Writer;
use super::client::Clients;
use super::clock::Clock;
use super::measuring::MeasurementLimiter;
use super::metrics::Metrics;
use super::reconciler::Config;
use super::reconnect::Reconnects;
use super::status::VolumeStatusCache;

pub(super) struct Context {
    pub config: Arc<Config>,
    pub clock: Clock,
    pub clients: Clients,
    pub api: Writer,
    pub reconnects: Reconnects,
    pub measuring: MeasurementLimiter,
    pub statuses: VolumeStatusCache,
    pub metrics: Arc<Metrics>,
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
}
