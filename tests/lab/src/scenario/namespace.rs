//! One test's namespace.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{ClaimBuilder, PodBuilder, Source, StatefulSet, storage_class, text};
use crate::cluster::AgentGuard;
use crate::host::{next_number, tail};
use crate::model::assert_models_conform;
use crate::{Cluster, ControlPlane, Write, eventually};

/// Deleted when dropped. If the test is failing, its claims, pods, events, writes and the
/// matching lines of the agent's and kubelet's logs are printed first.
pub struct Namespace {
    scope: Arc<Scope>,
    _agent_guard: Option<AgentGuard>,
}

/// What a namespace shares with its claims and pods.
pub(super) struct Scope {
    pub(super) name: String,
    pub(super) api: ControlPlane,
    pub(super) cluster: Option<Cluster>,
    explained: AtomicBool,
}

#[derive(Clone, Debug)]
pub struct Event {
    /// Of the object that it is about.
    pub name: String,
    pub warning: bool,
    pub reason: String,
    pub message: String,
    /// The reporting component.
    pub source: String,
    pub count: u64,
}

impl Namespace {
    pub(crate) fn new(
        api: ControlPlane,
        cluster: Option<Cluster>,
        agent_guard: Option<AgentGuard>,
    ) -> Self {
        // Of fixed width, so that no name is the start of another in a log.
        Self::named(
            format!("test-{:04}", next_number()),
            api,
            cluster,
            agent_guard,
        )
    }

    pub(crate) fn named(
        name: String,
        api: ControlPlane,
        cluster: Option<Cluster>,
        agent_guard: Option<AgentGuard>,
    ) -> Self {
        // Privileged for hostNetwork, which spares each pod the slow network plugins.
        let labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        let scope = Scope::new(name, api, cluster);
        eventually("the default service account", || {
            scope.api.try_get(&scope.path("serviceaccounts/default"))
        });
        Self {
            scope,
            _agent_guard: agent_guard,
        }
    }

    pub fn name(&self) -> &str {
        &self.scope.name
    }

    /// Another namespace for the same test.
    pub fn sibling(&self) -> Self {
        Self::new(self.scope.api.clone(), self.scope.cluster.clone(), None)
    }

    /// Describes a claim with a PV and a class of its own: `ns.claim(&disk, GIB).block().create()`.
    pub fn claim(&self, source: impl Into<Source>, bytes: u64) -> ClaimBuilder {
        ClaimBuilder::new(Arc::clone(&self.scope), source.into(), bytes)
    }

    /// Describes a StatefulSet whose claims request `bytes`, and makes their class.
    pub fn stateful_set(&self, replicas: u32, bytes: u64) -> StatefulSet {
        let class = self.scope.new_name("class");
        self.scope
            .api
            .create(&storage_class(&class, "kubernetes.io/no-provisioner"));
        self.stateful_set_in(&class, replicas, bytes)
    }

    /// The same in a class that exists.
    pub fn stateful_set_in(&self, class: &str, replicas: u32, bytes: u64) -> StatefulSet {
        StatefulSet::new(Arc::clone(&self.scope), class.into(), replicas, bytes)
    }

    /// Describes a writer pod whose volume has any source, such as `{"ephemeral": ...}`.
    pub fn pod(&self, volume_source: Value) -> PodBuilder {
        PodBuilder::new(Arc::clone(&self.scope), volume_source, false)
    }

    pub fn events(&self) -> Vec<Event> {
        self.scope.events()
    }

    /// The warnings among the events, but for the one with which Kubernetes 1.30 greets every request.
    pub fn warnings(&self) -> Vec<Event> {
        self.events()
            .into_iter()
            .filter(|event| event.warning && event.reason != "ExternalExpanding")
            .collect()
    }

    /// Every write to this namespace's objects and to its claims' PVs, oldest first.
    pub fn audit(&self) -> Vec<Write> {
        self.scope.api.audit(self.name())
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        self.scope.explain_failure();
        self.scope
            .api
            .delete(&format!("/api/v1/namespaces/{}", self.name()));
        if self.scope.cluster.is_some() && !std::thread::panicking() {
            let log = self.scope.api.log("audit");
            assert_models_conform(log.lines().filter(|line| line.contains(self.name())));
        }
    }
}

impl Scope {
    pub(super) fn new(name: String, api: ControlPlane, cluster: Option<Cluster>) -> Arc<Self> {
        Arc::new(Self {
            name,
            api,
            cluster,
            explained: AtomicBool::new(false),
        })
    }

    pub(super) fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.name)
    }

    /// A name that is unique in the cluster, and that a search for the namespace's name finds.
    pub(super) fn new_name(&self, kind: &str) -> String {
        format!("{}-{kind}{}", self.name, next_number())
    }

    pub(super) fn events(&self) -> Vec<Event> {
        let field = |value: &Value| text(value).unwrap_or_default();
        let event = |event: &Value| Event {
            name: field(&event["involvedObject"]["name"]),
            warning: event["type"] == "Warning",
            reason: field(&event["reason"]),
            message: field(&event["message"]),
            source: text(&event["source"]["component"])
                .unwrap_or_else(|| field(&event["reportingComponent"])),
            count: event["count"].as_u64().unwrap_or(1),
        };
        self.api
            .list(&self.path("events"))
            .iter()
            .map(event)
            .collect()
    }

    /// Called by every `Drop`, so that the first one sees the scene untouched.
    pub(super) fn explain_failure(&self) {
        if std::thread::panicking() && !self.explained.swap(true, Ordering::Relaxed) {
            let _ = catch_unwind(AssertUnwindSafe(|| self.explain()));
        }
    }

    fn explain(&self) {
        for claim in self.api.list(&self.path("persistentvolumeclaims")) {
            let (metadata, request) = (
                &claim["metadata"],
                &claim["spec"]["resources"]["requests"]["storage"],
            );
            eprintln!(
                "--- claim {} requests {request}\n{:#}\n{}",
                metadata["name"], metadata["annotations"], claim["status"]
            );
        }
        for pod in self.api.list(&self.path("pods")) {
            let (metadata, status) = (&pod["metadata"], &pod["status"]);
            let state = &status["containerStatuses"][0]["state"];
            eprintln!(
                "--- pod {} {} {state} {}",
                metadata["name"], status["phase"], metadata["annotations"]
            );
        }
        eprintln!("--- events");
        for Event {
            name,
            reason,
            message,
            source,
            count,
            ..
        } in self.events()
        {
            eprintln!("{name} {reason} x{count} from {source}: {message}");
        }
        eprintln!("--- writes to claims, volumes and pods");
        let writes = self
            .api
            .audit(&self.name)
            .into_iter()
            .filter(|write| write.resource.starts_with('p'));
        let lines = writes.map(
            |Write {
                 time,
                 user,
                 verb,
                 resource,
                 name,
                 code,
                 ..
             }| format!("{time} {user} {verb} {resource} {name} {code}\n"),
        );
        eprintln!("{}", tail(&lines.collect::<String>(), 25));
        if let Some(cluster) = &self.cluster {
            let log = cluster.agent().logs();
            let lines: Vec<_> = log
                .lines()
                .filter(|line| line.contains(&self.name) || !line.contains("test-"))
                .collect();
            eprintln!("--- agent\n{}", tail(&lines.join("\n"), 30));
            let log = cluster.kubelet_log(&self.name);
            let is_routine = |line: &str| line.starts_with('I') && line.contains("pod_workers.go");
            let log: Vec<_> = log.lines().filter(|line| !is_routine(line)).collect();
            let lines: Vec<_> = tail(&log.join("\n"), 12)
                .lines()
                .map(|line| line.chars().take(400).collect::<String>())
                .collect();
            eprintln!("--- kubelet\n{}", lines.join("\n"));
        }
    }
}
