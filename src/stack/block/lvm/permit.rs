//! Every change to a group is decided again under the group's lock, from what is there then.

use std::io;

use super::extension::Extension;
use crate::sys::Device;
use crate::sys::lvm::{self, GroupLock, Host, VolumeGroup};

/// The permission to change the group of one logical volume.
#[derive(Clone)]
pub(super) struct Permit {
    pub(super) host: Host,
    pub(super) group_uuid: String,
    pub(super) volume: Device,
    /// The group must have it.
    pub(super) tag: Option<&'static str>,
}

impl Permit {
    /// Locks the group and reads it again. If it may change and `still_holds`, has `run` change it.
    pub(super) fn change(
        &self,
        still_holds: impl FnOnce(&Extension) -> bool,
        run: impl FnOnce(&GroupLock, &Extension) -> io::Result<()>,
    ) -> io::Result<()> {
        let lock = GroupLock::acquire(self.host, &self.group_uuid)?;
        let changed =
            || io::Error::new(io::ErrorKind::ResourceBusy, "its volume group has changed");
        let now = Extension::of(&lvm::report(self.host)?.groups, &self.volume)
            .filter(|now| now.group_refusal(self.tag).is_none())
            .filter(still_holds)
            .ok_or_else(changed)?;
        // A command that fails may have written too.
        let outcome = run(&lock, &now);
        outcome.and(self.flush(&now.group))
    }

    /// Writes the backup of the group's metadata, if a full filesystem had no room for it.
    pub(super) fn back_up(&self, group: &VolumeGroup) -> io::Result<()> {
        if !lvm::lacks_backup(self.host, &self.group_uuid)? {
            return Ok(());
        }
        GroupLock::acquire(self.host, &self.group_uuid)?.back_up(&group.name)
    }

    /// lvm leaves its metadata in the disks' write caches. Until they are flushed, a power cut can
    /// make the group unreadable, or take back a size that the layer above has begun to use.
    pub(super) fn flush(&self, group: &VolumeGroup) -> io::Result<()> {
        let devices = group.physical_volumes.iter().filter_map(|it| it.device);
        let flushes = devices.map(|number| self.volume.sibling(number)?.open()?.sync_all());
        // One disk's failure does not spare the others.
        Vec::from_iter(flushes).into_iter().collect()
    }
}
