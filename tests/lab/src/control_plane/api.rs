//! Requests by path, such as `/api/v1/nodes/node-1`. They cost a tenth of a run of kubectl.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::ControlPlane;
use crate::Output;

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
        // Through `kubectl proxy`, which saves a TLS handshake each time.
        let mut curl = Command::new("curl");
        curl.args(["--noproxy", "*", "--unix-socket"])
            .arg(self.path("api.sock"));
        send(curl.arg(format!("http://localhost{path}")), method, body)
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
        curl.args(["--cacert", "certs/apiserver.crt", "--oauth2-bearer", token]);
        send(curl.arg(format!("https://127.0.0.1{path}")), method, body)
    }
}

fn send(curl: &mut Command, method: &str, body: &Value) -> Result<Value, ApiError> {
    let unanswered = |message: String| ApiError { code: 0, message };
    curl.args([
        "--silent",
        "--show-error",
        "--globoff",
        "--max-time",
        "60",
        "--request",
        method,
    ]);
    if !body.is_null() {
        let format = if method == "PATCH" {
            "merge-patch+json"
        } else {
            "json"
        };
        curl.args([
            "--data-binary",
            "@-",
            "--header",
            &format!("Content-Type: application/{format}"),
        ]);
    }
    curl.stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let output = curl.spawn().and_then(|mut child| {
        if !body.is_null() {
            child
                .stdin
                .take()
                .unwrap()
                .write_all(body.to_string().as_bytes())?;
        }
        child.wait_with_output()
    });
    let output = Output::from(output.map_err(|error| unanswered(format!("curl: {error}")))?);
    let reply: Value =
        serde_json::from_str(&output.stdout).map_err(|_| unanswered(output.to_string()))?;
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
