//! The DaemonSet's one pod.

use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::{Cluster, KUBELET_ROOT, Release, holds};
use crate::eventually;
use crate::host::{checkout, installed, lock, run, tail, unique};

const DAEMON_SET: &str = "/apis/apps/v1/namespaces/volgrow/daemonsets/volgrow";
const PODS: &str = "/api/v1/namespaces/volgrow/pods";

pub(super) struct Installation {
    base_arguments: Vec<String>,
    /// The arguments of the last [`Cluster::helm`].
    extra_arguments: Mutex<Vec<String>>,
    paused: Mutex<bool>,
    /// Differs from the first installation.
    altered: Mutex<bool>,
}

impl Installation {
    pub(super) fn new(arguments: &[&str]) -> Self {
        let root = format!("--set=kubeletRoot={KUBELET_ROOT}");
        Self {
            base_arguments: arguments
                .iter()
                .map(|&word| word.into())
                .chain([root])
                .collect(),
            extra_arguments: Mutex::default(),
            paused: Mutex::default(),
            altered: Mutex::default(),
        }
    }
}

impl Cluster {
    /// Installs or reconfigures volgrow, and waits until the new agent is ready.
    ///
    /// The arguments replace those of the last call. Needs an [`exclusive_namespace`](Self::exclusive_namespace).
    pub fn helm(&self, arguments: &[&str]) {
        *lock(&self.agent.extra_arguments) = arguments.iter().map(|&word| word.into()).collect();
        *lock(&self.agent.altered) = !arguments.is_empty();
        self.agent().install(arguments);
        self.agent().wait_until_ready();
    }
}

/// Whatever disturbs the agent needs an [`exclusive_namespace`](Cluster::exclusive_namespace).
pub struct Agent<'a>(&'a Cluster);

impl<'a> Agent<'a> {
    pub(super) fn of(cluster: &'a Cluster) -> Self {
        Self(cluster)
    }

    /// The output of every agent container that kubelet still keeps.
    pub fn logs(&self) -> String {
        let script = "cut -d ' ' -f 4- /var/log/pods/volgrow_*/agent/*.log";
        self.0.guest.run(script).stdout
    }

    /// The agent's Pod, unless there is none.
    pub fn pod(&self) -> Option<Value> {
        self.0
            .list(&format!(
                "{PODS}?labelSelector=app.kubernetes.io/name%3Dvolgrow"
            ))
            .pop()
    }

    /// The body of `/metrics`, `/livez` or `/readyz`. Panics on an HTTP error.
    pub fn http(&self, path: &str) -> String {
        self.0.guest.sh(format!(
            "curl --silent --show-error --fail http://{}:9808{path}",
            self.field("/status/podIP")
        ))
    }

    /// What promtool says of the alerts for a claim, should its metrics stay as they are for an hour.
    /// Empty if there would be none.
    pub fn alerts(&self, claim: &str) -> String {
        let (metrics, label) = (
            self.http("/metrics"),
            format!("persistentvolumeclaim=\"{claim}\""),
        );
        let samples = metrics.lines().filter(|line| line.contains(&label));
        let series: Vec<_> = (samples.filter_map(|line| line.rsplit_once(' ')))
            .map(|(name, value)| json!({"series": name, "values": format!("{value}x60")}))
            .collect();
        assert!(!series.is_empty(), "no series has {label}: {metrics}");
        let none =
            json!({"expr": format!("ALERTS{{{label}}}"), "eval_time": "1h", "exp_samples": []});
        let test = json!({
            "rule_files": [checkout().join("deploy/chart/files/alerts.yaml")],
            "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [none]}],
        });
        let file = self.0.path(&unique("alerts"));
        std::fs::write(&file, test.to_string()).unwrap();
        let mut promtool = Command::new(installed("prometheus").join("promtool"));
        let output = run(promtool.args(["test", "rules"]).arg(file));
        if output.success() {
            String::new()
        } else {
            output.to_string()
        }
    }

    /// The agent's process, in the guest.
    pub fn pid(&self) -> u32 {
        let pid = self.0.guest.sh("pgrep --oldest --full '^/volgrow agent'");
        pid.parse().unwrap()
    }

    /// Sends a signal such as `KILL` or `TERM`. Kubelet restarts a dead agent.
    pub fn signal(&self, name: &str) {
        self.0.guest.sh(format!("kill -{name} {}", self.pid()));
    }

    /// Freezes the agent at once. After two minutes its liveness probe ends it.
    pub fn pause(&self) {
        *lock(&self.0.agent.paused) = true;
        self.signal("STOP");
    }

    pub fn resume(&self) {
        if std::mem::take(&mut *lock(&self.0.agent.paused)) {
            self.signal("CONT");
        }
    }

    /// Removes the agent from the node until [`start`](Self::start).
    pub fn stop(&self) {
        *lock(&self.0.agent.altered) = true;
        self.install(&["--set=nodeSelector.stopped=by-a-test"]);
        eventually("the agent to go", || self.pod().is_none());
    }

    /// Runs `helm uninstall`, and waits until the agent's namespace has gone.
    pub fn uninstall(&self) {
        *lock(&self.0.agent.altered) = true;
        self.0.run_helm(&["uninstall", "volgrow"]);
        eventually("the namespace to go", || {
            self.0.try_get("/api/v1/namespaces/volgrow").is_err()
        });
    }

    /// Installs a release, or upgrades to it, and waits until it is ready.
    pub fn upgrade_to(&self, release: &Release) {
        *lock(&self.0.agent.altered) = true;
        let root = format!("--set=kubeletRoot={KUBELET_ROOT}");
        self.0.install_chart_from(&release.chart, &[&root]);
        self.wait_until_ready();
    }

    /// Starts a new agent after [`stop`](Self::stop), configured as the last one was.
    pub fn start(&self) {
        let arguments = lock(&self.0.agent.extra_arguments).clone();
        self.0
            .helm(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
    }

    /// Waits for the rollout, and for the agent to be ready.
    pub fn wait_until_ready(&self) {
        eventually("the agent to be ready", || {
            let set = self.0.get(DAEMON_SET);
            let pod = self.pod().unwrap_or_default();
            let container = &pod["status"]["containerStatuses"][0];
            let (restarts, last_exit) = (
                container["restartCount"].as_u64(),
                &container["lastState"]["terminated"]["exitCode"],
            );
            let failing = restarts > Some(0) && matches!(last_exit.as_u64(), Some(1..128));
            let current = set["status"]["observedGeneration"] == set["metadata"]["generation"]
                && set["status"]["updatedNumberScheduled"] == 1
                && pod["metadata"]["deletionTimestamp"].is_null();
            assert!(
                !(current && failing),
                "the agent keeps exiting\n{}",
                tail(&self.logs(), 20)
            );
            if current && holds(&pod, "Ready") {
                Ok(())
            } else {
                Err(pod["status"].to_string())
            }
        });
    }

    /// Undoes what the last test did. Done before a test rather than after, where it could not panic.
    pub(super) fn restore(&self) {
        self.resume();
        let mut altered = lock(&self.0.agent.altered);
        if *altered {
            lock(&self.0.agent.extra_arguments).clear();
            self.install(&[]);
            self.wait_until_ready();
            *altered = false;
        }
    }

    fn install(&self, arguments: &[&str]) {
        self.resume();
        let base = self.0.agent.base_arguments.iter().map(String::as_str);
        self.0
            .install_chart(&base.chain(arguments.iter().copied()).collect::<Vec<_>>());
    }

    fn field(&self, pointer: &str) -> String {
        let pod = self.pod().expect("an agent");
        pod.pointer(pointer)
            .and_then(Value::as_str)
            .expect(pointer)
            .into()
    }
}
