//! Follows claims as they change.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::LocalBoxStream;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::time::{Instant, timeout_at};

use super::selection::Scope;
use super::snapshot::{PvcInfo, PvcSummary, Snapshot};
use super::{Cluster, readable};
use crate::claim::Pvc;
use crate::claim::pod::ClaimKey;
use crate::kubernetes::{Object, name_selector};
use crate::plugin::error::Error;
use crate::plugin::output::print_stderr;

/// Changes that come together are handled together.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// A pod or an agent can go without any change to the claim. Many claims are resynced more rarely.
const RESYNC: Duration = Duration::from_secs(10);
const RESYNC_PER_CLAIM: Duration = Duration::from_millis(10);

pub(crate) struct PvcWatcher<'a> {
    cluster: &'a Cluster,
    scope: &'a Scope,
    events: LocalBoxStream<'a, watcher::Result<Event<Object<Pvc>>>>,
    claims: BTreeMap<ClaimKey, PvcSummary>,
    /// The claims of a list that has not ended yet.
    listing: BTreeMap<ClaimKey, PvcSummary>,
    synced: BTreeMap<ClaimKey, PvcSummary>,
    resync: Instant,
    failing: bool,
}

impl<'a> PvcWatcher<'a> {
    /// Starts from claims that have just been read.
    pub(crate) fn new(cluster: &'a Cluster, scope: &'a Scope, pvcs: &[PvcInfo]) -> Self {
        let only = scope
            .names
            .first()
            .filter(|_| scope.names.len() == 1 && scope.stateful_sets.is_empty());
        let config = watcher::Config {
            label_selector: scope.labels.clone(),
            field_selector: only.map(|name| name_selector(name)),
            ..Default::default()
        };
        let claims: BTreeMap<_, _> = pvcs
            .iter()
            .map(|pvc| (pvc.summary.key(), pvc.summary.clone()))
            .collect();
        Self {
            events: watcher(scope.api(cluster), config)
                .default_backoff()
                .boxed_local(),
            resync: next_resync(claims.len()),
            synced: claims.clone(),
            listing: BTreeMap::new(),
            failing: false,
            claims,
            cluster,
            scope,
        }
    }

    pub(crate) fn has(&self, claim: &ClaimKey) -> bool {
        self.claims.contains_key(claim)
    }

    /// Waits for a change, and returns the claims whose status may differ. An outage is waited out.
    pub(crate) async fn next(&mut self) -> Result<Vec<PvcInfo>, Error> {
        let mut deadline = self.resync;
        while let Ok(Some(event)) = timeout_at(deadline, self.events.next()).await {
            match event {
                Ok(event) => self.apply(event),
                Err(error) => self.tolerate(cause(error))?,
            }
            deadline = deadline.min(after(DEBOUNCE));
        }
        if Instant::now() >= self.resync {
            self.resync = next_resync(self.claims.len());
            self.synced.clear();
        }
        let changed = self
            .claims
            .iter()
            .filter(|&(key, summary)| self.synced.get(key) != Some(summary));
        let changed: Vec<_> = changed.map(|(_, summary)| summary.clone()).collect();
        if changed.is_empty() {
            return Ok(Vec::new());
        }
        match Snapshot::of(self.cluster, changed.clone()).await {
            Ok(mut snapshot) => {
                self.failing = false;
                self.synced
                    .extend(changed.into_iter().map(|summary| (summary.key(), summary)));
                self.scope.apply_to(&mut snapshot.pvcs);
                Ok(snapshot.pvcs)
            }
            Err(error) => self.tolerate(error).map(|()| Vec::new()),
        }
    }

    fn apply(&mut self, event: Event<Object<Pvc>>) {
        let entry = |object: Object<Pvc>| {
            let key = object.key();
            let Some(pvc) = readable(object) else {
                // It was not deleted, so what was last known of it stands.
                return self.claims.get(&key).map(|known| (key, known.clone()));
            };
            let summary = self.scope.includes(&pvc).then(|| PvcSummary::read(pvc));
            summary.map(|summary| (key, summary))
        };
        match event {
            Event::Init => self.listing.clear(),
            Event::InitApply(pvc) => self.listing.extend(entry(pvc)),
            Event::InitDone => self.claims = std::mem::take(&mut self.listing),
            Event::Apply(pvc) => {
                let entry = entry(pvc);
                self.claims.extend(entry);
            }
            Event::Delete(pvc) => drop(self.claims.remove(&pvc.key())),
        }
    }

    fn tolerate(&mut self, error: Error) -> Result<(), Error> {
        if error.has_code(Error::FORBIDDEN) {
            return Err(error);
        }
        if !std::mem::replace(&mut self.failing, true) {
            print_stderr("retrying", &error.to_string());
        }
        Ok(())
    }
}

fn cause(error: watcher::Error) -> Error {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error.into(),
        watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
        other => Error::Unreachable(other.to_string()),
    }
}

fn next_resync(claims: usize) -> Instant {
    let extra = RESYNC_PER_CLAIM.saturating_mul(claims.try_into().unwrap_or(u32::MAX));
    after(RESYNC.saturating_add(extra))
}

fn after(delay: Duration) -> Instant {
    Instant::now()
        .checked_add(delay)
        .unwrap_or_else(Instant::now)
}
