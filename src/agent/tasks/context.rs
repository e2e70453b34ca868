//! What all claims' tasks share.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::agent::api::watch::Watcher;
use crate::agent::api::writer::Writer;
use crate::agent::node::clock::Clock;
use crate::agent::node::measuring::MeasurementLimiter;
use crate::agent::node::volumes::Volumes;
use crate::agent::settings::Config;
use crate::agent::telemetry::metrics::Metrics;

pub(crate) struct Context {
    pub config: Arc<Config>,
    pub clock: Clock,
    pub api: Writer,
    pub watcher: Arc<Watcher>,
    pub measuring: MeasurementLimiter,
    pub volumes: Volumes,
    pub metrics: Arc<Metrics>,
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
}
