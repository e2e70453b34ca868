//! Gathers all that a worker decides on into one value.

use std::sync::Arc;

use kube::{Api, Client};
use tokio::sync::watch::Receiver;

use crate::agent::disks::Job;
use crate::agent::kubelet::KubeletMounts;
use crate::agent::watch::{self, View, Watch};
use crate::agent::{Args, Context};
use crate::claim::pod::{ClaimKey, Consumer};
use crate::claim::{
    Annotations, BoundVolume, Claim, Expansion, Malformed, Policy, Settings, Situation,
};
use crate::stack::{Mount, Options};

/// What all workers on a node see alike.
#[derive(Clone)]
pub(in crate::agent) struct NodeViews {
    pub node: View<Annotations>,
    pub classes: View<Annotations>,
    pub mounts: Receiver<Option<KubeletMounts>>,
}

/// A volume that is in use here, block-backed and not ignored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Inputs {
    pub situation: Situation,
    pub mount: Mount,
    pub users: Vec<Consumer>,
}

impl Inputs {
    pub(super) fn job(&self, args: &Args) -> Job {
        let options = Options {
            wanted: Some(self.situation.expansion.target),
            grow_partition: self.situation.settings.grow_partition,
            assume_backports: args.assume_backports,
            host_root: args.host_root.clone(),
        };
        Job {
            mount: self.mount.clone(),
            raw_block: self.situation.volume.raw_block,
            options,
        }
    }
}

pub(super) struct Sources {
    context: Arc<Context>,
    client: Arc<Client>,
    users: Receiver<Vec<Consumer>>,
    views: NodeViews,
    claim: Watch<Claim>,
    /// By the PV's name, once the claim is bound.
    volume: Option<(String, Watch<BoundVolume>)>,
    /// As last seen. A class is changed by deleting it first, and that must not lift its policy.
    class: Annotations,
    /// Whether the last snapshot was withheld by the policy `ignore`.
    pub ignored: bool,
}

impl Sources {
    pub(super) fn new(
        context: Arc<Context>,
        (namespace, name): &ClaimKey,
        client: Arc<Client>,
        users: Receiver<Vec<Consumer>>,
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
            users,
            views,
            claim,
            volume: None,
            class: Annotations::new(),
            ignored: false,
        }
    }

    /// The claim and its PV, if each names the other.
    pub(super) fn bound_pair(&mut self) -> Option<(Claim, BoundVolume)> {
        let claim = watch::only(&self.claim.view)?;
        self.volume.take_if(|(name, _)| *name != claim.volume_name);
        let (_, volume) = self.volume.get_or_insert_with(|| {
            let volumes = Api::all(Client::clone(&self.client));
            let by_name = watch::lasting(&claim.volume_name);
            (
                claim.volume_name.clone(),
                watch::follow(volumes, by_name, &self.context, "persistentvolumes", |pv| {
                    readable(BoundVolume::read(pv))
                }),
            )
        });
        let volume = watch::only(&volume.view)
            .filter(|volume| volume.claim_uid.as_ref() == Some(&claim.uid))?;
        Some((claim, volume))
    }

    /// Whether a missing pair may only be out of sight.
    pub(super) fn is_blind(&self) -> bool {
        let volume = self.volume.as_ref();
        self.claim.view.borrow().is_none()
            || volume.is_some_and(|(_, volume)| volume.view.borrow().is_none())
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.users.has_changed().is_ok()
    }

    /// `None` when there is nothing to look after, or something is not known for sure.
    pub(super) fn snapshot(&mut self) -> Option<Inputs> {
        self.ignored = false;
        if !self.is_in_use() {
            return None;
        }
        let (claim, volume) = self.bound_pair()?;
        let args = &self.context.args;

        let class_key = (String::new(), volume.class.clone().unwrap_or_default());
        if let Some(class) = self.views.classes.borrow().as_ref()?.get(&class_key) {
            self.class.clone_from(class);
        }
        let node = watch::only(&self.views.node)?;
        let settings = Settings::resolve(args.defaults(), &self.class, &node, &claim.annotations);
        if settings.policy == Policy::Ignore {
            self.ignored = true;
            return None;
        }

        let mut users = self.users.borrow().clone();
        users
            .retain(|user| !user.ephemeral || claim.controller_uid.as_ref() == Some(&user.pod_uid));
        let location = self
            .views
            .mounts
            .borrow()
            .as_ref()?
            .locate(&volume, &users)?;
        let expansion = Expansion::of(&claim, &volume, args.expand_local);
        let situation = Situation {
            claim,
            volume,
            expansion,
            settings,
            restriction: location.restriction,
            expand_local: args.expand_local,
        };
        Some(Inputs {
            situation,
            mount: location.mount,
            users,
        })
    }

    /// Waits until a snapshot may differ. Returns whether the claim is still in use here.
    pub(super) async fn changed(&mut self) -> bool {
        let volume = async {
            match &mut self.volume {
                Some((_, volume)) => volume.view.changed().await,
                None => std::future::pending().await,
            }
        };
        let changed = tokio::select! {
            changed = self.users.changed() => changed,
            changed = self.claim.view.changed() => changed,
            changed = volume => changed,
            changed = self.views.node.changed() => changed,
            changed = self.views.classes.changed() => changed,
            changed = self.views.mounts.changed() => changed,
        };
        changed.is_ok()
    }
}

fn readable<T>(read: Result<T, Malformed>) -> Option<T> {
    read.inspect_err(|error| tracing::warn!(%error, "skipping a claim whose size cannot be read"))
        .ok()
}
