//! The chart's MutatingAdmissionPolicy, which keeps a raised size when an older manifest is applied.

use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind};

use super::{Cluster, timed};
use crate::plugin::error::Error;

const NAME: &str = "volgrow-keep-raised-size";
/// The binding first: without it, the policy does nothing.
const KINDS: [&str; 2] = ["MutatingAdmissionPolicyBinding", "MutatingAdmissionPolicy"];

/// The policy and its binding, as far as they exist.
pub(crate) struct Protection(Vec<(&'static str, Api<DynamicObject>)>);

impl Protection {
    pub(crate) async fn find(cluster: &Cluster) -> Result<Self, Error> {
        let mut found = Vec::new();
        for kind in KINDS {
            for version in ["v1", "v1beta1"] {
                let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
                    "admissionregistration.k8s.io",
                    version,
                    kind,
                ));
                let api = Api::all_with(cluster.client.clone(), &resource);
                match timed(api.get(NAME)).await {
                    Err(error) if error.has_code(Error::NOT_FOUND) => continue,
                    other => other?,
                };
                found.push((kind, api));
                break;
            }
        }
        Ok(Self(found))
    }

    pub(crate) fn is_in_force(&self) -> bool {
        self.0.len() == KINDS.len()
    }

    /// Returns what it has removed, as kubectl names it.
    pub(crate) async fn remove(self, dry_run: bool) -> Result<Vec<String>, Error> {
        let (params, mut removed) = (
            DeleteParams {
                dry_run,
                ..Default::default()
            },
            Vec::new(),
        );
        for (kind, api) in self.0 {
            timed(api.delete(NAME, &params)).await?;
            removed.push(format!("{}/{NAME}", kind.to_ascii_lowercase()));
        }
        Ok(removed)
    }
}
