//! A real admission policy, which refuses what a test wants refused.

use serde_json::{Value, json};

use super::ControlPlane;
use crate::eventually;

const API: &str = "admissionregistration.k8s.io/v1";

impl ControlPlane {
    /// Refuses, in one namespace, the requests that `rule` matches and of which the CEL `condition`
    /// holds. It tells that the policy has loaded by a dry run on the object at `probe`, so `rule`
    /// must match an update of that. Returns the path to delete it by.
    pub fn refuse(&self, namespace: &str, rule: Value, condition: &str, probe: &str) -> String {
        let is_probe =
            "request.operation == 'UPDATE' && 'probe' in object.metadata.?labels.orValue({})";
        let expression =
            format!("request.namespace != '{namespace}' || !(({is_probe}) || ({condition}))");
        self.create(&json!({
            "apiVersion": API, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": namespace},
            "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression, "message": "not here"}]},
        }));
        self.create(&json!({
            "apiVersion": API, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": namespace},
            "spec": {"policyName": namespace, "validationActions": ["Deny"]},
        }));
        let label = json!({"metadata": {"labels": {"probe": "x"}}});
        eventually("the policy to apply", || {
            (self.request("PATCH", &format!("{probe}?dryRun=All"), &label)).is_err()
        });
        format!("/apis/{API}/validatingadmissionpolicybindings/{namespace}")
    }
}
