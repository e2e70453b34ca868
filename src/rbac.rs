//! The rights that the agent needs, which it checks at start and the plugin checks for it.

use std::fmt;

use k8s_openapi::api::authorization::v1::ResourceAttributes;

use crate::claim::Policy;

/// A verb, and a resource as `kubectl auth can-i` spells it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Right(pub &'static str, pub &'static str);

impl Right {
    /// All that an agent with these flags needs.
    pub(crate) fn of_agent(
        policy: Policy,
        nudges: bool,
        expands_local: bool,
        reads_stateful_sets: bool,
    ) -> Vec<Self> {
        let watched = [
            "pods",
            "nodes",
            "persistentvolumeclaims",
            "persistentvolumes",
            "storageclasses.storage.k8s.io",
        ];
        let (reports, grows) = (policy >= Policy::Observe, policy == Policy::Grow);
        let writes = [
            reports.then_some(Self("patch", "persistentvolumeclaims")),
            reports.then_some(Self("create", "events.events.k8s.io")),
            (grows && nudges).then_some(Self("patch", "pods")),
            (grows && expands_local).then_some(Self("patch", "persistentvolumes")),
        ];
        let watched =
            (watched.into_iter()).chain(reads_stateful_sets.then_some("statefulsets.apps"));
        let reads = watched.flat_map(|resource| [Self("list", resource), Self("watch", resource)]);
        reads.chain(writes.into_iter().flatten()).collect()
    }

    pub(crate) fn attributes(self) -> ResourceAttributes {
        let (qualified, subresource) = self.1.split_once('/').unwrap_or((self.1, ""));
        let (resource, group) = qualified.split_once('.').unwrap_or((qualified, ""));
        ResourceAttributes {
            verb: Some(self.0.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            group: Some(group.into()),
            ..Default::default()
        }
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0, self.1)
    }
}
