//! The errors that the resizer and kubelet leave only in Events, as they do in legacy mode.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::api::ListParams;

use super::{PvcInfo, PvcSummary};
use crate::claim::Phase;
use crate::plugin::cluster::objects::Event;
use crate::plugin::cluster::{Cluster, list};
use crate::plugin::error::Error;

/// The resizer uses the first on the claim. Kubelet uses all three on the pod.
const REASONS: [&str; 3] = ["VolumeResizeFailed", "FailedMount", "FailedMapVolume"];

/// By the UID of the object that they are about.
#[derive(Default)]
pub(super) struct Failures(BTreeMap<String, Vec<(Timestamp, String)>>);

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
        for reason in REASONS {
            let params = ListParams::default().fields(&format!("reason={reason}"));
            let read = |event: Event| {
                Some((
                    event.last_seen()?,
                    event.involved_object.uid?,
                    event.message?,
                ))
            };
            for (at, uid, message) in list(cluster.api(namespace), params, read).await? {
                failures.0.entry(uid).or_default().push((at, message));
            }
        }
        Ok(failures)
    }

    /// Adds the latest of this expansion, where the claim's conditions name none.
    pub(super) fn add_to(&self, pvc: &mut PvcInfo) {
        let about = |uid: &String| self.0.get(uid).into_iter().flatten();
        let (awaits_kubelet, summary) = (pvc.awaits_kubelet(), &mut pvc.summary);
        if summary.claim.resizing && summary.controller_error.is_none() {
            let latest = about(&summary.claim.uid).max();
            let latest = latest.filter(|(at, _)| Some(*at) >= summary.condition_since);
            summary.controller_error = latest.map(|(_, message)| message.clone());
        }
        if awaits_kubelet && summary.node_error.is_none() {
            // A pod can have several volumes. Kubelet quotes the PV's name.
            let volume = format!("{:?}", summary.claim.volume_name);
            let on_pods = pvc
                .consumers
                .iter()
                .flatten()
                .flat_map(|pod| about(&pod.pod_uid));
            let latest = on_pods
                .filter(|(_, message)| message.contains(&volume))
                .max();
            let latest = latest.filter(|(at, _)| Some(*at) >= summary.expanding_since);
            summary.node_error = latest.map(|(_, message)| message.clone());
        }
    }
}
