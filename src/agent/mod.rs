//! `volgrow agent`: keeps the volumes on one node at the size that Kubernetes declares.
//!
//! Each module here may import only those listed before it.

mod time;

mod limits;

mod settings;

pub(crate) mod decide;

mod usage_history;

mod reconciler;

mod node;

mod telemetry;

mod api;

mod tasks;

#[cfg(test)]
mod simulation;

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::api::{client::Clients, load, watch::Watcher, writer::Writer};
use self::node::{clock::Clock, measuring::MeasurementLimiter, sampler, uevents, volumes::Volumes};
pub(crate) use self::settings::Args;
use self::tasks::{
    context::Context,
    preflight::{self, Error},
    supervisor,
};
use self::telemetry::{http, metrics::Metrics};

/// Under the 30 s that Kubernetes allows by default.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

/// More than a node has volumes, so that no call queues behind stuck disks.
const MOST_THREADS: usize = 1 << 16;

/// Runs the agent until SIGTERM or SIGINT.
pub fn run(args: Args) -> Result<(), Error> {
    crate::sys::host::use_one_heap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MOST_THREADS)
        .build()
        .map_err(Error::Runtime)?;
    let result = runtime.block_on(until_signalled(args));
    // A call into a frozen filesystem cannot be cancelled. The kernel ends the process at the thaw.
    runtime.shutdown_background();
    result
}

async fn until_signalled(args: Args) -> Result<(), Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Runtime)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Runtime)?;
    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let (tasks, stopping) = (TaskTracker::new(), CancellationToken::new());
    tokio::select! {
        result = serve(args, tasks.clone(), stopping.clone()) => return result,
        () = keep_memory_low() => {}
        () = signalled() => {}
    }

    tracing::info!("stopping");
    stopping.cancel();
    tasks.close();
    tokio::select! {
        () = tasks.wait() => tracing::info!("stopped"),
        () = signalled() => tracing::warn!("stopped at once on a second signal"),
        () = tokio::time::sleep(SHUTDOWN_GRACE) => tracing::warn!("stopped with a call still running"),
    }
    Ok(())
}

async fn keep_memory_low() {
    loop {
        tokio::time::sleep(Duration::from_mins(1)).await;
        crate::sys::host::release_free_memory();
    }
}

async fn serve(
    mut args: Args,
    tasks: TaskTracker,
    stopping: CancellationToken,
) -> Result<(), Error> {
    if args.grow_lvm && !args.expand_local {
        return Err(Error::LvmWithoutExpandLocal);
    }
    args.kubelet_root = preflight::kubelet_root(&args.kubelet_root)?;
    let (volumes, (urgency, is_urgent)) = (Volumes::default(), tokio::sync::watch::channel(false));
    let _sampler = sampler::start(&volumes, args.auto_grow, &urgency);
    let metrics = Arc::new(Metrics::new(volumes.clone()));
    let _uevents = uevents::start(volumes.clone(), metrics.uevents.clone());
    let server = http::start(&args, Arc::clone(&metrics)).await;
    let _server = server.map_err(|(address, error)| Error::Listen(address, error))?;
    let (clock, config) = (Clock::start(), Arc::new(args.config()));
    let clients = Clients::new(kube::Config::infer().await?, config.limits.clone(), clock)?;
    let startup_jitter = (load::startup_jitter(&clients).await)
        .map_err(|error| Error::unreachable(&clients, &error))?;

    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        node = args.node_name,
        kubelet_root = &*args.kubelet_root.to_string_lossy(),
        policy = ?args.policy,
        after_ms = u64::try_from(startup_jitter.as_millis()).ok(),
        "starting"
    );
    tokio::time::sleep(startup_jitter).await;
    preflight::api_access(&clients, &args).await?;

    let context = Context {
        api: Writer {
            client: clients.for_requests(),
            node: config.node.clone(),
            metrics: Arc::clone(&metrics),
        },
        watcher: Arc::new(Watcher {
            clients,
            metrics: Arc::clone(&metrics),
            delay: startup_jitter,
            is_urgent,
        }),
        measuring: MeasurementLimiter::default(),
        config,
        clock,
        volumes,
        metrics,
        tasks,
        stopping,
    };
    supervisor::run(&args, Arc::new(context)).await
}
