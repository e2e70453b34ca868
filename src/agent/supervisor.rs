//! Keeps one worker running for each claim that a pod on this node uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::Api;
use kube::runtime::watcher;
use tokio::sync::watch as channel;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::client::Lanes;
use super::watch::{self, Objects, View};
use super::worker::{self, NodeViews};
use super::{Context, Error, mounts, preflight};
use crate::claim::pod::{self, ClaimKey, Consumer, PodClaims};

pub(super) async fn run(context: Arc<Context>) -> Result<(), Error> {
    let Context { args, clients, .. } = &*context;
    let client = clients.for_requests();
    // From the watch cache, as kubelet lists: a consistent list scans every pod in etcd.
    let on_this_node = watcher::Config::default()
        .fields(&format!("spec.nodeName={}", args.node_name))
        .any_semantic();
    let pod_api = Api::all(client.clone());
    let pods = watch::follow(pod_api, on_this_node, &context, "pods", pod::digest);
    let node =
        watch::annotations::<Node>(client.clone(), watch::by_name(&args.node_name), &context);
    let classes = watch::annotations::<StorageClass>(client, watcher::Config::default(), &context);
    let (mount_sender, mounts) = channel::channel(None);

    let views = NodeViews {
        node: node.view.clone(),
        classes: classes.view.clone(),
        mounts,
    };
    let supervisor = Supervisor {
        context: Arc::clone(&context),
        views,
        lanes: Lanes::default(),
        users: BTreeMap::new(),
        relief: BTreeMap::new(),
    };
    tokio::select! {
        result = mounts::follow(args, mount_sender) => result.map_err(Error::MountTable),
        result = supervisor.follow(pods.view.clone()) => result,
    }
}

struct Supervisor {
    context: Arc<Context>,
    views: NodeViews,
    lanes: Lanes,
    /// Dropping a sender tells its worker to end.
    users: BTreeMap<ClaimKey, channel::Sender<Vec<Consumer>>>,
    /// For each claim's latest worker, which may outlive its sender to remove its report.
    /// Cancelled when it has ended, or when a successor takes over.
    relief: BTreeMap<ClaimKey, CancellationToken>,
}

impl Supervisor {
    async fn follow(mut self, mut pods: View<PodClaims>) -> Result<(), Error> {
        let mut first = true;
        while pods.changed().await.is_ok() {
            match pods.borrow_and_update().as_ref() {
                Some(pods) => {
                    if std::mem::take(&mut first) {
                        self.check_kubelet_root(pods)?;
                        self.context.metrics.set_started();
                    }
                    self.assign(pods)?;
                }
                // Any of the pods may be terminating by now, so the workers rest.
                None => self
                    .users
                    .values()
                    .for_each(|users| drop(users.send_replace(Vec::new()))),
            }
        }
        Ok(())
    }

    fn check_kubelet_root(&self, pods: &Objects<PodClaims>) -> Result<(), Error> {
        let running: Vec<&str> = pods
            .values()
            .filter(|pod| pod.has_directory)
            .map(|pod| &*pod.uid)
            .collect();
        preflight::holds_running_pods(&self.context.args.kubelet_root, &running)
    }

    fn assign(&mut self, pods: &Objects<PodClaims>) -> Result<(), Error> {
        let in_use = pod::consumers_by_claim(pods.values());
        self.users.retain(|claim, _| in_use.contains_key(claim));
        self.relief.retain(|_, relief| !relief.is_cancelled());
        for (claim, users) in in_use {
            match self.users.get(&claim) {
                Some(known) if *known.borrow() == users => {}
                Some(known) => drop(known.send_replace(users)),
                None => self.start_worker(claim, users)?,
            }
        }
        Ok(())
    }

    fn start_worker(&mut self, claim: ClaimKey, users: Vec<Consumer>) -> Result<(), Error> {
        let (sender, users) = channel::channel(users);
        let client = self.context.clients.for_claim(&mut self.lanes)?;
        let span = tracing::info_span!("claim", namespace = claim.0, pvc = claim.1);
        let relief = self.context.stopping.child_token();
        if let Some(predecessor) = self.relief.insert(claim.clone(), relief.clone()) {
            predecessor.cancel();
        }
        let worker = worker::run(
            Arc::clone(&self.context),
            claim.clone(),
            client,
            users,
            self.views.clone(),
            relief,
        );
        self.context.workers.spawn(worker.instrument(span));
        self.users.insert(claim, sender);
        Ok(())
    }
}
