//! Keeps a digest of some Kubernetes objects up to date.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::Api;
use kube::runtime::watcher::Event;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::context::Context;
use super::list_and_watch::{self, Selection};
use super::load::Pauses;
use super::metrics::WatchHealth;
use super::reconnect;
use super::restart::Restarts;
use crate::claim::{annotation, setting_keys};
use crate::kubernetes::{Annotations, MetadataOnly, Object, Partial, explain};

/// Digests by namespace and name. They are boxed, since a map of one keeps room for eleven.
pub(super) type Objects<T> = BTreeMap<(String, String), Box<T>>;

/// The objects as they are, or `None` while the watch is broken: what may be outdated, such as a
/// pause that was just set, must not justify growth.
pub(super) type View<T> = watch::Receiver<Option<Objects<T>>>;

/// A running watch. It ends when dropped.
pub(super) struct Watch<T> {
    pub view: View<T>,
    _task: AbortOnDropHandle<()>,
}

/// The only object of a by-name watch, if there is one. The outer `None` is a broken watch.
pub(super) fn only<T: Clone>(view: &mut View<T>) -> Option<Option<T>> {
    let objects = view.borrow_and_update();
    Some(objects.as_ref()?.values().next().map(|it| T::clone(it)))
}

/// Follows the selected objects. Those for which `digest` gives nothing count as absent, and so do
/// those that cannot be read.
pub(super) fn follow<K, T>(
    api: Api<Object<K>>,
    selection: Selection,
    context: &Arc<Context>,
    resource: &'static str,
    digest: fn(K) -> Option<T>,
) -> Watch<T>
where
    K: Partial,
    T: PartialEq + Send + Sync + 'static,
{
    let digest = move |object: Object<K>| object.or_log().and_then(digest);
    spawn(api, selection, context, resource, digest)
}

/// Watches only volgrow's annotations on cluster-wide objects.
pub(super) fn annotations<K>(
    client: kube::Client,
    selection: Selection,
    context: &Arc<Context>,
) -> Watch<Annotations>
where
    K: k8s_openapi::Resource,
    MetadataOnly<K>: Partial,
{
    let (api, digest) = (Api::all(client), |object| Some(settings::<K>(object)));
    spawn(api, selection, context, K::URL_PATH_SEGMENT, digest)
}

/// What cannot be read may hold the narrowest policy, so it counts as that and not as absent.
fn settings<K>(object: Object<MetadataOnly<K>>) -> Annotations {
    let Some(object) = object.or_log() else {
        return Annotations::from([(annotation::POLICY.into(), "ignore".into())]);
    };
    setting_keys::ours(&object.metadata)
}

fn spawn<K, T>(
    api: Api<Object<K>>,
    selection: Selection,
    context: &Arc<Context>,
    resource: &'static str,
    digest: impl Fn(Object<K>) -> Option<T> + Send + Sync + 'static,
) -> Watch<T>
where
    K: Partial,
    T: PartialEq + Send + Sync + 'static,
{
    let (sender, view) = watch::channel(None);
    let restarts = Restarts::new(&context.metrics, "watch");
    let mut cache = Cache {
        sender,
        health: context.metrics.watch(resource),
        listing: Objects::new(),
    };
    let context = Arc::clone(context);
    let task = async move {
        let mut pauses = Pauses::default();
        loop {
            let started = Instant::now();
            let mut error = None;
            let following = async {
                let apply = |event| cache.apply(event, &digest);
                error = list_and_watch::run(&api, &selection, apply).await.err();
            };
            restarts.panics(following).await;
            cache.broke(error);
            pauses.reset_if_held(started.elapsed());
            pauses.wait().await;
            // Boxed, so that hundreds of healthy watches keep no room for it.
            Box::pin(reconnect::wait(&context)).await;
        }
    };
    Watch {
        view,
        _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())),
    }
}

struct Cache<T> {
    sender: watch::Sender<Option<Objects<T>>>,
    health: WatchHealth,
    listing: Objects<T>,
}

impl<T: PartialEq> Cache<T> {
    fn apply<K>(&mut self, event: Event<Object<K>>, digest: impl Fn(Object<K>) -> Option<T>) {
        match event {
            Event::Init => self.listing.clear(),
            Event::InitApply(object) => {
                let key = object.key();
                self.listing
                    .extend(digest(object).map(|digest| (key, Box::new(digest))));
            }
            Event::InitDone => {
                self.health.recovered();
                self.sender
                    .send_replace(Some(std::mem::take(&mut self.listing)));
            }
            Event::Apply(object) => self.set(object.key(), digest(object)),
            Event::Delete(object) => self.set(object.key(), None),
        }
    }

    fn set(&self, key: (String, String), digest: Option<T>) {
        self.sender.send_if_modified(|objects| {
            let Some(objects) = objects
                .as_mut()
                .filter(|known| known.get(&key).map(Box::as_ref) != digest.as_ref())
            else {
                return false;
            };
            match digest {
                Some(digest) => objects.insert(key, Box::new(digest)),
                None => objects.remove(&key),
            };
            true
        });
    }

    fn broke(&mut self, error: Option<kube::Error>) {
        self.sender.send_replace(None);
        let (resource, error) = (self.health.resource(), error.map(|error| explain(&error)));
        // One outage breaks hundreds of watches; only the first of each kind logs a warning.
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

#[cfg(test)]
mod tests {
    use k8s_openapi::api::storage::v1::StorageClass;

    use super::*;
    use crate::claim::{Defaults, Policy, Settings};

    #[test]
    fn an_unreadable_class_or_node_gives_the_narrowest_policy() {
        let json = r#"{"metadata": {"name": "a", "resourceVersion": "1", "annotations": 1}}"#;
        let unreadable = settings::<StorageClass>(serde_json::from_str(json).unwrap());
        let none = Annotations::new();
        let defaults = Defaults {
            widest: Policy::Grow,
            class: Policy::Grow,
            auto_grow: true,
            grow_lvm: false,
            stateful_sets: false,
        };
        for (class, node) in [(&unreadable, &none), (&none, &unreadable)] {
            let settings = Settings::resolve(defaults, class, node, &none);
            assert_eq!(settings.policy, Policy::Ignore);
        }
    }
}
