//! lvm's own files: its devices file, and its archives and backups of metadata. They usually lie on
//! the root filesystem, which may be the full one. Everything here runs where the host's files are.

use std::io;
use std::path::PathBuf;

use nix::mount::{MsFlags, mount};
use nix::sys::statvfs::statvfs;

use super::Host;
use crate::model::Bytes;
use crate::sys::namespace::with_private_mounts;

/// Far more than a group's metadata takes, since others are writing too.
const ENOUGH_SPACE: Bytes = Bytes::mib(16);
const ENOUGH_INODES: u64 = 16;

fn directory(host: Host) -> PathBuf {
    let chosen = std::env::var_os("LVM_SYSTEM_DIR").filter(|_| host == Host::Here);
    chosen.unwrap_or("/etc/lvm".into()).into()
}

// The fields of statvfs are narrower on some architectures.
#[allow(clippy::useless_conversion)]
pub(super) fn lack_space(host: Host) -> bool {
    statvfs(&directory(host)).is_ok_and(|it| {
        let available = u64::from(it.blocks_available()).saturating_mul(it.fragment_size().into());
        Bytes(available) < ENOUGH_SPACE
            || (it.files() > 0 && u64::from(it.files_free()) < ENOUGH_INODES)
    })
}

/// Any lvm command, even a report, rewrites the devices file when a disk has changed its name. No
/// option prevents that, and on a full filesystem it can leave the file empty.
pub(super) fn with_devices_file_read_only<T: Send>(
    host: Host,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let (devices, none) = (directory(host).join("devices"), None::<&str>);
    if !devices.is_dir() {
        return work();
    }
    with_private_mounts(|| {
        mount(Some(&devices), &devices, none, MsFlags::MS_BIND, none)?;
        let read_only = MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY;
        mount(none, &devices, none, read_only, none)?;
        work()
    })?
}

/// A directory in memory, for a group's archive and backup while their own has no space.
pub(super) struct StandIn(pub(super) PathBuf);

impl StandIn {
    /// To append to `--config`.
    pub(super) fn settings(&self) -> String {
        let directory = self.0.display();
        format!(
            r#" backup/archive_dir="{directory}/archive" backup/backup_dir="{directory}/backup""#
        )
    }

    pub(super) fn has_backup(&self) -> bool {
        self.0.join("backup").exists()
    }

    pub(super) fn remove_backup(&self) -> io::Result<()> {
        std::fs::remove_dir_all(self.0.join("backup"))
    }
}
