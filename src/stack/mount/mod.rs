//! Reads the mount table, and opens a mount that is proved to be the one meant.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::Error;
use super::error::Measuring;
use crate::model::Reason;
use crate::sys::{Handle, Mount, MountTable};

const TABLE: &str = "/proc/thread-self/mountinfo";

impl MountTable {
    /// The mounts that the calling thread sees.
    pub fn read() -> Result<Self, Error> {
        let table = std::fs::read(TABLE);
        Ok(Self::parse(
            &table.or_fail_to("read", "the mount table in /proc")?,
        ))
    }

    /// One mount of each block-backed filesystem: of the whole of it if possible, and writable.
    pub(super) fn filesystems(&self) -> Vec<&Mount> {
        let mut mounts: Vec<_> = self.iter().filter(|it| it.is_block_backed()).collect();
        mounts.retain(|mount| self.is_reachable(mount));
        mounts.sort_by_key(|it| {
            (
                it.device,
                !is_whole(it),
                it.read_only,
                it.mount_point.as_os_str().len(),
            )
        });
        mounts.dedup_by_key(|mount| mount.device);
        mounts.sort_by_key(|mount| &mount.mount_point);
        mounts
    }

    pub(super) fn writable_mounts_of(&self, mount: &Mount) -> impl Iterator<Item = &Mount> {
        let same = self.iter().filter(|other| other.device == mount.device);
        same.filter(|other| !other.read_only && self.is_reachable(other))
    }

    /// Whether no other mount lies on top of it.
    pub(super) fn is_reachable(&self, mount: &Mount) -> bool {
        self.at(&mount.mount_point) == Some(mount)
    }
}

/// Whether it shows the whole filesystem rather than a directory in it.
pub(super) fn is_whole(mount: &Mount) -> bool {
    mount.root == Path::new("/")
}

/// Whether this could be a device node, bind-mounted from a `/dev`.
pub(super) fn is_node(mount: &Mount) -> bool {
    matches!(mount.fs_type.as_str(), "devtmpfs" | "tmpfs") && mount.root != Path::new("/")
}

/// Opens the mount, and proves that it is still the one in the table.
pub(super) fn open(mount: &Mount) -> Result<Handle, Error> {
    let handle = match Handle::open(mount) {
        Err(error) if error.raw_os_error() == Some(nix::libc::EIO) => return Err(shut_down()),
        other => other.or_fail_to("open", "the mount point")?,
    };
    handle.ok_or_else(mount_changed)
}

/// The mount as the table has it now. A filesystem that an error turns read-only raises no mount
/// event, so the caller's copy can be out of date for good.
pub(super) fn current(mount: &Mount) -> Result<Mount, Error> {
    let is_same =
        |now: &&Mount| (now.id, now.device, &now.source) == (mount.id, mount.device, &mount.source);
    let line = line_of(mount.id).or_fail_to("read", "the mount table in /proc")?;
    let table = MountTable::parse(&line.unwrap_or_default());
    let found = table.iter().find(is_same);
    found.cloned().ok_or_else(mount_changed)
}

/// The whole table can take megabytes, and every measurement of a Btrfs asks.
fn line_of(id: u64) -> io::Result<Option<Vec<u8>>> {
    let (mut lines, start) = (
        BufReader::new(File::open(TABLE)?).split(b'\n'),
        format!("{id} "),
    );
    let is_other = |line: &Vec<u8>| !line.starts_with(start.as_bytes());
    lines
        .find(|line| !line.as_ref().is_ok_and(is_other))
        .transpose()
}

fn shut_down() -> Error {
    let message = "The kernel has shut the filesystem down, after an I/O error or on finding \
                   damage, and every read and write fails. Fix its storage, then stop its users \
                   and mount it again.";
    Error::new(Reason::FilesystemShutDown, message)
}

fn mount_changed() -> Error {
    let message = "The volume was unmounted, or another mount now covers it. Check its mounts.";
    Error::new(Reason::MountChanged, message)
}

#[cfg(test)]
mod tests;
