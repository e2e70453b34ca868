//! Tests that reconfigure or stop the node's one agent, and so run alone.
//!
//! Tests start in the order of their names. These come last, so that no other waits for them.

mod lvm;
mod plugin;
mod reinstalled;
mod release_files;
