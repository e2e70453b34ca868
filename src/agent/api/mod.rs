//! Talks to the API server: connections, watches, and the requests that a reconciler has decided on.

pub(crate) mod client;
pub(crate) mod list_and_watch;
pub(crate) mod load;
pub(crate) mod rest;
pub(crate) mod watch;
pub(crate) mod writer;
