//! What discovery finds: a tree of measured layers, each with its rules and its growing call.

use std::io;
use std::num::NonZeroU64;
use std::path::Path;

use super::error::RUN_PRIVILEGED;
use crate::model::{Bytes, Finding, LayerKind, Reason, printable};
use crate::sys::host::Capability;

/// How one kind of layer grows. Only the last four methods do I/O.
pub(super) trait LayerOps {
    /// The room that several layers beneath it give. Paths lead to one disk, so theirs is the least.
    fn combine(&self, lower: &[Bytes]) -> Option<Bytes> {
        lower.iter().copied().min()
    }

    /// The size that the layer can take when it has `room` beneath it, ceilings aside.
    fn fit(&self, room: Bytes) -> Bytes {
        room
    }

    /// Like [`LayerOps::fit`], once its [`Remedy`] is applied.
    fn possible(&self, room: Bytes) -> Bytes {
        self.fit(room)
    }

    /// The room that the layer occupies at `size`, headers included.
    fn footprint(&self, size: Bytes) -> Bytes {
        size
    }

    /// For a base that grows only as far as asked: how much of `available` it takes.
    fn take(&self, available: Bytes, _wanted: Option<Bytes>) -> Bytes {
        available
    }

    /// For a base that grows in large units: the largest size that it can have within `limit`.
    fn largest_within(&self, limit: Bytes) -> Bytes {
        limit
    }

    /// For a layer that shares what lies beneath it: whether that is to grow. `present` is what the
    /// layer could take if it did not.
    fn needs_room(&self, grows: bool, _present: Bytes, _wanted: Option<Bytes>) -> bool {
        grows
    }

    /// For a layer with a [`Remedy`]: says that it could grow to `possible`.
    fn describe_room(&self, _possible: Bytes, _wanted: Option<Bytes>) -> Option<Finding> {
        None
    }

    /// Says why a part of `room` is out of the layer's reach, whatever the flags.
    fn describe_limit(&self, _room: Bytes) -> Option<Finding> {
        None
    }

    /// For a layer that could gain nothing from members of these sizes: says why, if they have space.
    fn describe_members(&self, _members: &[Bytes]) -> Option<Finding> {
        None
    }

    /// Why the kernel would refuse a growth to `size`, though it allows one to a larger size.
    fn refusal(&self, _size: Bytes) -> Option<Finding> {
        None
    }

    /// For a base: what to say when it is smaller than `wanted`, if "enlarge the disk" is wrong.
    fn too_small(&self, _size: Bytes, _wanted: Bytes) -> Option<Finding> {
        None
    }

    /// For XFS.
    fn allocation_group(&self) -> Option<Bytes> {
        None
    }

    /// What deserves attention if the layer gets to `size`.
    fn warning(&self, _size: Bytes) -> Option<Finding> {
        None
    }

    /// For a filesystem: reads its device for a growth that was committed and not completed.
    fn unfinished_growth(&self) -> Option<Finding> {
        None
    }

    /// Makes the layer's size outlast a power cut, before a layer above it counts on that size.
    fn flush(&self) -> io::Result<()> {
        Ok(())
    }

    /// Does what had to wait until the filesystem had its space.
    fn after_growth(&self) -> io::Result<()> {
        Ok(())
    }

    /// Makes the growing call. `to` exceeds the size just measured, unless a growth is unfinished.
    fn grow(&self, _to: Bytes) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// A layer that is taken at its measured size.
pub(super) struct Fixed;

impl LayerOps for Fixed {}

/// The largest size that a layer can reach online, and why.
#[derive(Clone, Debug)]
pub(super) struct Ceiling {
    pub(super) size: Bytes,
    pub(super) finding: Finding,
}

/// What it takes to grow a layer that does not follow by itself.
pub(super) enum Remedy {
    /// A flag of `volgrow grow`.
    Flag(&'static str),
    /// Another tool's command.
    Command(String),
}

/// One measured layer, with all that lies beneath it.
pub(super) struct Node {
    pub(super) kind: LayerKind,
    pub(super) name: String,
    /// For a block device: how a command names it.
    pub(super) path: Option<String>,
    /// Its size as the kernel has it.
    pub(super) size: Bytes,
    /// If not, `size` is an estimate, and is not shown.
    pub(super) is_size_known: bool,
    /// For a path of a multipath map: whether it is healthy, but cannot be asked for its size.
    pub(super) is_on_standby: bool,
    /// For a pool: what it has not given to any volume.
    pub(super) free: Option<Bytes>,
    /// With nothing below: the size that the device itself reports.
    pub(super) actual: Bytes,
    /// One layer, or several paths to the same one, or members.
    pub(super) below: Vec<Node>,
    /// Whether what lies below is a pool, or its members. Their sizes need not agree, and their
    /// troubles are not this volume's until it needs them to grow.
    pub(super) has_members: bool,
    /// Whether something lies beneath it that could not be measured.
    pub(super) hides_below: bool,
    /// Whether what lies below is shared with other volumes.
    pub(super) shares_below: bool,
    pub(super) ceiling: Option<Ceiling>,
    /// While there is one, the layer keeps its size.
    pub(super) blockers: Vec<Finding>,
    /// While there is one, the layer needs its growing call even at the size that it has.
    pub(super) unfinished_growth: Option<Finding>,
    pub(super) remedy: Option<Remedy>,
    pub(super) ops: Box<dyn LayerOps>,
}

impl Node {
    pub(super) fn new(
        kind: LayerKind,
        name: &str,
        size: Bytes,
        ops: impl LayerOps + 'static,
    ) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            path: None,
            size,
            is_size_known: true,
            is_on_standby: false,
            free: None,
            actual: size,
            below: Vec::new(),
            has_members: false,
            hides_below: false,
            shares_below: false,
            ceiling: None,
            blockers: Vec::new(),
            unfinished_growth: None,
            remedy: None,
            ops: Box::new(ops),
        }
    }

    pub(super) fn over(mut self, lower: Node) -> Self {
        self.below.push(lower);
        self
    }

    pub(super) fn block(&mut self, reason: Reason, message: impl AsRef<str>) {
        self.blockers.push(Finding::new(reason, message));
    }

    /// Blocks the layer unless this process has `capability`.
    pub(super) fn needing(mut self, capability: Capability) -> Self {
        if capability.is_missing() {
            let message = format!("Growing {} needs {capability}. {RUN_PRIVILEGED}", self.kind);
            self.block(Reason::MissingCapability, message);
        }
        self
    }

    /// Blocks the layer unless this process may write to a sysfs attribute.
    pub(super) fn needing_to_write(mut self, attribute: &Path) -> Self {
        if nix::unistd::access(attribute, nix::unistd::AccessFlags::W_OK).is_err() {
            let name = &self.name;
            let message = format!("Rescanning {name} needs a writable /sys. {RUN_PRIVILEGED}");
            self.block(Reason::MissingCapability, message);
        }
        self
    }
}

/// A whole volume.
pub(super) struct Stack {
    /// The top layer's name.
    pub(super) name: String,
    /// The top layer. Btrfs has one for each member device; all else has one.
    pub(super) members: Vec<Node>,
    /// For a device: the filesystems that are mounted further up.
    pub(super) mounted_above: Option<Finding>,
}

pub(super) fn total(sizes: impl Iterator<Item = Bytes>) -> Bytes {
    sizes.fold(Bytes::ZERO, Bytes::saturating_add)
}

pub(super) fn round_down(size: Bytes, unit: NonZeroU64) -> Bytes {
    size.saturating_sub(Bytes(size.0 % unit))
}

/// A path as part of a message.
pub(super) fn display_path(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// A name as one word of a suggested command.
pub(super) fn shell_word(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+./:@".contains(c);
    if name.chars().all(is_plain) {
        name.to_owned()
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_one_word_in_a_command() {
        assert_eq!(shell_word("vg/lv-1"), "vg/lv-1");
        assert_eq!(shell_word("a b;'$(c)"), r"'a b;'\''$(c)'");
    }
}
