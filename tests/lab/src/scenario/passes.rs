//! Proof that the agent has had its chance, for a test that something does not happen.

use serde_json::{Value, json};

use super::Claim;
use crate::eventually;

impl Claim {
    /// Makes a mistake in a setting and takes it back, each time until `is_shown` agrees. The agent
    /// has then twice decided on all that came before. Where it may write, that costs two reports
    /// and one `InvalidSetting` Event.
    #[track_caller]
    pub fn wait_for_two_answers(&self, is_shown: impl Fn() -> bool) {
        self.mistype_a_setting(&self.path(), is_shown);
    }

    #[track_caller]
    fn mistype_a_setting(&self, path: &str, is_shown: impl Fn() -> bool) {
        for value in [json!("perhaps"), Value::Null] {
            let annotations = json!({"volgrow.io/grow-partition": value});
            self.scope
                .api
                .patch(path, &json!({"metadata": {"annotations": annotations}}));
            eventually("the agent's answer", || is_shown() != value.is_null());
        }
    }

    /// The same, answered in the metrics, which follow even while the claim must not be written.
    /// The mistake is on the class, so that kubelet and the resizer meet no conflict.
    #[track_caller]
    pub fn wait_for_two_passes(&self, metrics: impl Fn() -> String) {
        let name = format!("\"{}\"", self.name());
        self.mistype_a_setting(&self.class_path(), || {
            let is_finding =
                |line: &str| line.contains("\"InvalidSetting\"") && line.ends_with(" 1");
            metrics()
                .lines()
                .any(|line| line.contains(&name) && is_finding(line))
        });
    }
}
