//! The agent's flags.

use std::net::SocketAddr;
use std::path::PathBuf;

use super::limits::RateLimits;
use crate::claim::{Defaults, Policy};
use crate::model::setting::switch;

/// The flags of `volgrow agent`.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "agent")]
pub struct Args {
    /// This node's name in Kubernetes
    #[arg(long, env = "NODE_NAME", value_name = "NAME", value_parser = node_name)]
    pub(crate) node_name: String,

    /// Kubelet's --root-dir
    #[arg(
        long,
        env = "VOLGROW_KUBELET_ROOT",
        value_name = "DIR",
        default_value = "/var/lib/kubelet"
    )]
    pub(crate) kubelet_root: PathBuf,

    /// Where to serve /metrics, /livez and /readyz
    #[arg(
        long,
        env = "VOLGROW_LISTEN",
        value_name = "ADDR",
        default_value = "0.0.0.0:9808"
    )]
    pub(crate) listen: SocketAddr,

    /// Also serve on that port at every IPv6 address, if the node has IPv6
    #[arg(long, env = "VOLGROW_LISTEN_IPV6", value_parser = switch)]
    pub(crate) listen_ipv6: bool,

    /// The most that any claim gets: grow, observe or ignore
    #[arg(long, env = "VOLGROW_POLICY", default_value = "grow", value_parser = Policy::parse)]
    pub(crate) policy: Policy,

    /// The policy of a StorageClass that names none
    #[arg(long, env = "VOLGROW_DEFAULT_POLICY", value_name = "POLICY", default_value = "grow", value_parser = Policy::parse)]
    pub(crate) default_policy: Policy,

    /// Never annotate pods; kubelet then finishes at its next periodic sync
    #[arg(long, env = "VOLGROW_NO_NUDGE", value_parser = switch)]
    pub(crate) no_nudge: bool,

    /// Leave usage out of the claims' reports; the metrics still have it
    #[arg(long, env = "VOLGROW_NO_USAGE_REPORTS", value_parser = switch)]
    pub(crate) no_usage_reports: bool,

    /// Raise a local PV's capacity to its claim's request, once the space is measured
    #[arg(long, env = "VOLGROW_EXPAND_LOCAL", value_parser = switch)]
    pub(crate) expand_local: bool,

    /// Raise the request of a nearly full claim whose StorageClass has volgrow.io/auto-limit
    #[arg(long, env = "VOLGROW_AUTO_GROW", value_parser = switch)]
    pub(crate) auto_grow: bool,

    /// Raise a claim's request to the size that its StatefulSet declares, if its StorageClass has
    /// volgrow.io/statefulset-limit
    #[arg(long, env = "VOLGROW_STATEFULSETS", value_parser = switch)]
    pub(crate) statefulsets: bool,

    /// Extend the logical volume of a local PV whose StorageClass has volgrow.io/lvm-limit, with the
    /// node's lvm. Needs --expand-local, and the node's PID namespace
    #[arg(long, env = "VOLGROW_GROW_LVM", value_parser = switch)]
    pub(crate) grow_lvm: bool,

    /// Trust that the kernel has the ext4 resize fixes that its version number predates
    #[arg(long, env = "VOLGROW_ASSUME_BACKPORTS", value_parser = switch)]
    pub(crate) assume_backports: bool,

    /// Where the host's / is visible, for loop devices' files and multipathd's socket
    #[arg(long, env = "VOLGROW_HOST_ROOT", value_name = "DIR")]
    pub(crate) host_root: Option<PathBuf>,
}

/// The agent's flags, as far as they bear on a claim, and the limits that all its claims share.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub node: String,
    pub defaults: Defaults,
    pub nudge: bool,
    pub report_usage: bool,
    pub expand_local: bool,
    pub assume_backports: bool,
    pub host_root: Option<PathBuf>,
    pub limits: RateLimits,
}

impl Args {
    pub(crate) fn config(&self) -> Config {
        Config {
            node: self.node_name.clone(),
            defaults: Defaults {
                widest: self.policy,
                class: self.default_policy,
                auto_grow: self.auto_grow,
                grow_lvm: self.grow_lvm,
                stateful_sets: self.statefulsets,
            },
            nudge: !self.no_nudge,
            report_usage: !self.no_usage_reports,
            expand_local: self.expand_local,
            assume_backports: self.assume_backports,
            host_root: self.host_root.clone(),
            limits: RateLimits::default(),
        }
    }
}

/// Kubelet lower-cases a host name too. The name goes into field selectors, so it is checked.
fn node_name(text: &str) -> Result<String, &'static str> {
    let name = text.trim().to_ascii_lowercase();
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
    if (1..=253).contains(&name.len()) && name.chars().all(allowed) {
        Ok(name)
    } else {
        Err("a node's name has 1 to 253 letters, digits, dots and hyphens; see `kubectl get nodes`")
    }
}
