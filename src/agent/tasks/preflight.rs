//! Checks at start, so that a wrong installation fails at once and says what to fix.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, PostParams};

use crate::agent::api::client::Clients;
use crate::agent::api::load::retry_while_busy;
use crate::agent::api::rest;
use crate::agent::reconciler::RequestError;
use crate::agent::settings::Args;
use crate::kubernetes::{MetadataOnly, Object, explain};
use crate::rbac::Right;

/// Why the agent cannot run. Each message is whole: cause and remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start: {0}")]
    Runtime(io::Error),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error(
        "{0:?} is not kubelet's root: {1}; set --kubelet-root (chart value kubeletRoot) to \
         kubelet's --root-dir"
    )]
    KubeletRoot(PathBuf, io::Error),
    #[error("cannot follow the mount table: {0}; /proc must be mounted")]
    MountTable(io::Error),
    #[error("found no Kubernetes credentials ({}); run in a pod, or set KUBECONFIG", explain(.0))]
    Credentials(#[from] kube::config::InferConfigError),
    #[error("cannot use the Kubernetes credentials: {}; check KUBECONFIG or the service account", explain(.0))]
    Client(#[from] kube::Error),
    #[error(
        "cannot use the API server at {server}: {cause}; check the address, the credentials and \
         any network policy"
    )]
    Unreachable { server: String, cause: String },
    #[error(
        "RBAC does not allow the agent to {0}; bind the chart's ClusterRole, rendered with the same features"
    )]
    Forbidden(String),
    #[error(
        "the cluster has no node named {0:?}; set NODE_NAME or --node-name to a name from `kubectl get nodes`"
    )]
    NoSuchNode(String),
    #[error(
        "--grow-lvm serves only local volumes, so it needs --expand-local (chart value expandLocal)"
    )]
    LvmWithoutExpandLocal,
}

impl Error {
    pub(crate) fn unreachable(clients: &Clients, error: &RequestError) -> Self {
        Self::Unreachable {
            server: clients.server(),
            cause: error.to_string(),
        }
    }
}

/// The root as the mount table spells it.
pub(crate) fn kubelet_root(root: &Path) -> Result<PathBuf, Error> {
    let wrong = |error| Error::KubeletRoot(root.into(), error);
    let resolved = root.canonicalize().map_err(wrong)?;
    match resolved.join("pods").try_exists().map_err(wrong)? {
        true => Ok(resolved),
        false => Err(wrong(io::Error::other("it has no pods directory"))),
    }
}

/// Catches a root that kubelet has left behind.
pub(crate) fn holds_running_pods(root: &Path, pod_uids: &[&str]) -> Result<(), Error> {
    if pod_uids.is_empty()
        || pod_uids
            .iter()
            .any(|uid| root.join("pods").join(uid).exists())
    {
        return Ok(());
    }
    let cause = "it holds none of this node's running pods (or the node name is another node's)";
    Err(Error::KubeletRoot(root.into(), io::Error::other(cause)))
}

pub(crate) async fn api_access(clients: &Clients, args: &Args) -> Result<(), Error> {
    let unreachable = |error| Error::unreachable(clients, &error);
    let reviews = Api::<SelfSubjectAccessReview>::all(clients.for_requests());
    let mut missing = Vec::new();
    for right in Right::of_agent(
        args.policy,
        !args.no_nudge,
        args.expand_local,
        args.statefulsets,
    ) {
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(right.attributes()),
                ..Default::default()
            },
            ..Default::default()
        };
        let params = PostParams::default();
        let answer =
            retry_while_busy(clients, || rest::timed(reviews.create(&params, &review))).await;
        if !answer
            .map_err(unreachable)?
            .status
            .is_some_and(|status| status.allowed)
        {
            missing.push(right.to_string());
        }
    }
    if !missing.is_empty() {
        return Err(Error::Forbidden(missing.join(", ")));
    }
    let nodes = Api::<Object<MetadataOnly<Node>>>::all(clients.for_requests());
    let node = retry_while_busy(clients, || rest::fetch(&nodes, &args.node_name))
        .await
        .map_err(unreachable)?;
    node.map(drop)
        .ok_or_else(|| Error::NoSuchNode(args.node_name.clone()))
}
