//! Unary gRPC over HTTP/2: all that kubelet asks of a driver.

use std::error::Error;

use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderValue, Request, Response};
use prost::bytes::Bytes;
use tokio::net::UnixStream;

use crate::node::Driver;

/// A byte that says whether the message is compressed, and its length.
pub const PREFIX: usize = 5;

pub fn prefixed(message: &[u8]) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

pub struct Status {
    pub code: u8,
    pub message: String,
}

impl Status {
    pub const UNIMPLEMENTED: u8 = 12;
    pub const INTERNAL: u8 = 13;

    pub fn new(code: u8, message: impl ToString) -> Self {
        Self {
            code,
            message: message.to_string(),
        }
    }
}

impl<E: Error> From<E> for Status {
    fn from(error: E) -> Self {
        Self::new(Self::INTERNAL, error)
    }
}

pub async fn serve(stream: UnixStream, driver: Driver) -> Result<(), h2::Error> {
    let mut connection = h2::server::handshake(stream).await?;
    while let Some(call) = connection.accept().await {
        let (request, respond) = call?;
        tokio::spawn(answer(request, respond, driver.clone()));
    }
    Ok(())
}

async fn answer(
    mut request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    driver: Driver,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let method = request
        .uri()
        .path()
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_owned();
    let mut body = Vec::new();
    while let Some(chunk) = request.body_mut().data().await.transpose()? {
        request
            .body_mut()
            .flow_control()
            .release_capacity(chunk.len())?;
        body.extend(chunk);
    }
    let call = move || driver.call(&method, body.get(PREFIX..).unwrap_or_default());
    let result = tokio::task::spawn_blocking(call).await?;

    let head = Response::builder()
        .header("content-type", "application/grpc")
        .body(())?;
    let mut stream = respond.send_response(head, false)?;
    let mut trailers = HeaderMap::new();
    match result {
        Ok(message) => {
            stream.send_data(prefixed(&message).into(), false)?;
            trailers.insert("grpc-status", 0.into());
        }
        Err(Status { code, message }) => {
            trailers.insert("grpc-status", u16::from(code).into());
            trailers.insert(
                "grpc-message",
                HeaderValue::try_from(message.escape_default().to_string())?,
            );
        }
    }
    Ok(stream.send_trailers(trailers)?)
}
