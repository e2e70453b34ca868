//! Filesystems. To add one, write its file and list it in [`FILESYSTEMS`].

pub(super) mod btrfs;
pub(crate) mod ext4;
mod filesystem;
mod xfs;

use std::fs::File;
use std::os::unix::fs::MetadataExt;

pub(super) use self::filesystem::Filesystem;
use super::error::Measuring;
use super::node::{Node, Stack, display_path, shell_word};
use super::{Error, Mount, MountTable, Options, block, mount};
use crate::model::{DeviceNumber, LayerKind, Reason, printable};
use crate::sys::queries::Queries;
use crate::sys::{Device, device_number};

const FILESYSTEMS: &[Filesystem] = &[ext4::EXT3, ext4::EXT4, xfs::XFS, btrfs::BTRFS];

/// The root of an image-based host, and the like. Its data lives in other filesystems.
pub(super) const IMAGES: [&str; 4] = ["overlay", "squashfs", "erofs", "iso9660"];
pub(super) const MOST_MOUNTS_NAMED: usize = 5;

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

fn image_refusal(image: &Mount) -> Error {
    let table = MountTable::read().unwrap_or_default();
    let growable = table
        .filesystems()
        .into_iter()
        .filter(|it| kind_of(&it.fs_type).is_some());
    let names: Vec<_> = growable
        .map(|mount| display_path(&mount.mount_point))
        .collect();
    let others = match names.get(..MOST_MOUNTS_NAMED).unwrap_or(&names) {
        [] => "No filesystem that volgrow can grow is mounted here.".into(),
        some => format!(
            "Filesystems that can grow include {}; `volgrow check --all` shows each.",
            some.join(", ")
        ),
    };
    let message = format!(
        "This is {}, which has no space of its own. {others}",
        image.fs_type
    );
    Error::new(Reason::UnsupportedFilesystem, message)
}

pub(super) fn kind_of(name: &str) -> Option<LayerKind> {
    supported(name).ok().map(|filesystem| filesystem.kind)
}

pub(super) fn discover(
    mount: &Mount,
    options: &Options,
    queries: &dyn Queries,
) -> Result<Stack, Error> {
    if IMAGES.contains(&&*mount.fs_type) {
        return Err(image_refusal(mount));
    }
    let filesystem = supported(&mount.fs_type)?;
    let mut members = Vec::new();
    // The filesystem is measured before its device, so growth in between never looks like loss.
    let measured = open(mount).and_then(|file| (filesystem.discover)(file, mount, options));
    for (mut node, device) in
        measured.map_err(|error| with_deepest_cause(error, mount, options, queries))?
    {
        block_if_read_only(&mut node, mount, &device);
        let lower = block::discover(&device, options, queries)?;
        node.unfinished_growth = node.ops.unfinished_growth();
        members.push(node.over(lower));
    }
    Ok(Stack {
        name: display_path(&mount.mount_point),
        members,
        mounted_above: None,
    })
}

/// A filesystem that cannot be read often has a disk that can say why.
fn with_deepest_cause(
    error: Error,
    mount: &Mount,
    options: &Options,
    queries: &dyn Queries,
) -> Error {
    let device = Device::new(mount.device).ok();
    let beneath = || block::discover(&device?, options, queries).err();
    match error.finding().reason {
        Reason::MeasurementFailed => beneath().unwrap_or(error),
        reason @ (Reason::FilesystemShutDown | Reason::FilesystemErrors) => match beneath() {
            Some(cause) => Error::new(reason, format!("{cause} {error}")),
            None => error,
        },
        _ => error,
    }
}

/// The mounts of the filesystem that is on `device`, wholly or in part.
pub(super) fn mounts_on(table: &MountTable, device: DeviceNumber) -> Vec<&Mount> {
    let Some(members) = btrfs::fellow_members(device) else {
        return table
            .iter()
            .filter(|mount| mount.device == device)
            .collect();
    };
    // Only a descriptor proves which Btrfs a mount is, and an open one fails that mount's unmount. So
    // the others are opened only if none names a member as its source.
    let names_member = |mount: &&Mount| {
        let source = mount.source.metadata();
        source.is_ok_and(|it| members.contains(&device_number(it.rdev())))
    };
    let is_proved = |mount: &&Mount| {
        let devices = open(mount).ok().and_then(|file| btrfs::devices(&file).ok());
        devices.is_some_and(|all| all.iter().any(|member| member.number == device))
    };
    let mounts = table
        .iter()
        .filter(|mount| mount.fs_type == btrfs::BTRFS.name);
    let (likely, others): (Vec<_>, Vec<_>) = mounts.partition(names_member);
    let proved = likely.into_iter().chain(others).find(is_proved);
    let is_same = |mount: &&Mount| proved.is_some_and(|it| it.device == mount.device);
    table.iter().filter(is_same).collect()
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
        let table = MountTable::read().unwrap_or_default();
        let remedy = match table.writable_mounts_of(mount).next() {
            Some(_) => format!(
                "`volgrow grow {}` picks a writable one.",
                shell_word(&device.path_for_people())
            ),
            None => "Mount it writable somewhere, and grow that.".into(),
        };
        let message = format!("This mount of {name} is read-only. {remedy}");
        node.block(Reason::ReadOnlyMount, message);
    }
}
