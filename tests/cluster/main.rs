//! The DaemonSet beside a real kubelet, with a writer running in a pod.

#![allow(
    missing_docs,
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing
)]

mod auto_grow;
mod driver;
mod expect;
mod growth;
mod healing;
mod in_tree;
mod local;
mod lvm;
mod plugin;
mod stacks;
mod stateful_set;
mod staying_out;

use volgrow_lab::Cluster;

fn cluster() -> &'static Cluster {
    Cluster::shared_with(&[
        "--set=expandLocal=true",
        "--set=autoGrow=true",
        "--set=statefulSets=true",
    ])
}
