//! The watches that bear on one claim: its own, its PV's, and those of the whole node.

use std::sync::Arc;

use kube::{Api, Client};
use tokio::sync::watch::Receiver;

use super::context::Context;
use super::kubelet::KubeletMounts;
use super::reconciler::{KnownClasses, Observed, Watched};
use super::watch::{self, Watch};
use crate::claim::pod::{ClaimKey, Consumer};
use crate::claim::{Annotations, BoundVolume, Claim, Malformed};

/// What all claims on a node see alike. Each is `None` while it is not known.
#[derive(Clone)]
pub(super) struct NodeViews {
    pub node: Receiver<Option<Annotations>>,
    pub classes: Receiver<Option<KnownClasses>>,
    pub mounts: Receiver<Option<KubeletMounts>>,
}

pub(super) struct ClaimWatches {
    context: Arc<Context>,
    client: Arc<Client>,
    consumers: Receiver<Option<Vec<Consumer>>>,
    views: NodeViews,
    claim: Watch<Claim>,
    /// By the PV's name, once the claim is bound.
    volume: Option<(String, Watch<BoundVolume>)>,
}

impl ClaimWatches {
    pub(super) fn start(
        context: Arc<Context>,
        (namespace, name): &ClaimKey,
        client: Arc<Client>,
        consumers: Receiver<Option<Vec<Consumer>>>,
        views: NodeViews,
    ) -> Self {
        let claims = Api::namespaced(Client::clone(&client), namespace);
        let claim = watch::follow(
            claims,
            watch::lasting(name),
            &context,
            "persistentvolumeclaims",
            |pvc| readable(Claim::read(pvc))?,
        );
        Self {
            context,
            client,
            consumers,
            views,
            claim,
            volume: None,
        }
    }

    pub(super) fn observe(&mut self) -> Observed {
        let claim = watch::only(&mut self.claim.view);
        let volume = match &claim {
            Some(Some(claim)) => watch::only(&mut self.watch_volume(&claim.volume_name).view),
            _ => None,
        };
        let consumers = self.consumers.borrow_and_update();
        let node = self.views.node.borrow_and_update();
        let classes = self.views.classes.borrow_and_update();
        let mounts = self.views.mounts.borrow_and_update();
        let watched = Watched {
            consumers: consumers.as_deref(),
            claim,
            volume,
            node: node.as_ref(),
            classes: classes.as_ref(),
            mounts: mounts.as_ref(),
        };
        Observed::of(watched, &self.context.config)
    }

    fn watch_volume(&mut self, name: &str) -> &mut Watch<BoundVolume> {
        self.volume.take_if(|(watched, _)| watched != name);
        let (_, volume) = self.volume.get_or_insert_with(|| {
            let volumes = Api::all(Client::clone(&self.client));
            let volume = watch::follow(
                volumes,
                watch::lasting(name),
                &self.context,
                "persistentvolumes",
                |pv| readable(BoundVolume::read(pv)),
            );
            (name.into(), volume)
        });
        volume
    }

    /// Waits until an observation may differ. Once the agent is stopping, none does.
    pub(super) async fn changed(&mut self) {
        let volume = async {
            match &mut self.volume {
                Some((_, volume)) => volume.view.changed().await,
                None => std::future::pending().await,
            }
        };
        let changed = tokio::select! {
            changed = self.consumers.changed() => changed,
            changed = self.claim.view.changed() => changed,
            changed = volume => changed,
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
