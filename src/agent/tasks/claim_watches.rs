//! The watches that bear on one claim: its own, its PV's, its StatefulSet's, and those of the whole node.

use std::sync::Arc;

use kube::{Api, Client};
use tokio::sync::watch::Receiver;
use tokio::sync::watch::error::RecvError;

use super::context::Context;
use crate::agent::api::list_and_watch::Selection;
use crate::agent::api::watch::{self, Watch};
use crate::agent::decide::location::KubeletMounts;
use crate::agent::reconciler::{KnownClasses, Observed, Watched};
use crate::claim::pod::{ClaimKey, Consumer};
use crate::claim::{Annotations, BoundVolume, Claim, Malformed, StatefulSet};

/// What all claims on a node see alike. Each is `None` while it is not known.
#[derive(Clone)]
pub(crate) struct NodeViews {
    pub node: Receiver<Option<Annotations>>,
    pub classes: Receiver<Option<KnownClasses>>,
    pub mounts: Receiver<Option<KubeletMounts>>,
}

pub(crate) struct ClaimWatches {
    context: Arc<Context>,
    client: Arc<Client>,
    consumers: Receiver<Option<Vec<Consumer>>>,
    views: NodeViews,
    claim: Watch<Claim>,
    namespace: String,
    volume: Related<BoundVolume>,
    stateful_set: Related<StatefulSet>,
}

/// The watch of an object that another one names, from when that name is known.
struct Related<T>(Option<(String, Watch<T>)>);

impl<T: Clone> Related<T> {
    /// As [`watch::only`]. It starts the watch, or replaces that of another name.
    fn only(&mut self, name: &str, start: impl FnOnce(Selection) -> Watch<T>) -> Option<Option<T>> {
        self.0.take_if(|(watched, _)| watched != name);
        let (_, watch) = (self.0)
            .get_or_insert_with(|| (name.into(), start(Selection::by_name(name).lasting())));
        watch::only(&mut watch.view)
    }

    async fn changed(&mut self) -> Result<(), RecvError> {
        match &mut self.0 {
            Some((_, watch)) => watch.view.changed().await,
            None => std::future::pending().await,
        }
    }
}

impl ClaimWatches {
    pub(crate) fn start(
        context: Arc<Context>,
        (namespace, name): &ClaimKey,
        client: Arc<Client>,
        consumers: Receiver<Option<Vec<Consumer>>>,
        views: NodeViews,
    ) -> Self {
        let claims = Api::namespaced(Client::clone(&client), namespace);
        let claim = context
            .watcher
            .follow(claims, Selection::by_name(name).lasting(), |pvc| {
                readable(Claim::read(pvc))?
            });
        Self {
            context,
            client,
            consumers,
            views,
            claim,
            namespace: namespace.clone(),
            volume: Related(None),
            stateful_set: Related(None),
        }
    }

    pub(crate) fn observe(&mut self) -> Observed {
        let claim = watch::only(&mut self.claim.view);
        let volume = match &claim {
            Some(Some(claim)) => self.observe_volume(&claim.volume_name),
            _ => None,
        };
        let consumers = self.consumers.borrow_and_update().clone();
        let stateful_set = match &consumers {
            Some(consumers) => self.observe_stateful_set(consumers),
            None => None,
        };
        let node = self.views.node.borrow_and_update();
        let classes = self.views.classes.borrow_and_update();
        let mounts = self.views.mounts.borrow_and_update();
        let watched = Watched {
            consumers: consumers.as_deref(),
            claim,
            volume,
            stateful_set,
            node: node.as_ref(),
            classes: classes.as_ref(),
            mounts: mounts.as_ref(),
        };
        Observed::of(watched, &self.context.config)
    }

    fn observe_volume(&mut self, name: &str) -> Option<Option<BoundVolume>> {
        self.volume.only(name, |selection| {
            let volumes = Api::all(Client::clone(&self.client));
            let digest = |pv| readable(BoundVolume::read(pv));
            self.context.watcher.follow(volumes, selection, digest)
        })
    }

    /// Metadata alone would not tell which templates the set has.
    fn observe_stateful_set(&mut self, consumers: &[Consumer]) -> Option<Option<StatefulSet>> {
        let owner = consumers.iter().find_map(|pod| pod.stateful_set.as_ref());
        let Some(owner) = owner.filter(|_| self.context.config.defaults.stateful_sets) else {
            self.stateful_set = Related(None);
            return Some(None);
        };
        self.stateful_set.only(&owner.name, |selection| {
            let sets = Api::namespaced(Client::clone(&self.client), &self.namespace);
            let digest = |set| Some(StatefulSet::read(set));
            self.context.watcher.follow(sets, selection, digest)
        })
    }

    /// Waits until an observation may differ. Once the agent is stopping, none does.
    pub(crate) async fn changed(&mut self) {
        let changed = tokio::select! {
            changed = self.consumers.changed() => changed,
            changed = self.claim.view.changed() => changed,
            changed = self.volume.changed() => changed,
            changed = self.stateful_set.changed() => changed,
            changed = self.views.node.changed() => changed,
            changed = self.views.classes.changed() => changed,
            changed = self.views.mounts.changed() => changed,
        };
        if changed.is_err() {
            std::future::pending().await
        }
    }
}

fn readable<T>(read: Result<T, Malformed>) -> Option<T> {
    read.inspect_err(|error| tracing::warn!(%error, "skipping a claim whose size cannot be read"))
        .ok()
}
