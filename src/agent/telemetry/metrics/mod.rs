//! Prometheus metrics. Labels are bounded by the claims on this node and by fixed lists of codes.

mod process;
mod volumes;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

use crate::agent::node::volumes::Volumes;
use crate::model::Growth;

type Label = [(&'static str, &'static str); 1];

/// The watches without which no volume is served.
const NODE_WIDE: [&str; 3] = ["pods", "nodes", "storageclasses"];

pub(crate) struct Metrics {
    registry: Registry,
    started: AtomicBool,
    node_is_gone: AtomicBool,
    operations: Family<[(&'static str, String); 2], Counter>,
    requests: Family<Label, Counter>,
    pending_to_grown: Histogram,
    watches_down: Family<Label, Gauge>,
    watch_errors: Family<Label, Counter>,
    panics: Family<Label, Counter>,
    pub uevents: Counter,
}

impl Metrics {
    pub(crate) fn new(volumes: Volumes) -> Self {
        let mut registry = Registry::default();
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("volgrow_build", "The agent's version", version);
        let pending_to_grown = Histogram::new(exponential_buckets(0.005, 3.0, 12));
        registry.register(
            "volgrow_pending_to_grown_seconds",
            "Time from seeing an expansion pending to measuring its space",
            pending_to_grown.clone(),
        );
        registry.register_collector(Box::new(volumes::Series(volumes)));
        registry.register_collector(Box::new(process::Process));
        let to = &mut registry;
        let announced = "Times that the kernel announced a new size for a device of a short volume";
        let panicked = "Times that a task panicked and was started again";
        Self {
            started: AtomicBool::new(false),
            node_is_gone: AtomicBool::new(false),
            operations: add(to, "operations", "Growing calls, by layer and result"),
            requests: add(to, "auto_requests", "Automatic requests, by result"),
            pending_to_grown,
            watches_down: add(to, "watches_down", "Watches that are broken now"),
            watch_errors: add(to, "watch_errors", "Times that a watch broke"),
            panics: add(to, "task_panics", panicked),
            uevents: add(to, "resize_uevents", announced),
            registry,
        }
    }

    pub(crate) fn encode(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }

    pub(crate) fn count(&self, growth: &Growth) {
        let grown = growth.steps.iter().map(|step| (step.kind, "grown"));
        // The call that failed is still the first of those to make.
        let next = growth.after.steps.first().or(growth.before.steps.first());
        let failed = (growth.failure.as_ref().and(next)).map(|step| (step.kind, "failed"));
        for (layer, result) in grown.chain(failed) {
            self.operations
                .get_or_create(&[("layer", layer.to_string()), ("result", result.into())])
                .inc();
        }
    }

    pub(crate) fn count_request(&self, result: &'static str) {
        self.requests.get_or_create(&[("result", result)]).inc();
    }

    pub(crate) fn panics_of(&self, task: &'static str) -> Counter {
        self.panics.get_or_create_owned(&[("task", task)])
    }

    pub(crate) fn time_expansion(&self, took: Duration) {
        self.pending_to_grown.observe(took.as_secs_f64());
    }

    pub(crate) fn watch(&self, resource: &'static str) -> WatchHealth {
        let labels = [("resource", resource)];
        WatchHealth {
            resource,
            broken: false,
            down: self.watches_down.get_or_create_owned(&labels),
            errors: self.watch_errors.get_or_create_owned(&labels),
        }
    }

    pub(crate) fn set_started(&self) {
        self.started.store(true, Ordering::Relaxed);
    }

    /// Returns whether that is news.
    pub(crate) fn set_node_is_gone(&self, is_gone: bool) -> bool {
        self.node_is_gone.swap(is_gone, Ordering::Relaxed) != is_gone
    }

    /// The error says why no volume is served.
    pub(crate) fn readiness(&self) -> Result<(), &'static str> {
        let is_up = |resource| {
            self.watches_down
                .get_or_create(&[("resource", resource)])
                .get()
                == 0
        };
        if !self.started.load(Ordering::Relaxed) || !NODE_WIDE.into_iter().all(is_up) {
            Err("not watching the API server")
        } else if self.node_is_gone.load(Ordering::Relaxed) {
            Err("the Node object has been deleted")
        } else {
            Ok(())
        }
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(format!("volgrow_{name}"), help, metric.clone());
    metric
}

/// One watch's share in the watch metrics.
pub(crate) struct WatchHealth {
    resource: &'static str,
    broken: bool,
    down: Gauge,
    errors: Counter,
}

impl WatchHealth {
    pub(crate) fn resource(&self) -> &'static str {
        self.resource
    }

    /// Returns whether this is the only broken watch of its kind.
    pub(crate) fn broke(&mut self) -> bool {
        self.errors.inc();
        if !std::mem::replace(&mut self.broken, true) {
            self.down.inc();
        }
        self.down.get() == 1
    }

    pub(crate) fn recovered(&mut self) {
        if std::mem::take(&mut self.broken) {
            self.down.dec();
        }
    }
}

impl Drop for WatchHealth {
    fn drop(&mut self) {
        self.recovered();
    }
}
