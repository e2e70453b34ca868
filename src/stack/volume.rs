//! Resolves a path or a mount to a volume.

use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::sys::statvfs::FsFlags;

use super::error::Measuring;
use super::mount::{is_node, is_whole, open};
use super::node::{Stack, display_path, shell_word};
use super::{Error, Mount, MountTable, Options, above, block, fs};
use crate::model::{DeviceNumber, Reason};
use crate::sys::queries::Queries;
use crate::sys::{Device, device_number};

/// A mounted filesystem or a raw block device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Volume {
    /// The filesystem of this very mount. If the mount goes, nothing else is taken for it.
    Filesystem(Mount),
    /// A raw volume: measured and refreshed, its contents never read or written.
    Block(DeviceNumber),
}

impl Volume {
    /// The volume that a person means by `path`: a mount point, a block device's mounted
    /// filesystem, or else the raw device. It follows symlinks, so it is not for tenants' paths.
    pub fn at(path: &Path) -> Result<Self, Error> {
        let table = MountTable::read()?;
        // A hung network mount is recognised before anything touches it.
        let listed = std::path::absolute(path)
            .ok()
            .and_then(|path| table.at(&path));
        if let Some(mount) = listed.filter(|mount| !mount.is_block_backed() && !is_node(mount)) {
            return Ok(Self::Filesystem(mount.clone()));
        }

        let name = display_path(path);
        let not_a_volume = |problem: String| Error::new(Reason::NotAVolume, problem);
        let real = match path.canonicalize() {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                let problem = format!("{name} does not exist. Give a mount point or block device.");
                return Err(not_a_volume(problem));
            }
            other => other.or_fail_to("look up", &name)?,
        };
        // A filesystem that has shut down cannot be looked at.
        if let Some(mount) = table.at(&real).filter(|mount| mount.is_block_backed()) {
            return Ok(Self::through(mount, &table));
        }
        let found = real.metadata().or_fail_to("look up", &name)?;
        if found.file_type().is_block_device() {
            return Ok(Self::on_device(device_number(found.rdev()), &table));
        }
        match table.containing(&real) {
            Some(mount) if mount.mount_point == real => Ok(Self::through(mount, &table)),
            holder => Err(not_a_volume(format!(
                "{name} is neither a mount point nor a block device. Give {} if you mean the \
                 filesystem that holds it.",
                shell_word(&display_path(
                    holder.map_or(Path::new("/"), |mount| &mount.mount_point)
                ))
            ))),
        }
    }

    /// Every block-backed filesystem that is mounted here, once, by its mount point. Read-only
    /// images, such as snaps, are left out.
    pub fn all() -> Result<Vec<(PathBuf, Self)>, Error> {
        let table = MountTable::read()?;
        let mounts = table.filesystems().into_iter();
        let local = mounts.filter(|mount| !fs::IMAGES.contains(&&*mount.fs_type));
        Ok(local
            .map(|it| (it.mount_point.clone(), Self::through(it, &table)))
            .collect())
    }

    /// An image-based host mounts its whole filesystem read-only, and only parts of it writable.
    /// One of those then stands for it.
    fn through(mount: &Mount, table: &MountTable) -> Self {
        let writable: Vec<_> = table.writable_mounts_of(mount).collect();
        let is_only_in_parts = is_whole(mount) && !writable.iter().any(|it| is_whole(it));
        let part = writable.first().filter(|_| is_only_in_parts);
        Self::Filesystem(part.map_or(mount, |part| part).clone())
    }

    fn on_device(device: DeviceNumber, table: &MountTable) -> Self {
        let mounts = fs::mounts_on(table, device).into_iter();
        let reachable = mounts.filter(|mount| table.is_reachable(mount));
        let best = reachable.min_by_key(|mount| mount.read_only);
        best.map_or(Self::Block(device), |mount| Self::Filesystem(mount.clone()))
    }

    /// The raw volume whose device node is bind-mounted at `mount`, as kubelet's map files are.
    pub fn mapped_at(mount: &Mount) -> Result<Self, Error> {
        let found = open(mount)?
            .metadata()
            .or_fail_to("examine", "the device node")?;
        if found.file_type().is_block_device() {
            Ok(Self::Block(device_number(found.rdev())))
        } else {
            let message = format!(
                "{} is not a block device.",
                display_path(&mount.mount_point)
            );
            Err(Error::new(Reason::NotAVolume, message))
        }
    }

    pub(super) fn device(&self) -> DeviceNumber {
        match self {
            Self::Filesystem(mount) => mount.device,
            Self::Block(device) => *device,
        }
    }

    /// Whether the kernel refuses writes to the mounted filesystem at this moment.
    pub(super) fn is_read_only(&self) -> Result<bool, Error> {
        let Self::Filesystem(mount) = self else {
            return Ok(false);
        };
        let figures = (open(mount)?.statistics()).or_fail_to("measure", "the filesystem")?;
        Ok(figures.flags().contains(FsFlags::ST_RDONLY))
    }

    /// Measures every layer, from the top down, and changes nothing.
    pub(super) fn discover(
        &self,
        options: &Options,
        queries: &dyn Queries,
    ) -> Result<Stack, Error> {
        match self {
            Self::Filesystem(mount) => fs::discover(mount, options, queries),
            Self::Block(number) => {
                let device = Device::new(*number).or_fail_to("find device", number)?;
                Ok(Stack {
                    members: vec![block::discover(&device, options, queries)?],
                    mounted_above: options
                        .names_mounts_above
                        .then(|| above::mounts(&device))
                        .flatten(),
                    name: device.name,
                })
            }
        }
    }
}
