//! What each block layer is handed during discovery.

use crate::model::LayerKind;
use crate::stack::node::{Fixed, Node};
use crate::stack::{Error, Lvm, Options};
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
    /// The permissions are for the volume's own partition or group, not for what that lies on.
    pub(super) fn beneath_base<T>(self, discover: impl FnOnce(Context) -> T) -> T {
        let options = &Options {
            grow_partition: false,
            lvm: self.options.lvm.min(Lvm::Read),
            ..self.options.clone()
        };
        discover(Context { options, ..self })
    }

    /// Describes a lower device and all beneath it.
    pub(super) fn discover(self, lower: &Device) -> Result<Node, Error> {
        (self.walk)(lower, self)
    }

    /// Describes a member of a pool. One that cannot be measured keeps its size, and fails nothing.
    pub(super) fn discover_member(self, member: &Device) -> Node {
        self.discover(member).unwrap_or_else(|error| {
            tracing::debug!(device = member.name, %error, "could not measure a member");
            // No size must not read as a device that shrank.
            let size = member.size().ok().filter(|size| size.0 > 0);
            Node {
                is_size_known: size.is_some(),
                ..Node::new(
                    LayerKind::Disk,
                    &member.name,
                    size.unwrap_or_default(),
                    Fixed,
                )
            }
        })
    }
}
