//! A real mutating webhook, which makes the same change to every object.

use serde_json::{Value, json};

use super::ControlPlane;
use crate::host::{check, checkout, next_number};

impl ControlPlane {
    /// Applies a JSON patch to what `rule` matches in one namespace, once the API server has loaded
    /// the webhook. Returns the path to delete it by.
    pub fn mutate(&self, namespace: &str, rule: Value, patch: &Value) -> String {
        let number = next_number();
        let (name, port) = (format!("webhook-{number}"), 10_000 + number % 10_000);
        let (key, certificate) = (format!("{name}.key"), format!("{name}.crt"));
        let mut openssl = self.command("openssl");
        openssl.args("req -x509 -nodes -newkey rsa:2048 -subj /CN=webhook -addext subjectAltName=IP:127.0.0.1".split(' '));
        check(openssl.args(["-keyout", &key, "-out", &certificate]));

        let mut server = self.command("socat");
        server.env("PATCH", patch.to_string());
        server.env("ANSWER", checkout().join("tests/lab/answer-review"));
        server.arg(format!(
            "OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,verify=0,key={key},cert={certificate}"
        ));
        self.start_daemon(&name, server.arg(r#"SYSTEM:exec \"$ANSWER\""#));

        let authority = check(self.command("base64").args(["--wrap=0", &certificate]));
        self.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [{
                "name": "mutate.lab.example",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"url": format!("https://127.0.0.1:{port}"), "caBundle": authority},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "rules": [rule],
            }],
        }));
        format!("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{name}")
    }
}
