//! Watches the node, and keeps one task running for each claim that a pod on it uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::Api;
use tokio::sync::watch::{Sender, channel};
use tracing::Instrument;

use super::claim_watches::{ClaimWatches, NodeViews};
use super::context::Context;
use super::preflight::{self, Error};
use super::task;
use crate::agent::api::client::ConnectionPool;
use crate::agent::api::list_and_watch::Selection;
use crate::agent::api::watch::{self, Objects, View};
use crate::agent::node::mounts;
use crate::agent::reconciler::KnownClasses;
use crate::agent::settings::Args;
use crate::claim::pod::{self, ClaimKey, Consumer, PodClaims};
use crate::claim::{Annotations, Class};

/// Several times what a node can attach, and well within the chart's memory limit.
const MOST_CLAIMS: usize = 1024;

pub(crate) async fn run(args: &Args, context: Arc<Context>) -> Result<(), Error> {
    let (watcher, name) = (&context.watcher, &args.node_name);
    let pods = watcher.follow(
        Api::all(watcher.clients.for_requests()),
        Selection::pods_on(name),
        pod::digest,
    );
    let node = watcher.node(name);
    let classes = watcher.classes();

    let (node_sender, class_sender) = (Sender::new(None), Sender::new(None));
    let mount_sender = Sender::new(None);
    let supervisor = Supervisor {
        context: Arc::clone(&context),
        views: NodeViews {
            node: node_sender.subscribe(),
            classes: class_sender.subscribe(),
            mounts: mount_sender.subscribe(),
        },
        connections: ConnectionPool::new(args.statefulsets),
        tasks: BTreeMap::new(),
    };
    tokio::select! {
        result = mounts::follow(args, mount_sender) => result.map_err(Error::MountTable),
        result = supervisor.follow(args, pods.view.clone()) => result,
        () = follow_node(node.view.clone(), node_sender, &context) => Ok(()),
        () = follow_classes(classes.view.clone(), class_sender) => Ok(()),
    }
}

/// Without its Node, the agent cannot know whether it has been paused.
async fn follow_node(
    mut view: View<Annotations>,
    sender: Sender<Option<Annotations>>,
    context: &Context,
) {
    while view.changed().await.is_ok() {
        let node = watch::only(&mut view);
        match node.as_ref().map(Option::is_none) {
            Some(is_gone) if !context.metrics.set_node_is_gone(is_gone) => {}
            Some(true) => tracing::error!(
                "the Node object has been deleted; no volume is served until kubelet registers it again"
            ),
            Some(false) => tracing::info!("the Node object is back"),
            None => {}
        }
        sender.send_replace(node.flatten());
    }
}

async fn follow_classes(mut view: View<Class>, sender: Sender<Option<KnownClasses>>) {
    let mut known = KnownClasses::default();
    while view.changed().await.is_ok() {
        let listed = view.borrow_and_update();
        for ((_, name), class) in listed.iter().flatten() {
            known.update(name, class);
        }
        sender.send_replace(listed.is_some().then(|| known.clone()));
    }
}

struct Supervisor {
    context: Arc<Context>,
    views: NodeViews,
    connections: ConnectionPool,
    /// The pods that use each claim; `None` while that is not known. A task ends by itself, which
    /// may be some time after its last pod.
    tasks: BTreeMap<ClaimKey, Sender<Option<Vec<Consumer>>>>,
}

impl Supervisor {
    async fn follow(mut self, args: &Args, mut pods: View<PodClaims>) -> Result<(), Error> {
        let mut first = true;
        while pods.changed().await.is_ok() {
            match pods.borrow_and_update().as_ref() {
                Some(pods) => {
                    if std::mem::take(&mut first) {
                        check_kubelet_root(args, pods)?;
                        self.context.metrics.set_started();
                    }
                    self.assign(pods)?;
                }
                // Any of the pods may be terminating by now.
                None => (self.tasks.values()).for_each(|task| drop(task.send_replace(None))),
            }
        }
        Ok(())
    }

    fn assign(&mut self, pods: &Objects<PodClaims>) -> Result<(), Error> {
        let served = pod::within(pods.values().map(Box::as_ref), MOST_CLAIMS);
        if served.len() < pods.len() {
            tracing::warn!(
                "the node's pods name over {MOST_CLAIMS} claims; those that name the most are not served"
            );
        }
        let mut in_use = pod::consumers_by_claim(served);
        self.tasks.retain(|_, task| !task.is_closed());
        for (claim, task) in &self.tasks {
            let consumers = Some(in_use.remove(claim).unwrap_or_default());
            if *task.borrow() != consumers {
                task.send_replace(consumers);
            }
        }
        for (claim, consumers) in in_use {
            self.start_task(claim, consumers)?;
        }
        Ok(())
    }

    fn start_task(&mut self, claim: ClaimKey, consumers: Vec<Consumer>) -> Result<(), Error> {
        let (context, views) = (&self.context, self.views.clone());
        let client = context.watcher.clients.for_claim(&mut self.connections)?;
        let (sender, consumers) = channel(Some(consumers));
        let span = tracing::info_span!("claim", namespace = claim.0, pvc = claim.1);
        let watches = span.in_scope(|| {
            ClaimWatches::start(Arc::clone(context), &claim, client, consumers, views)
        });
        let task = task::run(Arc::clone(context), claim.clone(), watches);
        context.tasks.spawn(task.instrument(span));
        self.tasks.insert(claim, sender);
        Ok(())
    }
}

fn check_kubelet_root(args: &Args, pods: &Objects<PodClaims>) -> Result<(), Error> {
    let running = pods.values().filter(|pod| pod.has_directory);
    let uids: Vec<&str> = running.map(|pod| &*pod.uid).collect();
    preflight::holds_running_pods(&args.kubelet_root, &uids)
}
