//! Filesystems. To add one, write its file and list it in [`FILESYSTEMS`].

mod btrfs;
pub(crate) mod ext4;
mod filesystem;
mod xfs;

use std::fs::File;

pub(super) use self::filesystem::Filesystem;
use super::error::Measuring;
use super::node::{Node, Stack, display_path};
use super::{Error, Mount, Options, block, mount};
use crate::model::{DeviceNumber, LayerKind, Reason, printable};
use crate::sys::Device;

const FILESYSTEMS: &[Filesystem] = &[ext4::EXT3, ext4::EXT4, xfs::XFS, btrfs::BTRFS];

pub(super) fn supported(name: &str) -> Result<&'static Filesystem, Error> {
    let known = FILESYSTEMS.iter().find(|known| known.name == name);
    known.ok_or_else(|| {
        let names: Vec<_> = FILESYSTEMS.iter().map(|known| known.name).collect();
        let message = format!(
            "This is {}, and volgrow grows only {}. Resize it with its own tools.",
            printable(name),
            names.join(", ")
        );
        Error::new(Reason::UnsupportedFilesystem, message)
    })
}

pub(super) fn kind_of(name: &str) -> Option<LayerKind> {
    supported(name).ok().map(|filesystem| filesystem.kind)
}

pub(super) fn discover(mount: &Mount, options: &Options) -> Result<Stack, Error> {
    let filesystem = supported(&mount.fs_type)?;
    let mut members = Vec::new();
    // The filesystem is measured before its device, so growth in between never looks like loss.
    for (mut node, device) in (filesystem.discover)(open(mount)?, mount, options)? {
        block_if_read_only(&mut node, mount, &device);
        members.push(node.over(block::discover(&device, options)?));
    }
    Ok(Stack {
        name: display_path(&mount.mount_point),
        members,
    })
}

/// Whether the mount's filesystem is on `device`, wholly or in part.
pub(super) fn is_on_device(mount: &Mount, device: DeviceNumber) -> bool {
    if mount.fs_type == btrfs::BTRFS.name {
        let devices = open(mount).ok().and_then(|file| btrfs::devices(&file).ok());
        return devices.is_some_and(|all| all.iter().any(|member| member.number == device));
    }
    mount.device == device
}

fn open(mount: &Mount) -> Result<File, Error> {
    mount::open(mount)?
        .for_ioctls()
        .or_fail_to("open", "the mount point")
}

/// All three give EROFS. The deepest cause is the one to fix.
fn block_if_read_only(node: &mut Node, mount: &Mount, device: &Device) {
    let name = &device.name;
    if device.is_read_only() {
        node.blockers.push(block::read_only(device));
    } else if mount.superblock_read_only {
        let message = format!(
            "The filesystem on {name} is read-only. Look for errors in the kernel log, then mount \
             it read-write."
        );
        node.block(Reason::ReadOnlyFilesystem, message);
    } else if mount.read_only {
        let message = format!("This mount of {name} is read-only. Grow it through a writable one.");
        node.block(Reason::ReadOnlyMount, message);
    }
}
