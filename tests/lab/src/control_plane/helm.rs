//! The shipped chart.

use std::path::Path;

use serde_json::json;

use super::ControlPlane;
use crate::host::{Output, check, checkout, installed, run};
use crate::unique;

impl ControlPlane {
    /// Installs or upgrades deploy/chart with just these helm arguments. Waits for nothing.
    #[track_caller]
    pub fn install_chart(&self, arguments: &[&str]) {
        self.install_chart_from(&checkout().join("deploy/chart"), arguments);
    }

    #[track_caller]
    pub(crate) fn install_chart_from(&self, chart: &Path, arguments: &[&str]) {
        let mut helm = self.helm_command();
        helm.args([
            "upgrade",
            "--install",
            "--reset-values",
            "--disable-openapi-validation",
            "volgrow",
        ]);
        check(helm.arg(chart).args(arguments));
    }

    /// Runs helm with any arguments, and returns its output.
    #[track_caller]
    pub fn run_helm(&self, arguments: &[&str]) -> String {
        check(self.helm_command().args(arguments))
    }

    /// Like [`run_helm`](Self::run_helm), but it may fail.
    pub fn try_helm(&self, arguments: &[&str]) -> Output {
        self.try_helm_of("helm", arguments)
    }

    /// The same, with `helm` or `helm3`.
    pub fn try_helm_of(&self, part: &str, arguments: &[&str]) -> Output {
        run(self.helm_of(part).args(arguments))
    }

    fn helm_command(&self) -> std::process::Command {
        self.helm_of("helm")
    }

    fn helm_of(&self, part: &str) -> std::process::Command {
        let mut helm = self.command(installed(part).join("helm"));
        helm.env("HELM_CACHE_HOME", self.path("helm-cache"));
        helm
    }

    /// A token such as kubelet gives the agent's pod on `node`. The chart and the Node must exist.
    ///
    /// For an agent that runs on the host, pass it to [`kubeconfig`](Self::kubeconfig).
    pub fn agent_token(&self, node: &str) -> String {
        let pod = unique("token-holder");
        self.create(&json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": "volgrow", "name": pod},
            "spec": {"nodeName": node, "serviceAccountName": "volgrow", "containers": [{"name": "none", "image": crate::cluster::IMAGE}]},
        }));
        self.kubectl(&[
            "-n",
            "volgrow",
            "create",
            "token",
            "volgrow",
            "--duration=24h",
            "--bound-object-kind=Pod",
            "--bound-object-name",
            &pod,
        ])
    }
}
