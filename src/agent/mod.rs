//! `volgrow agent`: keeps the volumes on one node at the size that Kubernetes declares.
//!
//! `supervisor` starts a `task` for each claim that a pod here uses. The task's `reconciler` decides
//! everything; the rest of this module watches, measures and writes for it.

mod api;
mod args;
mod claim_watches;
mod client;
mod clock;
mod context;
mod http;
mod kubelet;
mod list_and_watch;
mod load;
mod measuring;
mod metrics;
mod mounts;
mod preflight;
mod reconciler;
mod reconnect;
mod rest;
mod restart;
mod retry_after;
mod sampler;
#[cfg(test)]
mod simulation;
mod status;
mod supervisor;
mod task;
mod uevents;
mod usage_history;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use args::Args;
pub use preflight::Error;

/// Under the 30 s that Kubernetes allows by default.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

/// More than a node has volumes, so that no call queues behind stuck disks.
const MOST_THREADS: usize = 1 << 16;

/// Runs the agent until SIGTERM or SIGINT.
///
/// # Errors
///
/// When it cannot start; the message names the cause and the remedy.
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
    let statuses = status::VolumeStatusCache::default();
    let _sampler = sampler::start(&statuses, args.auto_grow);
    let metrics = Arc::new(metrics::Metrics::new(statuses.clone()));
    let _uevents = uevents::start(statuses.clone(), Arc::clone(&metrics));
    let _server = http::start(&args, Arc::clone(&metrics)).await?;
    let clients = client::Clients::new(kube::Config::infer().await?)?;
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

    let clock = clock::Clock::start();
    let context = context::Context {
        config: Arc::new(args.config()),
        api: api::Writer::new(&clients, &args.node_name, clock, Arc::clone(&metrics)),
        clock,
        clients,
        reconnects: reconnect::Reconnects::new(startup_jitter),
        measuring: measuring::MeasurementLimiter::default(),
        statuses,
        metrics,
        tasks,
        stopping,
    };
    supervisor::run(&args, Arc::new(context)).await
}
