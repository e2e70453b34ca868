//! Health and metrics over HTTP. No route changes anything.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::metrics::Metrics;
use super::preflight::Error;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn start(
    address: SocketAddr,
    metrics: Arc<Metrics>,
) -> Result<AbortOnDropHandle<std::io::Result<()>>, Error> {
    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| Error::Listen(address, error))?;
    let routes = Router::new()
        // The agent has one async thread, so an answer proves that it runs. Neither a stuck disk
        // nor an absent API server fails this: a restart would fix neither.
        .route("/livez", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .with_state(metrics);
    Ok(AbortOnDropHandle::new(tokio::spawn(
        axum::serve(listener, routes).into_future(),
    )))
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
