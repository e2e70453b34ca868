//! The engine and the command line against a real kernel, in the lab's guest.
#![allow(
    missing_docs,
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

/// Declares tests that need the guest, and so are listed as ignored by a plain `cargo test`.
macro_rules! kernel_tests {
    ($($name:ident => $body:expr;)*) => {$(
        #[test]
        #[ignore = "needs the lab: scripts/test kernel"]
        fn $name() {
            $body
        }
    )*};
}

mod btrfs;
mod captures;
mod crypt;
mod default_layouts;
mod disks;
mod durability;
mod essentials;
mod exactness;
mod ext4;
mod guide;
mod host;
mod lab;
mod lvm;
mod lvm_refusals;
mod multipath;
mod newer_kernels;
mod offline;
mod partition;
mod races;
mod refusals;
mod support;
mod timeouts;
mod unused_space;
mod xfs;
