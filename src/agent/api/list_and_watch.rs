//! Kubernetes' list and watch protocol.
//!
//! kube's own `watcher` does not say when a watch has resumed, and until then nothing may be grown.
//! It also keeps over 10Ki for each watch, of which an agent has up to three for each volume.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::OptionFuture;
use futures::{AsyncBufRead, AsyncBufReadExt, StreamExt};
use kube::api::{Api, ListParams, WatchEvent, WatchParams};
use kube::{Error, ResourceExt};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use crate::kubernetes::{Object, Partial, name_selector};

static LISTS: Semaphore = Semaphore::const_new(8);
const PAGE: u32 = 500;
const RENEWAL_SECONDS: u32 = 290;
/// A watch that the server has not ended by then has stalled.
const LONGEST_SILENCE: Duration = Duration::from_secs(295);
/// The server sends what a resumed watch has missed at once, and does not mark its end. So a
/// silence of this length counts as that.
const CAUGHT_UP: Duration = Duration::from_millis(300);
/// A busy node's pods may never be silent.
const LONGEST_CATCHING_UP: Duration = Duration::from_secs(10);
/// One that ends sooner, with no event, is broken. To renew it would flood the server.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// Which objects of a kind to follow. The default is all of them.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    fields: Option<String>,
    is_listed_from_cache: bool,
    is_lasting: bool,
}

impl Selection {
    /// The API server indexes such watches, so their cost ignores the cluster's size.
    pub(crate) fn by_name(name: &str) -> Self {
        Self {
            fields: Some(name_selector(name)),
            ..Self::default()
        }
    }

    /// Listed from the watch cache, as kubelet's are: a consistent list scans every pod in etcd.
    pub(crate) fn pods_on(node: &str) -> Self {
        Self {
            fields: Some(format!("spec.nodeName={node}")),
            is_listed_from_cache: true,
            ..Self::default()
        }
    }

    /// Leaves the watch's lifetime to the server, which picks 30 to 60 minutes. The node's three
    /// watches are renewed every five, which finds a stalled one; for every claim, that would be real load.
    pub(crate) fn lasting(self) -> Self {
        Self {
            is_lasting: true,
            ..self
        }
    }
}

/// What a watch tells its cache.
pub(crate) enum Event<K> {
    /// A list begins, so all that is known is void.
    Listing,
    Apply(Object<K>),
    Delete(Object<K>),
    /// All that was missed has been passed on.
    Current,
}

/// Passes on each change since `version`, or without one all objects first, until a request or the
/// connection fails. `version` is then where to resume, unless the server has forgotten it.
pub(crate) async fn run<K: Partial>(
    api: &Api<Object<K>>,
    selection: &Selection,
    version: &mut Option<String>,
    mut apply: impl FnMut(Event<K>),
) -> Result<Infallible, Error> {
    let mut is_current = version.is_none();
    // The requests are boxed, so that an idle watch keeps no room for them.
    let version = match version {
        Some(version) => version,
        None => version.insert(Box::pin(list(api, selection, &mut apply)).await?),
    };
    loop {
        let mut lines = Box::pin(open(api, selection, version)).await?.lines();
        let (opened, mut is_empty) = (Instant::now(), true);
        loop {
            let patience = match (is_current, selection.is_lasting) {
                (false, _) => CAUGHT_UP.min(LONGEST_CATCHING_UP.saturating_sub(opened.elapsed())),
                (true, true) => Duration::MAX,
                (true, false) => LONGEST_SILENCE,
            };
            match timeout(patience, lines.next()).await {
                Ok(Some(line)) => {
                    *version = pass_on(&line.map_err(Error::ReadEvents)?, &mut apply)?;
                    is_empty = false;
                }
                Err(_) if !is_current => {
                    apply(Event::Current);
                    is_current = true;
                }
                Ok(None) | Err(_) => break,
            }
        }
        if is_empty && opened.elapsed() < SHORTEST_WATCH {
            return Err(Error::Service("the watch ended at once".into()));
        }
    }
}

/// Returns the resource version to watch from.
async fn list<K: Partial>(
    api: &Api<Object<K>>,
    selection: &Selection,
    apply: &mut impl FnMut(Event<K>),
) -> Result<String, Error> {
    // The cache has no pages, and kube does not ask for the cache when there is a limit.
    let mut params = match selection.is_listed_from_cache {
        true => ListParams::default().match_any(),
        false => ListParams::default().limit(PAGE),
    };
    params.field_selector.clone_from(&selection.fields);
    // A tenant's claim can have over a megabyte, and a pod can name hundreds. The node's own
    // three lists do not queue behind those, since every volume waits for them.
    let _turn = OptionFuture::from(selection.is_lasting.then(|| LISTS.acquire())).await;
    apply(Event::Listing);
    loop {
        let page = api.list(&params).await?;
        page.items
            .into_iter()
            .map(Event::Apply)
            .for_each(&mut *apply);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            let version = required(page.metadata.resource_version)?;
            apply(Event::Current);
            return Ok(version);
        }
    }
}

async fn open<K: Partial>(
    api: &Api<Object<K>>,
    selection: &Selection,
    version: &str,
) -> Result<impl AsyncBufRead + Unpin + use<K>, Error> {
    let params = WatchParams {
        field_selector: selection.fields.clone(),
        timeout: Some(if selection.is_lasting {
            0
        } else {
            RENEWAL_SECONDS
        }),
        ..WatchParams::default()
    };
    let collection = kube::core::Request::new(api.resource_url());
    let request = match K::METADATA_ONLY {
        true => collection.watch_metadata(&params, version),
        false => collection.watch(&params, version),
    };
    let client = api.clone().into_client();
    let body = client.request_stream(request.map_err(Error::BuildRequest)?);
    body.await.map(Box::pin)
}

/// Returns the event's resource version.
fn pass_on<K: Partial>(line: &str, apply: impl FnOnce(Event<K>)) -> Result<String, Error> {
    let (object, event): (_, fn(_) -> _) =
        match serde_json::from_str(line).map_err(Error::SerdeError)? {
            WatchEvent::<Object<K>>::Added(object) | WatchEvent::Modified(object) => {
                (object, Event::Apply)
            }
            WatchEvent::Deleted(object) => (object, Event::Delete),
            WatchEvent::Bookmark(it) => return required(Some(it.metadata.resource_version)),
            WatchEvent::Error(status) => return Err(Error::Api(status)),
        };
    let version = required(object.resource_version())?;
    apply(event(object));
    Ok(version)
}

/// A watch from no version would start at the present, and miss the deletions before it.
fn required(version: Option<String>) -> Result<String, Error> {
    let missing = || Error::Service("the answer has no resourceVersion".into());
    version.filter(|it| !it.is_empty()).ok_or_else(missing)
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use k8s_openapi::api::core::v1::Node;
    use kube::client::Body;
    use serde_json::{Value, json};

    use super::*;
    use crate::kubernetes::{MetadataOnly, explain};

    fn node(name: &str, version: &str) -> Value {
        json!({"metadata": {"name": name, "resourceVersion": version}})
    }

    fn event(kind: &str, object: &Value) -> String {
        format!("{{\"type\": \"{kind}\", \"object\": {object}}}\n")
    }

    fn empty_list_and_watch() -> Vec<String> {
        let list = json!({"metadata": {"resourceVersion": "5"}, "items": []});
        vec![list.to_string(), String::new()]
    }

    /// Follows a server that gives these answers. Returns what was passed on, the error that
    /// ended it, and the requests.
    async fn follow(selection: &Selection, answers: Vec<String>) -> (String, Error, Vec<String>) {
        let queries = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&queries);
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let mut log = log.lock().unwrap();
            let answer = answers.get(log.len()).unwrap().clone();
            log.push(request.uri().to_string());
            std::future::ready(Ok::<_, Infallible>(http::Response::new(Body::from(
                answer.into_bytes(),
            ))))
        });
        let nodes = Api::<Object<MetadataOnly<Node>>>::all(kube::Client::new(server, "default"));

        let mut seen = String::new();
        let Err(error) = run(&nodes, selection, &mut None, |event| {
            seen += &match event {
                Event::Listing => "[".into(),
                Event::Current => "]".into(),
                Event::Apply(node) => format!("+{}", node.name_any()),
                Event::Delete(node) => format!("-{}", node.name_any()),
            }
        })
        .await;
        (seen, error, queries.lock().unwrap().clone())
    }

    #[tokio::test]
    async fn it_reads_every_page_and_resumes_each_watch_where_the_last_ended() {
        let bookmark =
            json!({"kind": "Node", "apiVersion": "v1", "metadata": {"resourceVersion": "9"}});
        let (seen, error, queries) = follow(
            &Selection::default(),
            vec![
                json!({"metadata": {"continue": "more"}, "items": [node("a", "1")]}).to_string(),
                json!({"metadata": {"resourceVersion": "5"}, "items": [node("b", "2")]})
                    .to_string(),
                event("MODIFIED", &node("a", "6")) + &event("DELETED", &node("b", "7")),
                event("BOOKMARK", &bookmark),
                event("ERROR", &json!({"code": 410})),
            ],
        )
        .await;

        assert_eq!(seen, "[+a+b]+a-b");
        assert!(matches!(error, Error::Api(status) if status.code == 410));
        let ends = [
            "limit=500",
            "continue=more",
            "Version=5",
            "Version=7",
            "Version=9",
        ];
        for (query, end) in queries.iter().zip(ends) {
            assert!(query.ends_with(end), "{query}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_resumed_watch_is_not_current_while_what_it_missed_is_arriving() {
        let server = tower::service_fn(|_| async {
            let lines = futures::stream::iter([200, 200, 200, 1000]).then(|pause| async move {
                tokio::time::sleep(Duration::from_millis(pause)).await;
                let line = match pause {
                    1000 => event("ERROR", &json!({"code": 500})),
                    _ => event("MODIFIED", &node("a", "6")),
                };
                Ok::<_, Infallible>(hyper::body::Frame::data(hyper::body::Bytes::from(line)))
            });
            Ok::<_, Infallible>(http::Response::new(http_body_util::StreamBody::new(lines)))
        });
        let nodes = Api::<Object<MetadataOnly<Node>>>::all(kube::Client::new(server, "default"));
        let (mut version, mut is_current) = (Some("5".into()), Vec::new());
        let record = |event| is_current.push(matches!(event, Event::Current));
        let Err(_) = run(&nodes, &Selection::default(), &mut version, record).await;
        assert_eq!(is_current, [false, false, false, true]);
    }

    #[tokio::test]
    async fn a_nodes_pods_are_listed_from_the_cache() {
        let (_, _, queries) = follow(&Selection::pods_on("a"), empty_list_and_watch()).await;
        let list = queries.first().unwrap();
        assert!(list.contains("resourceVersion=0&"), "{list}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_ends_at_once_is_broken() {
        let (_, error, queries) = follow(&Selection::default(), empty_list_and_watch()).await;
        assert_eq!(explain(&error), "the watch ended at once");
        assert_eq!(queries.len(), 2);
    }

    #[tokio::test]
    async fn an_answer_without_a_resource_version_breaks_the_watch() {
        let list = |metadata| json!({"metadata": metadata, "items": []}).to_string();
        let unversioned_list = vec![list(json!({}))];
        let unversioned_event = vec![
            list(json!({"resourceVersion": "5"})),
            event("ADDED", &node("a", "")),
        ];
        for (answers, passed_on) in [(unversioned_list, "["), (unversioned_event, "[]")] {
            let (seen, error, _) = follow(&Selection::default(), answers).await;
            assert_eq!(seen, passed_on);
            assert_eq!(explain(&error), "the answer has no resourceVersion");
        }
    }
}
