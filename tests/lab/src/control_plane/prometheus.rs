//! A Prometheus that scrapes one agent, with the shipped alert rules.

use std::process::Child;

use serde_json::{Value, json};

use super::ControlPlane;
use crate::host::{checkout, installed, run};

/// It ends when dropped. A control plane has room for one.
pub struct Prometheus {
    plane: ControlPlane,
    process: Child,
}

impl ControlPlane {
    /// The series get the labels that the chart's PodMonitor gives them.
    pub fn prometheus(&self, node: &str, port: u16) -> Prometheus {
        let target = json!({"targets": [format!("127.0.0.1:{port}")], "labels": {"node": node, "namespace": "volgrow"}});
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [checkout().join("deploy/chart/files/alerts.yaml")],
            "scrape_configs": [{"job_name": "volgrow", "honor_labels": true, "static_configs": [target]}],
        });
        std::fs::write(self.path("prometheus.json"), config.to_string()).unwrap();
        let mut command = self.command(installed("prometheus").join("prometheus"));
        command.args([
            "--config.file=prometheus.json",
            "--storage.tsdb.path=prometheus",
            "--web.listen-address=127.0.0.1:9090",
        ]);
        Prometheus {
            plane: self.clone(),
            process: self.spawn("prometheus", &mut command),
        }
    }
}

impl Prometheus {
    /// The series that a query gives now, or all that Prometheus said instead.
    pub fn query(&self, query: &str) -> Result<Vec<Value>, String> {
        let mut curl = self.plane.command("curl");
        curl.args([
            "--silent",
            "--data-urlencode",
            &format!("query={query}"),
            "http://127.0.0.1:9090/api/v1/query",
        ]);
        let reply = run(&mut curl).stdout;
        let parsed: Value =
            serde_json::from_str(&reply).map_err(|_| self.plane.log("prometheus"))?;
        parsed["data"]["result"].as_array().cloned().ok_or(reply)
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
