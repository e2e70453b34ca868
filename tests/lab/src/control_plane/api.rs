//! Requests by path, such as `/api/v1/nodes/node-1`. Tests poll with these, so they start no process.

use std::error::Error;
use std::time::Duration;

use http::header::{CONTENT_TYPE, HOST};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use serde_json::Value;

use super::ControlPlane;
use crate::host::run;

const TIMEOUT: Duration = Duration::from_secs(60);

/// A refusal by the API server. Code 0 means that it did not answer.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

impl ControlPlane {
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        expect(path, self.try_get(path))
    }

    pub fn try_get(&self, path: &str) -> Result<Value, ApiError> {
        self.request("GET", path, &Value::Null)
    }

    /// The items of a collection.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path)["items"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    /// Creates an object where its `apiVersion`, `kind` and namespace say.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let path = collection_of(object);
        expect(&path, self.request("POST", &path, object))
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        expect(path, self.request("PATCH", path, patch))
    }

    /// Asks for deletion. Does not wait, and does not mind if the object is gone.
    pub fn delete(&self, path: &str) {
        let _ = self.request("DELETE", path, &Value::Null);
    }

    /// Any request, as an admin. `PATCH` is a JSON merge patch.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Result<Value, ApiError> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let reply = runtime.block_on(async {
            tokio::time::timeout(TIMEOUT, self.exchange(method, path, body)).await?
        });
        parse(&reply.map_err(|error| unanswered(error.to_string()))?)
    }

    /// Through `kubectl proxy`, whose socket is within reach from outside the network namespace.
    async fn exchange(
        &self,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<String, Box<dyn Error>> {
        let socket = tokio::net::UnixStream::connect(self.path("api.sock")).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header(HOST, "localhost")
            .header(CONTENT_TYPE, content_type(method))
            .body(text_of(body))?;
        let reply = sender.send_request(request).await?.collect().await?;
        Ok(String::from_utf8_lossy(&reply.to_bytes()).into())
    }

    /// Any request, with a bearer token.
    pub fn request_as(
        &self,
        token: &str,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        let mut curl = self.command("curl");
        curl.args(["--silent", "--show-error", "--globoff", "--request", method])
            .args(["--max-time", &TIMEOUT.as_secs().to_string()])
            .args(["--cacert", "certs/apiserver.crt", "--oauth2-bearer", token])
            .args([
                "--header",
                &format!("Content-Type: {}", content_type(method)),
            ])
            .args(["--data-raw", &text_of(body)]);
        let output = run(curl.arg(format!("https://127.0.0.1{path}")));
        match output.success() {
            true => parse(&output.stdout),
            false => Err(unanswered(output.to_string())),
        }
    }
}

fn content_type(method: &str) -> &'static str {
    match method {
        "PATCH" => "application/merge-patch+json",
        _ => "application/json",
    }
}

fn text_of(body: &Value) -> String {
    match body {
        Value::Null => String::new(),
        _ => body.to_string(),
    }
}

fn unanswered(message: String) -> ApiError {
    ApiError { code: 0, message }
}

fn parse(text: &str) -> Result<Value, ApiError> {
    let reply: Value = serde_json::from_str(text).map_err(|_| unanswered(text.into()))?;
    if reply["status"] == "Failure" {
        let code = reply["code"].as_u64().unwrap_or(0) as u16;
        return Err(ApiError {
            code,
            message: reply["message"].as_str().unwrap_or_default().into(),
        });
    }
    Ok(reply)
}

#[track_caller]
fn expect(path: &str, reply: Result<Value, ApiError>) -> Value {
    match reply {
        Ok(value) => value,
        Err(ApiError { code, message }) => panic!("{path}: {code} {message}"),
    }
}

fn collection_of(object: &Value) -> String {
    let version = object["apiVersion"].as_str().expect("an apiVersion");
    let kind = object["kind"].as_str().expect("a kind").to_lowercase();
    let root = if version == "v1" { "api" } else { "apis" };
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}
