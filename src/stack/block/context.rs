//! What each block layer is handed during discovery.

use crate::stack::node::Node;
use crate::stack::{Error, Options};
use crate::sys::Device;
use crate::sys::queries::Queries;

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) options: &'a Options,
    pub(super) queries: &'a dyn Queries,
    /// Any layer can lie on any other. Passing this in keeps a layer from importing them all.
    pub(super) walk: fn(&Device, Context) -> Result<Node, Error>,
}

impl Context<'_> {
    /// Describes a lower device and all beneath it.
    pub(super) fn discover(self, lower: &Device) -> Result<Node, Error> {
        (self.walk)(lower, self)
    }
}
