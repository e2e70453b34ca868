//! Health and metrics over HTTP. No route changes anything.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::task::AbortOnDropHandle;

use super::metrics::Metrics;
use crate::agent::settings::Args;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Anyone may connect, and each connection takes a descriptor that a volume may need.
const MOST_CONNECTIONS: usize = 64;
/// A connection serves one request, within this time.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(30);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const BACKLOG: u32 = 1024;

/// The error has the address that could not be listened on.
pub(crate) async fn start(
    args: &Args,
    metrics: Arc<Metrics>,
) -> Result<Vec<AbortOnDropHandle<()>>, (SocketAddr, io::Error)> {
    let listener = TcpListener::bind(args.listen).await;
    let mut listeners = vec![listener.map_err(|error| (args.listen, error))?];
    if args.listen_ipv6 && args.listen.is_ipv4() {
        let address = SocketAddr::from((Ipv6Addr::UNSPECIFIED, args.listen.port()));
        match TcpSocket::new_v6() {
            Ok(socket) => {
                listeners.push(listen_ipv6(socket, address).map_err(|error| (address, error))?)
            }
            Err(error) => tracing::info!(%error, "listening on IPv4 alone"),
        }
    }
    let routes = Router::new()
        // The agent has one async thread, so an answer proves that it runs. Neither a stuck disk
        // nor an absent API server fails this: a restart would fix neither.
        .route("/livez", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .with_state(metrics);
    let spawn = |listener| AbortOnDropHandle::new(tokio::spawn(serve(listener, routes.clone())));
    Ok(listeners.into_iter().map(spawn).collect())
}

fn listen_ipv6(socket: TcpSocket, address: SocketAddr) -> io::Result<TcpListener> {
    setsockopt(&socket, sockopt::Ipv6V6Only, &true)?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// The oldest connection makes way for a new one, so idle ones cannot keep kubelet's probe out.
async fn serve(listener: TcpListener, routes: Router) {
    let mut connections = VecDeque::<AbortOnDropHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MOST_CONNECTIONS {
            connections.pop_front();
        }
        let service = TowerToHyperService::new(routes.clone());
        let connection = (http1::Builder::new().keep_alive(false))
            .serve_connection(TokioIo::new(stream), service);
        let task = tokio::spawn(tokio::time::timeout(CONNECTION_LIFETIME, connection));
        connections.push_back(AbortOnDropHandle::new(task));
        // Lets the one that made way close its descriptor.
        tokio::task::yield_now().await;
    }
}

async fn ready(State(metrics): State<Arc<Metrics>>) -> impl IntoResponse {
    match metrics.readiness() {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    }
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> impl IntoResponse {
    let text = metrics
        .encode()
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    text.map(|text| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}
