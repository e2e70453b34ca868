//! A control plane, and a guest as its one node.

mod agent;
mod node;
mod release;

use std::ops::Deref;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::Value;

use crate::host::{self, Sandbox, tail};
use crate::{ControlPlane, Guest, Namespace, eventually};
pub use agent::Agent;
pub(crate) use node::API_SERVER;
pub use release::Release;

pub const NODE: &str = "node-1";
/// Not the default, so that nothing can come to depend on that.
pub const KUBELET_ROOT: &str = "/var/lib/lab/kubelet";
pub(crate) const IMAGE: &str = "localhost/lab:1";

/// Tests that change the agent for everyone take this for writing, and all others for reading.
static AGENT_LOCK: RwLock<()> = RwLock::new(());

pub(crate) enum AgentGuard {
    Shared {
        _guard: RwLockReadGuard<'static, ()>,
    },
    Exclusive {
        _guard: RwLockWriteGuard<'static, ()>,
    },
}

/// A real cluster. It has all the methods of its [`ControlPlane`]. Clones are handles to the same one.
#[derive(Clone)]
pub struct Cluster {
    plane: ControlPlane,
    guest: Guest,
    agent: Arc<agent::Installation>,
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl Cluster {
    /// The cluster that all tests of this program share, with volgrow installed from the chart.
    ///
    /// Its kubelet syncs pods only hourly, so a claim that completes was prompted to. When a
    /// test ends, the writes to its claims are checked against [the models](crate::model).
    ///
    /// Every installation in it gets these helm arguments. The first call decides.
    pub fn shared(helm_arguments: &[&str]) -> &'static Self {
        static SHARED: OnceLock<Result<Cluster, String>> = OnceLock::new();
        host::start_once(&SHARED, || {
            let cluster = Self::start(helm_arguments, "1h", true);
            cluster.helm(&[]);
            cluster
        })
    }

    /// A shared cluster of stock Kubernetes: volgrow is not installed until [`helm`](Self::helm) is called.
    pub fn stock() -> &'static Self {
        static SHARED: OnceLock<Result<Cluster, String>> = OnceLock::new();
        host::start_once(&SHARED, Self::start_stock)
    }

    /// [`stock`](Self::stock), but the caller's own: it ends when dropped.
    pub fn start_stock() -> Self {
        Self::start(&[], "1m", false)
    }

    fn start(helm_arguments: &[&str], pod_sync_period: &str, check_models: bool) -> Self {
        let sandbox = Arc::new(Sandbox::with_own_network());
        let (guest, plane) = std::thread::scope(|scope| {
            let guest = scope.spawn(|| node::boot(Arc::clone(&sandbox)));
            let plane = ControlPlane::start_in(Arc::clone(&sandbox), check_models);
            let mut scheduler = plane.start_component("scheduler", &[]);
            std::thread::spawn(move || scheduler.wait());
            (
                guest
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                plane,
            )
        });
        let cluster = Self {
            plane,
            guest,
            agent: Arc::new(agent::Installation::new(helm_arguments)),
        };
        cluster.configure_kubelet(pod_sync_period);
        cluster.start_kubelet();
        eventually("the node to be ready", || {
            if cluster
                .try_get(&format!("/api/v1/nodes/{NODE}"))
                .is_ok_and(|node| holds(&node, "Ready"))
            {
                return Ok(());
            }
            let log = cluster
                .guest
                .read("/var/log/kubelet.log")
                .unwrap_or_default();
            assert!(
                !log.contains("command failed"),
                "kubelet failed\n{}",
                tail(&log, 20)
            );
            Err(tail(&log, 10))
        });
        cluster
    }

    /// The node.
    pub fn guest(&self) -> &Guest {
        &self.guest
    }

    /// A namespace for one test, which runs beside other tests. Call it first, and once a test:
    /// for a second namespace use [`Namespace::sibling`].
    pub fn namespace(&self) -> Namespace {
        let _guard = AGENT_LOCK.read().unwrap_or_else(PoisonError::into_inner);
        let agent_guard = AgentGuard::Shared { _guard };
        self.agent().restore();
        Namespace::new(self.plane.clone(), Some(self.clone()), Some(agent_guard))
    }

    /// A namespace for a test that runs alone, so that it may reconfigure, pause or stop the agent.
    /// The next test finds the agent as first installed.
    pub fn exclusive_namespace(&self) -> Namespace {
        self.alone(|| self.agent().restore())
    }

    /// The same, with an agent that [`helm`](Self::helm) has given these arguments.
    pub fn exclusive_namespace_with(&self, helm_arguments: &[&str]) -> Namespace {
        self.alone(|| self.helm(helm_arguments))
    }

    fn alone(&self, install: impl FnOnce()) -> Namespace {
        let _guard = AGENT_LOCK.write().unwrap_or_else(PoisonError::into_inner);
        let agent_guard = AgentGuard::Exclusive { _guard };
        install();
        Namespace::new(self.plane.clone(), Some(self.clone()), Some(agent_guard))
    }

    /// A namespace with a name for people.
    pub fn named_namespace(&self, name: &str) -> Namespace {
        Namespace::named(name.into(), self.plane.clone(), Some(self.clone()), None)
    }

    pub fn agent(&self) -> Agent<'_> {
        Agent::of(self)
    }
}

/// Whether an object has this condition, and it is true.
pub(crate) fn holds(object: &Value, condition: &str) -> bool {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|found| found["type"] == condition && found["status"] == "True")
}
