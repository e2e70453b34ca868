//! A descriptor that is known to be a given mount.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;
use nix::sys::statfs::{BTRFS_SUPER_MAGIC, fstatfs};
use nix::sys::statvfs::{Statvfs, fstatvfs};

use super::{Mount, device_number, malformed};

/// An `O_PATH` descriptor for the root of a mount. Holding it makes an unmount fail.
pub(crate) struct Handle(File);

impl Handle {
    /// Opens the mount point without following a symlink. `None` when something else is there.
    pub(crate) fn open(mount: &Mount) -> io::Result<Option<Self>> {
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        // One component at a time, because openat2 is younger than some kernels in use.
        let mut here = open("/", flags, Mode::empty())?;
        for name in mount.mount_point.iter().skip(1) {
            here = match openat(&here, name, flags, Mode::empty()) {
                Err(Errno::ENOENT | Errno::ENOTDIR) => return Ok(None),
                next => next?,
            };
        }
        let handle = Self(here.into());
        // The id comes first: it asks nothing of a filesystem that might hang.
        let same = handle.mount_id()? == mount.id && handle.is_on_device_of(mount)?;
        Ok(same.then_some(handle))
    }

    fn mount_id(&self) -> io::Result<u64> {
        std::fs::read_to_string(format!("/proc/thread-self/fdinfo/{}", self.0.as_raw_fd()))?
            .lines()
            .find_map(|line| line.strip_prefix("mnt_id:")?.trim().parse().ok())
            .ok_or_else(|| malformed("fdinfo"))
    }

    fn is_on_device_of(&self, mount: &Mount) -> io::Result<bool> {
        if mount.fs_type == "btrfs" {
            // Each subvolume has a device number of its own, which the table does not show.
            return Ok(fstatfs(&self.0)?.filesystem_type() == BTRFS_SUPER_MAGIC);
        }
        Ok(device_number(self.metadata()?.dev()) == mount.device)
    }

    pub(crate) fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    pub(crate) fn statistics(&self) -> io::Result<Statvfs> {
        Ok(fstatvfs(&self.0)?)
    }

    /// The same inode, opened so that it takes the filesystem's ioctls.
    pub(crate) fn for_ioctls(&self) -> io::Result<File> {
        let kind = self.metadata()?.file_type();
        if !kind.is_dir() && !kind.is_file() {
            return Err(io::Error::other("neither a directory nor a regular file"));
        }
        let path = format!("/proc/thread-self/fd/{}", self.0.as_raw_fd());
        let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        Ok(open(path.as_str(), flags, Mode::empty())?.into())
    }
}
