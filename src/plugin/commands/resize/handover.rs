//! Keeps a resize out of the way of the others who write a claim: the tool that applies it, the
//! resizer and kubelet. A write during a call of the last two would make that fail.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::Api;

use super::plan::{Item, Outcome};
use crate::claim::{Claim, Pvc, ResizeStatus};
use crate::kubernetes::Object;
use crate::plugin::cluster::selection::Scope;
use crate::plugin::cluster::snapshot::PvcSummary;
use crate::plugin::cluster::{CONCURRENCY, Cluster, patch, timed};
use crate::plugin::error::Error;
use crate::plugin::output::print_stderr;

/// For the resizer or kubelet to begin, and for a call that the status shows.
const START: Duration = Duration::from_secs(10);
const CALL: Duration = Duration::from_mins(2);
const POLL: Duration = Duration::from_millis(250);

async fn read(cluster: &Cluster, item: &Item) -> Result<(Api<Object<Pvc>>, Claim), Error> {
    let api = cluster.api::<Pvc>(Some(&item.namespace));
    let PvcSummary { claim, .. } = PvcSummary::read(timed(api.get(&item.name)).await?.read()?);
    Ok((api, claim))
}

/// Whether a policy would keep the claim's size when an older manifest is applied.
pub(super) async fn is_protected(cluster: &Cluster, item: &Item) -> Result<bool, Error> {
    let (api, claim) = read(cluster, item).await?;
    match patch(&api, &item.name, claim.protection_probe(), true).await {
        Err(Error::Refused { message, .. }) if Claim::is_refusal_to_lower(&message) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// `--wait` ends once the space is there, and kubelet completes the status a moment later.
pub(super) async fn let_kubelet_finish(
    cluster: &Cluster,
    item: &Item,
    started: Instant,
) -> Result<(), Error> {
    while started.elapsed() < patience_with_kubelet(&read(cluster, item).await?.1) {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

fn patience_with_kubelet(claim: &Claim) -> Duration {
    match claim.resize_status {
        _ if claim.node_error.is_some() => Duration::ZERO,
        Some(ResizeStatus::NodeResizeInProgress) => CALL,
        _ if claim.file_system_resize_pending => START,
        _ => Duration::ZERO,
    }
}

/// Gives up the ownership of each raised request that a tool applies. The requests stand whatever
/// comes of this, so it only warns.
pub(super) async fn release_fields(cluster: &Cluster, scope: &Scope, items: &[Item]) {
    let (raised, started) = (
        items
            .iter()
            .filter(|it| it.outcome == Outcome::Requested || it.holds_field),
        Instant::now(),
    );
    let release = async |item: &Item| {
        let label = scope.label(&item.namespace, &item.name);
        let why = match release_field(cluster, item, &label, started).await {
            Ok(true) => return,
            Ok(false) => "its expansion is still under way".into(),
            Err(error) => error.to_string(),
        };
        let note = format!(
            "a server-side apply of {label} conflicts until an agent or `cleanup` gives up its request: {why}"
        );
        print_stderr("warning", &note);
    };
    stream::iter(raised)
        .for_each_concurrent(CONCURRENCY, release)
        .await;
}

/// Returns whether a safe moment came.
async fn release_field(
    cluster: &Cluster,
    item: &Item,
    label: &str,
    started: Instant,
) -> Result<bool, Error> {
    let (mut seen, mut has_told) = ((String::new(), Instant::now()), false);
    loop {
        let (api, claim) = read(cluster, item).await?;
        if claim.entries_to_release.is_empty() {
            return Ok(true);
        } else if seen.0 != claim.resource_version {
            seen = (claim.resource_version.clone(), Instant::now());
        }
        let is_in_call = claim.is_controller_resizing()
            || claim.resize_status == Some(ResizeStatus::NodeResizeInProgress);
        let is_complete = claim.request <= claim.capacity;
        if !is_in_call && (is_complete || seen.1.elapsed() >= START) {
            match patch(&api, &item.name, claim.release_patch(), false).await {
                Err(error) if error.has_code(Error::CONFLICT) => {}
                outcome => return outcome.map(|()| true),
            }
        } else if started.elapsed() >= CALL {
            return Ok(false);
        } else if !std::mem::replace(&mut has_told, true) {
            print_stderr(
                "note",
                &format!(
                    "waiting for a pause in the expansion of {label}, to hand its request back to its manifest"
                ),
            );
        }
        tokio::time::sleep(POLL).await;
    }
}
