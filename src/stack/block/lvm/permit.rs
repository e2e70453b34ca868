//! Every change to a group is decided again under the group's lock, from what is there then.

use std::io;

use super::extension::Extension;
use crate::sys::Device;
use crate::sys::lvm::{self, GroupLock, Host};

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
    /// Locks the group and reads it again. Fails unless it may change and `still_holds`.
    pub(super) fn lock(
        &self,
        still_holds: impl FnOnce(&Extension) -> bool,
    ) -> io::Result<(GroupLock, Extension)> {
        let lock = GroupLock::acquire(self.host, &self.group_uuid)?;
        let changed =
            || io::Error::new(io::ErrorKind::ResourceBusy, "its volume group has changed");
        let now = Extension::find(&lvm::volume_groups(self.host)?, &self.volume.dm_uuid())
            .filter(|now| now.volume.device == Some(self.volume.number))
            .filter(|now| now.group_refusal(self.tag).is_none())
            .filter(still_holds)
            .ok_or_else(changed)?;
        Ok((lock, now))
    }
}
