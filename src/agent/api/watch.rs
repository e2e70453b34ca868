//! Keeps a digest of some Kubernetes objects up to date.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::client::Clients;
use super::list_and_watch::{self, Event, Selection};
use super::load::Pauses;
use crate::agent::telemetry::metrics::{Metrics, WatchHealth};
use crate::agent::telemetry::restart::Restarts;
use crate::claim::settings::keys;
use crate::claim::{Class, StorageClass};
use crate::kubernetes::{Annotations, MetadataOnly, Object, Partial, explain};

/// A watch that resumes sends half the requests of one that lists, so it waits this share as long.
const RESUMING: f64 = 0.625;

/// Digests by namespace and name. They are boxed, since a map of one keeps room for eleven.
pub(crate) type Objects<T> = BTreeMap<(String, String), Box<T>>;

/// The objects as they are, or `None` while the watch is broken: what may be outdated, such as a
/// pause that was just set, must not justify growth.
pub(crate) type View<T> = watch::Receiver<Option<Objects<T>>>;

/// A running watch. It ends when dropped.
pub(crate) struct Watch<T> {
    pub view: View<T>,
    _task: AbortOnDropHandle<()>,
}

/// The only object of a by-name watch, if there is one. The outer `None` is a broken watch.
pub(crate) fn only<T: Clone>(view: &mut View<T>) -> Option<Option<T>> {
    let objects = view.borrow_and_update();
    Some(objects.as_ref()?.values().next().map(|it| T::clone(it)))
}

/// What all of a node's watches share.
pub(crate) struct Watcher {
    pub clients: Clients,
    pub metrics: Arc<Metrics>,
    /// This node's place among all nodes, which an outage reaches at one instant.
    pub delay: Duration,
    /// Whether a volume here is about to fill. An expansion can wait for kubelet; that cannot.
    pub is_urgent: watch::Receiver<bool>,
}

impl Watcher {
    /// Follows the selected objects. Those for which `digest` gives nothing count as absent, and so
    /// do those that cannot be read.
    pub(crate) fn follow<K: Partial, T: PartialEq + Send + Sync + 'static>(
        self: &Arc<Self>,
        api: Api<Object<K>>,
        selection: Selection,
        digest: fn(K) -> Option<T>,
    ) -> Watch<T> {
        self.spawn(api, selection, move |object| {
            object.or_log().and_then(digest)
        })
    }

    /// Watches only volgrow's annotations on the Node.
    pub(crate) fn node(self: &Arc<Self>, name: &str) -> Watch<Annotations> {
        let api = Api::all(self.clients.for_requests());
        self.spawn(api, Selection::by_name(name), |it| Some(node_settings(it)))
    }

    pub(crate) fn classes(self: &Arc<Self>) -> Watch<Class> {
        let api = Api::all(self.clients.for_requests());
        self.spawn(api, Selection::default(), |it| Some(class(it)))
    }

    fn spawn<K: Partial, T: PartialEq + Send + Sync + 'static>(
        self: &Arc<Self>,
        api: Api<Object<K>>,
        selection: Selection,
        digest: impl Fn(Object<K>) -> Option<T> + Send + Sync + 'static,
    ) -> Watch<T> {
        let (sender, view) = watch::channel(None);
        let (watcher, restarts) = (Arc::clone(self), Restarts::new(&self.metrics, "watch"));
        let mut cache = Cache {
            sender,
            health: self
                .metrics
                .watch(<K::Kind as k8s_openapi::Resource>::URL_PATH_SEGMENT),
            hidden: Objects::new(),
        };
        let task = async move {
            let (mut pauses, mut version) = (Pauses::default(), None);
            loop {
                let (started, mut error) = (Instant::now(), None);
                let following = async {
                    let apply = |event| cache.apply(event, &digest);
                    error = list_and_watch::run(&api, &selection, &mut version, apply)
                        .await
                        .err();
                };
                restarts.panics(following).await;
                version.take_if(|_| !error.as_ref().is_some_and(can_resume));
                cache.broke(error);
                pauses.reset_if_held(started.elapsed());
                pauses.wait().await;
                // Boxed, so that hundreds of healthy watches keep no room for it.
                Box::pin(watcher.wait_for_turn(version.is_some())).await;
            }
        };
        Watch {
            view,
            _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())),
        }
    }

    async fn wait_for_turn(&self, resumes: bool) {
        let delay = self.delay.mul_f64(if resumes { RESUMING } else { 1.0 });
        let _ = tokio::time::timeout(delay, self.is_urgent.clone().wait_for(|&it| it)).await;
        self.clients.unpaused().await;
    }
}

/// Not from a version that the server has forgotten (410) or has yet to reach (504), nor past an
/// event that cannot be read.
fn can_resume(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => !matches!(status.code, 410 | 504),
        other => !matches!(other, kube::Error::SerdeError(_)),
    }
}

fn class(object: Object<StorageClass>) -> Class {
    object.or_log().map_or_else(Class::unreadable, Class::read)
}

fn node_settings(object: Object<MetadataOnly<Node>>) -> Annotations {
    let settings = object.or_log().map(|node| keys::ours(&node.metadata));
    settings.unwrap_or_else(|| Class::unreadable().settings)
}

struct Cache<T> {
    sender: watch::Sender<Option<Objects<T>>>,
    health: WatchHealth,
    /// The objects, while the view shows none.
    hidden: Objects<T>,
}

impl<T: PartialEq> Cache<T> {
    fn apply<K>(&mut self, event: Event<K>, digest: impl Fn(Object<K>) -> Option<T>) {
        match event {
            Event::Listing => self.hidden.clear(),
            Event::Apply(object) => self.set(object.key(), digest(object)),
            Event::Delete(object) => self.set(object.key(), None),
            Event::Current => {
                self.health.recovered();
                self.sender
                    .send_replace(Some(std::mem::take(&mut self.hidden)));
            }
        }
    }

    fn set(&mut self, key: (String, String), digest: Option<T>) {
        self.sender.send_if_modified(|shown| {
            let is_shown = shown.is_some();
            let objects = shown.as_mut().unwrap_or(&mut self.hidden);
            let is_news = objects.get(&key).map(Box::as_ref) != digest.as_ref();
            match digest {
                Some(digest) => objects.insert(key, Box::new(digest)),
                None => objects.remove(&key),
            };
            is_shown && is_news
        });
    }

    fn broke(&mut self, error: Option<kube::Error>) {
        if let Some(objects) = self.sender.send_replace(None) {
            self.hidden = objects;
        }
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

    use super::*;
    use crate::claim::{Defaults, Policy, Settings};

    #[test]
    fn an_unreadable_class_or_node_gives_the_narrowest_policy() {
        let json = r#"{"metadata": {"name": "a", "resourceVersion": "1", "annotations": 1}}"#;
        let class = class(serde_json::from_str(json).unwrap()).settings;
        let node = node_settings(serde_json::from_str(json).unwrap());
        let none = Annotations::new();
        let defaults = Defaults {
            widest: Policy::Grow,
            class: Policy::Grow,
            auto_grow: true,
            grow_lvm: false,
            stateful_sets: false,
        };
        for (class, node) in [(&class, &none), (&none, &node)] {
            let settings = Settings::resolve(defaults, class, node, &none);
            assert_eq!(settings.policy, Policy::Ignore);
        }
    }
}
