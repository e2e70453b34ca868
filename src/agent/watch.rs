//! Keeps a digest of some Kubernetes objects up to date.

use std::collections::BTreeMap;
use std::fmt::Debug;

use futures::TryStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Context;
use super::load::{FIRST_RETRY, LAST_RETRY, jittered};
use super::metrics::WatchHealth;
use crate::kubernetes::explain;

/// Digests by namespace and name.
pub(super) type Objects<T> = BTreeMap<(String, String), T>;

/// The objects as they are, or `None` while the watch is broken: what may be outdated, such as a
/// pause that was just set, must not justify growth.
pub(super) type View<T> = watch::Receiver<Option<Objects<T>>>;

/// A running watch. It ends when dropped.
pub(super) struct Watch<T> {
    pub view: View<T>,
    _task: AbortOnDropHandle<()>,
}

/// Selects one object. The API server indexes such watches, so their cost ignores the cluster's size.
pub(super) fn by_name(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

/// Leaves a watch's lifetime to the server, which picks 30 to 60 minutes. The node's three watches
/// are renewed every five, which finds a stalled one; for every claim, that would be real load.
pub(super) fn lasting(name: &str) -> watcher::Config {
    by_name(name).timeout(0)
}

/// The only object of a by-name watch.
pub(super) fn only<T: Clone>(view: &View<T>) -> Option<T> {
    view.borrow().as_ref()?.values().next().cloned()
}

/// Follows the selected objects. Those for which `digest` gives nothing count as absent.
pub(super) fn follow<K, T>(
    api: Api<K>,
    selection: watcher::Config,
    context: &Context,
    resource: &'static str,
    digest: fn(K) -> Option<T>,
) -> Watch<T>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    T: PartialEq + Send + Sync + 'static,
{
    let (sender, view) = watch::channel(None);
    let slot = context.slot;
    let mut follower = Follower {
        sender,
        health: context.metrics.watch(resource),
        digest,
        listing: Objects::new(),
    };
    let task = async move {
        let mut delay = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let events = watcher(api.clone(), selection.clone());
            let ended = events
                .try_for_each(|event| {
                    follower.apply(event);
                    std::future::ready(Ok(()))
                })
                .await;
            follower.broke(ended.err());
            if started.elapsed() > LAST_RETRY {
                delay = FIRST_RETRY;
            }
            tokio::time::sleep(jittered(delay).saturating_add(slot)).await;
            delay = delay.saturating_mul(2).min(LAST_RETRY);
        }
    };
    Watch {
        view,
        _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())),
    }
}

struct Follower<K, T> {
    sender: watch::Sender<Option<Objects<T>>>,
    health: WatchHealth,
    digest: fn(K) -> Option<T>,
    listing: Objects<T>,
}

impl<K: Resource, T: PartialEq> Follower<K, T> {
    fn apply(&mut self, event: Event<K>) {
        let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
        match event {
            Event::Init => self.listing.clear(),
            Event::InitApply(object) => {
                let key = key(&object);
                self.listing
                    .extend((self.digest)(object).map(|digest| (key, digest)));
            }
            Event::InitDone => {
                self.health.recovered();
                self.sender
                    .send_replace(Some(std::mem::take(&mut self.listing)));
            }
            Event::Apply(object) => self.set(key(&object), (self.digest)(object)),
            Event::Delete(object) => self.set(key(&object), None),
        }
    }

    fn set(&self, key: (String, String), digest: Option<T>) {
        self.sender.send_if_modified(|objects| {
            let Some(objects) = objects
                .as_mut()
                .filter(|known| known.get(&key) != digest.as_ref())
            else {
                return false;
            };
            match digest {
                Some(digest) => objects.insert(key, digest),
                None => objects.remove(&key),
            };
            true
        });
    }

    fn broke(&mut self, error: Option<watcher::Error>) {
        self.sender.send_replace(None);
        let (resource, error) = (self.health.resource(), error.map(|error| explain(&error)));
        // One outage breaks hundreds of watches; the first of each kind speaks for them.
        if self.health.broke() {
            tracing::warn!(
                resource,
                error,
                "a watch broke; its volumes wait until it is back"
            );
        } else {
            tracing::debug!(resource, error, "a watch broke");
        }
    }
}

/// Watches only the annotations of cluster-wide objects.
pub(super) fn annotations<K>(
    client: kube::Client,
    selection: watcher::Config,
    context: &Context,
) -> Watch<crate::claim::Annotations>
where
    K: k8s_openapi::Resource + Resource<DynamicType = ()> + Clone + Debug + Send + Sync + 'static,
    kube::core::PartialObjectMeta<K>: DeserializeOwned,
{
    let api = Api::<kube::core::PartialObjectMeta<K>>::all(client);
    follow(api, selection, context, K::URL_PATH_SEGMENT, |object| {
        let mut annotations = object.metadata.annotations.unwrap_or_default();
        annotations.retain(|key, _| key.starts_with(crate::claim::annotation::PREFIX));
        Some(annotations)
    })
}
