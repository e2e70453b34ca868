//! What discovery finds: a tree of measured layers, each with its rules and its growing call.

use std::io;
use std::num::NonZeroU64;
use std::path::Path;

use super::error::RUN_PRIVILEGED;
use crate::model::{Bytes, Finding, LayerKind, Reason, printable};
use crate::sys::host::Capability;

/// How one kind of layer grows. Everything but [`Driver::grow`] is pure.
pub(super) trait Driver {
    /// The size that the layer takes when it has `room` beneath it, ceilings aside.
    fn fit(&self, room: Bytes) -> Bytes {
        room
    }

    /// The room that the layer occupies at `size`, headers included.
    fn footprint(&self, size: Bytes) -> Bytes {
        size
    }

    /// For a base that grows only as far as asked: the size that covers `wanted`.
    fn stop_at(&self, _wanted: Bytes) -> Option<Bytes> {
        None
    }

    /// For a base: what to say when it is smaller than `wanted`, if "enlarge the disk" is wrong.
    fn too_small(&self, _size: Bytes, _wanted: Bytes) -> Option<Finding> {
        None
    }

    /// What deserves attention if the layer gets to `size`.
    fn warning(&self, _size: Bytes) -> Option<Finding> {
        None
    }

    /// Makes the growing call. `to` exceeds the size that was just measured.
    fn grow(&self, _to: Bytes) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The driver of a layer that is taken at its measured size.
pub(super) struct Fixed;

impl Driver for Fixed {}

/// The largest size that a layer can reach online, and why.
#[derive(Clone, Debug)]
pub(super) struct Ceiling {
    pub(super) size: Bytes,
    pub(super) finding: Finding,
}

/// One measured layer, with all that lies beneath it.
pub(super) struct Node {
    pub(super) kind: LayerKind,
    pub(super) name: String,
    /// Its size as the kernel has it.
    pub(super) size: Bytes,
    /// With nothing below: the size that the device itself reports.
    pub(super) actual: Bytes,
    /// One layer, or several paths to the same one.
    pub(super) below: Vec<Node>,
    /// Whether what lies below is shared with other volumes.
    pub(super) shares_below: bool,
    pub(super) ceiling: Option<Ceiling>,
    /// While there is one, the layer keeps its size.
    pub(super) blockers: Vec<Finding>,
    pub(super) driver: Box<dyn Driver>,
}

impl Node {
    pub(super) fn new(
        kind: LayerKind,
        name: &str,
        size: Bytes,
        driver: impl Driver + 'static,
    ) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            size,
            actual: size,
            below: Vec::new(),
            shares_below: false,
            ceiling: None,
            blockers: Vec::new(),
            driver: Box::new(driver),
        }
    }

    pub(super) fn over(mut self, lower: Node) -> Self {
        self.below.push(lower);
        self
    }

    pub(super) fn block(&mut self, reason: Reason, message: impl Into<String>) {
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
