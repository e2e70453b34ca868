//! Stands between an agent and the API server, and injects the fault that a file names.
//!
//! `lab-proxy LISTEN UPSTREAM FILE` takes HTTP/1 or HTTP/2 without TLS, and prints what it did.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::sync::watch;
use volgrow_lab::wire::{ApiFault, Passed};

type Error = Box<dyn std::error::Error + Send + Sync>;
type Faults = watch::Receiver<Option<ApiFault>>;
type Body = UnsyncBoxBody<Bytes, hyper::Error>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [listen, upstream, file] =
        <[String; 3]>::try_from(arguments).expect("LISTEN UPSTREAM FILE");
    let (sender, faults) = watch::channel(None);
    tokio::spawn(async move {
        loop {
            let named = std::fs::read(&file)
                .ok()
                .and_then(|json| serde_json::from_slice(&json).ok());
            sender.send_if_modified(|fault| std::mem::replace(fault, named) != named);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    });
    let listener = tokio::net::TcpListener::bind(listen).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let (upstream, faults) = (upstream.clone(), faults.clone());
        tokio::spawn(async move {
            let service = service_fn(|request| answer(request, upstream.clone(), faults.clone()));
            let mut start = [0; 3];
            if socket.peek(&mut start).await.is_ok() && start != *b"PRI" {
                return drop(
                    http1::Builder::new()
                        .serve_connection(TokioIo::new(socket), service)
                        .await,
                );
            }
            let mut connection = std::pin::pin!(
                http2::Builder::new(TokioExecutor::new())
                    .serve_connection(TokioIo::new(socket), service)
            );
            tokio::select! {
                _ = &mut connection => {}
                () = strikes(faults.clone(), ApiFault::DeadConnections) => std::future::pending().await,
            }
        });
    }
}

async fn answer(
    request: Request<Incoming>,
    upstream: String,
    faults: Faults,
) -> Result<Response<Body>, Error> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let (fault, is_patch) = (*faults.borrow(), head.method == Method::PATCH);
    match fault {
        Some(fault @ ApiFault::TooManyRequests) => return refuse(fault, 429, "TooManyRequests"),
        Some(fault @ ApiFault::Conflicts) if is_patch => return refuse(fault, 409, "Conflict"),
        Some(fault @ ApiFault::ErrorAfterDeletion) => {
            static HAS_DELETED: AtomicBool = AtomicBool::new(false);
            let is_real = !String::from_utf8_lossy(&body).contains("dryRun");
            if HAS_DELETED.swap(head.method == Method::DELETE && is_real, Ordering::Relaxed) {
                return refuse(fault, 500, "InternalError");
            }
        }
        _ => {}
    }
    let path = head.uri.path_and_query().ok_or("no path")?.to_string();
    if is_patch {
        tell(&Passed::Patch {
            at: jiff::Timestamp::now(),
            path: path.clone(),
            body: serde_json::from_slice(&body)?,
        });
    }
    (head.uri, head.version) = (
        format!("http://{upstream}{path}").parse()?,
        http::Version::HTTP_11,
    );
    let client = Client::builder(TokioExecutor::new()).build_http();
    let response = client
        .request(Request::from_parts(head, Full::new(body)))
        .await?;
    if !path.contains("watch=true") {
        return Ok(response.map(BodyExt::boxed_unsync));
    }
    let expired = json!({"type": "ERROR", "object": status(410, "Expired")});
    let expiry = stream::once(strikes(faults, ApiFault::ExpiredWatches))
        .map(move |()| Some(Ok(format!("{expired}\n").into())));
    Ok(response.map(|events| {
        // `None` marks the end of either.
        let end = || stream::iter([None]);
        let both = stream::select(
            events.into_data_stream().map(Some).chain(end()),
            expiry.chain(end()),
        );
        let until_the_end = both.scan((), |(), item| std::future::ready(item));
        StreamBody::new(until_the_end.map_ok(Frame::data)).boxed_unsync()
    }))
}

/// Returns when the fault is next set.
async fn strikes(mut faults: Faults, fault: ApiFault) {
    faults.wait_for(|now| *now != Some(fault)).await.unwrap();
    faults.wait_for(|now| *now == Some(fault)).await.unwrap();
    tell(&Passed::Fault(fault));
}

fn refuse(fault: ApiFault, code: u16, reason: &str) -> Result<Response<Body>, Error> {
    tell(&Passed::Fault(fault));
    let body = Full::from(status(code, reason).to_string()).map_err(|never| match never {});
    Ok(Response::builder().status(code).body(body.boxed_unsync())?)
}

fn status(code: u16, reason: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": "injected"})
}

fn tell(passed: &Passed) {
    println!("{}", serde_json::to_string(passed).unwrap());
}
