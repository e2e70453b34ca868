//! What block discovery needs to know that sysfs does not show.

use std::io;
use std::path::Path;

use super::dm::Table;
use super::{Device, capacity, multipathd};
use crate::model::Bytes;

/// Answered by the running system, or from a capture in a test. None of them changes anything.
pub(crate) trait Queries {
    fn scsi_capacity(&self, disk: &Device) -> io::Result<Bytes>;
    fn nvme_capacity(&self, namespace: &Device) -> io::Result<Bytes>;
    /// `None` when the device has no target, or several.
    fn dm_table(&self, device: &Device) -> io::Result<Option<Table>>;
    fn is_multipathd_reachable(&self, host_root: Option<&Path>) -> bool;
}

/// The running system.
pub(crate) struct Live;

impl Queries for Live {
    fn scsi_capacity(&self, disk: &Device) -> io::Result<Bytes> {
        capacity::of_scsi(disk)
    }

    fn nvme_capacity(&self, namespace: &Device) -> io::Result<Bytes> {
        capacity::of_nvme(namespace)
    }

    fn dm_table(&self, device: &Device) -> io::Result<Option<Table>> {
        Table::read(device.number)
    }

    fn is_multipathd_reachable(&self, host_root: Option<&Path>) -> bool {
        multipathd::connect(host_root).is_ok()
    }
}
