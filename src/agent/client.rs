//! Connections to the API server.
//!
//! kube's default client speaks HTTP/1.1, which costs a connection for each watch. Over HTTP/2 an
//! API server may allow as few as 100 streams on one, so watches are spread over a few.

use std::sync::Arc;
use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::{Client, Config};
use leaky_bucket::RateLimiter;
use tower::{BoxError, ServiceBuilder, service_fn};

use super::load;
use super::retry_after::RetryAfter;
use crate::kubernetes::lossy_utf8;

const WATCHES_PER_CONNECTION: usize = 96;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Until the head of a response. A proxy that has lost its server still answers pings.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// Pings find a connection that died without a word.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Clients {
    config: Config,
    requests: Client,
    throttle: Arc<RateLimiter>,
    retry_after: RetryAfter,
}

/// The connections that carry claims' watches. A claim holds its `Arc` for as long as it watches.
pub(super) struct ConnectionPool {
    connections: Vec<Arc<Client>>,
    claims_on_each: usize,
}

impl ConnectionPool {
    /// A claim has a watch of its own, one of its PV, and perhaps one of its StatefulSet.
    pub(super) fn new(watches_stateful_sets: bool) -> Self {
        Self {
            connections: Vec::new(),
            claims_on_each: match watches_stateful_sets {
                true => WATCHES_PER_CONNECTION / 3,
                false => WATCHES_PER_CONNECTION / 2,
            },
        }
    }
}

impl Clients {
    pub(super) fn new(config: Config) -> Result<Self, kube::Error> {
        let retry_after = RetryAfter::default();
        Ok(Self {
            requests: connect(&config, None, retry_after.clone())?,
            retry_after,
            config,
            throttle: Arc::new(load::throttle()),
        })
    }

    pub(super) fn server(&self) -> String {
        self.config.cluster_url.to_string()
    }

    /// For writes and the node-wide watches, which therefore never queue behind a claim's watch.
    pub(super) fn for_requests(&self) -> Client {
        self.requests.clone()
    }

    /// Claims' watches are rate-limited inside their client. A write takes its permit before it
    /// starts, so that it is not timed out, or parted from the read that confirms it.
    pub(super) fn throttle(&self) -> Arc<RateLimiter> {
        Arc::clone(&self.throttle)
    }

    pub(super) fn retry_after(&self) -> &RetryAfter {
        &self.retry_after
    }

    pub(super) fn for_claim(&self, pool: &mut ConnectionPool) -> Result<Arc<Client>, kube::Error> {
        pool.connections
            .retain(|connection| Arc::strong_count(connection) > 1);
        if let Some(connection) = pool
            .connections
            .iter()
            .find(|it| Arc::strong_count(it) <= pool.claims_on_each)
        {
            return Ok(Arc::clone(connection));
        }
        let connection = Arc::new(connect(
            &self.config,
            Some(self.throttle()),
            self.retry_after.clone(),
        )?);
        pool.connections.push(Arc::clone(&connection));
        Ok(connection)
    }
}

fn connect(
    config: &Config,
    throttle: Option<Arc<RateLimiter>>,
    retry_after: RetryAfter,
) -> Result<Client, kube::Error> {
    let transport = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_only(true)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .pool_idle_timeout(None)
        .build(connector(config)?);
    let transport = service_fn(move |request| {
        let (transport, throttle) = (transport.clone(), throttle.clone());
        let retry_after = retry_after.clone();
        async move {
            if let Some(throttle) = throttle {
                retry_after.passed().await;
                throttle.acquire_one().await;
            }
            let answer = tokio::time::timeout(ANSWER_TIMEOUT, transport.request(request));
            let response = answer.await??;
            retry_after.record(&response);
            Ok::<_, BoxError>(lossy_utf8(response))
        }
    });
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service(transport);
    Ok(Client::new(service, config.default_namespace.clone()))
}

fn connector(config: &Config) -> Result<HttpsConnector<HttpConnector>, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name
            .try_into()
            .map_err(|error| kube::Error::Service(Box::new(error)))?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(tls.enable_http2().wrap_connector(tcp))
}
