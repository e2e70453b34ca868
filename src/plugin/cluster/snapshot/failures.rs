//! The errors that the resizer and kubelet leave only in Events, as they do for any error in legacy
//! mode, and the resizer for one that may pass.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::api::ListParams;

use super::{PvcInfo, PvcSummary};
use crate::claim::{Phase, State};
use crate::plugin::cluster::objects::Event;
use crate::plugin::cluster::{Cluster, list};
use crate::plugin::error::Error;

/// The resizer uses it on the claim, and kubelet on the pod.
const FAILED: &str = "VolumeResizeFailed";
/// Kubelet uses these for any failure to mount, and so for an expansion during one.
const FAILED_TO_MOUNT: [&str; 2] = ["FailedMount", "FailedMapVolume"];
const EXPANSION_WORDS: [&str; 2] = ["NodeExpandVolume", "while expanding"];
/// The resizer has done its part.
const SUCCEEDED: [&str; 2] = ["FileSystemResizeRequired", "VolumeResizeSuccessful"];

struct Failure {
    first: Timestamp,
    last: Timestamp,
    message: String,
}

/// By the UID of the object that they are about.
#[derive(Default)]
pub(super) struct Failures {
    failures: BTreeMap<String, Vec<Failure>>,
    last_success: BTreeMap<String, Timestamp>,
}

impl Failures {
    pub(super) async fn list(
        cluster: &Cluster,
        namespace: Option<&str>,
        claims: &[PvcSummary],
    ) -> Result<Self, Error> {
        let mut failures = Self::default();
        if !claims
            .iter()
            .any(|it| it.claim.resizing || Phase::of(&it.claim, None, false) != Phase::Settled)
        {
            return Ok(failures);
        }
        for reason in [FAILED].into_iter().chain(FAILED_TO_MOUNT).chain(SUCCEEDED) {
            let params = ListParams::default().fields(&format!("reason={reason}"));
            let read = |event: Event| {
                let last = event.last_seen()?;
                let first = event.first_seen().unwrap_or(last);
                Some((
                    event.involved_object.uid?,
                    Failure {
                        first,
                        last,
                        message: event.message?,
                    },
                ))
            };
            for (uid, event) in list(cluster.api(namespace), params, read).await? {
                if SUCCEEDED.contains(&reason) {
                    let latest = failures.last_success.entry(uid).or_default();
                    *latest = event.last.max(*latest);
                } else if reason == FAILED
                    || EXPANSION_WORDS.iter().any(|it| event.message.contains(it))
                {
                    failures.failures.entry(uid).or_default().push(event);
                }
            }
        }
        Ok(failures)
    }

    /// Adds the latest of this expansion, where the claim's conditions name none.
    pub(super) fn add_to(&self, pvc: &mut PvcInfo) {
        let about = |uid: &String| self.failures.get(uid).into_iter().flatten();
        let (awaits_kubelet, summary) = (pvc.awaits_kubelet(), &mut pvc.summary);
        if summary.claim.resizing && !awaits_kubelet {
            // The conditions do not date an expansion: each attempt renews them, long after its
            // Events have been throttled. What came before it does.
            let (uid, report) = (&summary.claim.uid, pvc.report.as_ref().ok());
            let reported = report
                .filter(|it| it.state == State::Ok)
                .map(|it| it.report.since);
            let succeeded = self.last_success.get(uid).copied();
            let ours =
                || about(uid).filter(|it| Some(it.last) >= reported && Some(it.last) > succeeded);
            summary.failing_since = ours()
                .map(|it| Some(it.first).max(reported).max(succeeded))
                .min()
                .flatten();
            let latest = ours().max_by_key(|it| it.last).map(|it| it.message.clone());
            summary.controller_error = summary.controller_error.take().or(latest);
        }
        if awaits_kubelet && summary.node_error.is_none() {
            // A pod can have several volumes. Kubelet quotes the PV's name.
            let volume = format!("{:?}", summary.claim.volume_name);
            let on_pods = (pvc.consumers.iter().flatten()).flat_map(|pod| about(&pod.pod_uid));
            let latest = on_pods
                .filter(|it| it.message.contains(&volume))
                .max_by_key(|it| it.last);
            let latest = latest.filter(|it| Some(it.last) >= summary.expanding_since);
            summary.node_error = latest.map(|it| it.message.clone());
        }
    }
}
