//! `volgrow agent`: keeps the volumes on one node at the size that Kubernetes declares.
//!
//! `supervisor` starts a `worker` for each claim that a pod here uses. Each worker measures its
//! volume, lets `claim` decide, and acts.

mod api;
mod args;
mod board;
mod client;
mod disks;
mod http;
mod kubelet;
mod load;
mod metrics;
mod mounts;
mod preflight;
mod supervisor;
mod watch;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use args::Args;
pub use preflight::Error;

/// Under the 30 s that Kubernetes allows by default.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

/// What all workers share.
struct Context {
    args: Args,
    clients: client::Clients,
    api: api::Writer,
    /// See [`load::draw_slot`].
    slot: Duration,
    board: board::Board,
    metrics: Arc<metrics::Metrics>,
    workers: TaskTracker,
    stopping: CancellationToken,
}

/// Runs the agent until SIGTERM or SIGINT.
///
/// # Errors
///
/// When it cannot start; the message names the cause and the remedy.
pub fn run(args: Args) -> Result<(), Error> {
    crate::sys::host::use_one_heap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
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
    let (workers, stopping) = (TaskTracker::new(), CancellationToken::new());
    tokio::select! {
        result = serve(args, workers.clone(), stopping.clone()) => return result,
        () = signalled() => {}
    }

    tracing::info!("stopping");
    stopping.cancel();
    workers.close();
    tokio::select! {
        () = workers.wait() => tracing::info!("stopped"),
        () = signalled() => tracing::warn!("stopped at once on a second signal"),
        () = tokio::time::sleep(SHUTDOWN_GRACE) => tracing::warn!("stopped with a call still running"),
    }
    Ok(())
}

async fn serve(
    mut args: Args,
    workers: TaskTracker,
    stopping: CancellationToken,
) -> Result<(), Error> {
    args.kubelet_root = preflight::kubelet_root(&args.kubelet_root)?;
    let board = board::Board::default();
    let _sampler = board.start_sampling(args.auto_grow);
    let metrics = Arc::new(metrics::Metrics::new(board.clone()));
    let _server = http::start(args.listen, Arc::clone(&metrics)).await?;
    let clients = client::Clients::new(kube::Config::infer().await?)?;
    let slot = (load::draw_slot(clients.for_requests()).await)
        .map_err(|error| Error::unreachable(&clients, &error))?;

    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        node = args.node_name,
        kubelet_root = &*args.kubelet_root.to_string_lossy(),
        policy = ?args.policy,
        after_ms = u64::try_from(slot.as_millis()).ok(),
        "starting"
    );
    tokio::time::sleep(slot).await;
    preflight::api_access(&clients, &args).await?;

    let api = api::Writer::new(&clients, &args.node_name);
    supervisor::run(Arc::new(Context {
        args,
        clients,
        api,
        slot,
        board,
        metrics,
        workers,
        stopping,
    }))
    .await
}
