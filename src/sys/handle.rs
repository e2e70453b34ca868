//! A descriptor that is known to be a given mount.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, open, openat, openat2};
use nix::sys::stat::Mode;
use nix::sys::statfs::{BTRFS_SUPER_MAGIC, fstatfs};
use nix::sys::statvfs::{Statvfs, fstatvfs};
use rustix::fs::{AtFlags, StatxFlags, statx};

use super::{Mount, device_number, malformed};

const PATH_ONLY: OFlag = OFlag::O_PATH
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);

/// An `O_PATH` descriptor for the root of a mount. Holding it makes an unmount fail.
pub(crate) struct Handle(File);

impl Handle {
    /// Opens the mount point without following a symlink. `None` when something else is there.
    pub(crate) fn open(mount: &Mount) -> io::Result<Option<Self>> {
        let handle = match resolve(&mount.mount_point) {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => return Ok(None),
            found => Self(found?.into()),
        };
        // The id comes first: it asks nothing of a filesystem that might hang.
        let same = handle.mount_id()? == mount.id && handle.is_on_device_of(mount)?;
        Ok(same.then_some(handle))
    }

    fn mount_id(&self) -> io::Result<u64> {
        // Not libc's: std refers to that weakly, and a static build with LTO then leaves it null.
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        match statx(&self.0, "", flags, StatxFlags::MNT_ID) {
            // User-mode QEMU passes the mask on, and not the id.
            Ok(found)
                if found.stx_mask & StatxFlags::MNT_ID.bits() != 0 && found.stx_mnt_id != 0 =>
            {
                Ok(found.stx_mnt_id)
            }
            _ => self.mount_id_from_proc(),
        }
    }

    /// Before Linux 5.8.
    fn mount_id_from_proc(&self) -> io::Result<u64> {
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

fn resolve(path: &Path) -> nix::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(PATH_ONLY)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    match openat2(AT_FDCWD, path, how) {
        // Before Linux 5.6, or under a seccomp profile as old.
        Err(Errno::ENOSYS | Errno::EPERM) => resolve_in_steps(path),
        outcome => outcome,
    }
}

fn resolve_in_steps(path: &Path) -> nix::Result<OwnedFd> {
    let root = open("/", PATH_ONLY, Mode::empty())?;
    let mut names = path.iter().skip(1);
    names.try_fold(root, |here, name| {
        openat(&here, name, PATH_ONLY, Mode::empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_kernel_gets_the_same_answers() {
        let [new, old] =
            [resolve, resolve_in_steps].map(|way| Handle(way("/proc".as_ref()).unwrap().into()));
        assert_eq!(new.mount_id().unwrap(), old.mount_id_from_proc().unwrap());

        let directory = tempfile::tempdir().unwrap();
        let link = directory.path().canonicalize().unwrap().join("link");
        std::os::unix::fs::symlink("/", &link).unwrap();
        assert_eq!(
            resolve_in_steps(&link.join("proc")).err(),
            Some(Errno::ENOTDIR)
        );
    }
}
