//! What block discovery needs to know that sysfs does not show.

use std::cell::OnceCell;
use std::io;
use std::path::Path;

use super::dm::Table;
use super::lvm::{self, Host, Report};
use super::{Device, capacity, multipathd};
use crate::model::Bytes;

/// Answered by the running system, or from a capture in a test. None of them changes anything.
pub(crate) trait Queries {
    fn scsi_capacity(&self, disk: &Device) -> io::Result<Bytes>;
    fn nvme_capacity(&self, namespace: &Device) -> io::Result<Bytes>;
    /// `None` when the device has no target, or several.
    fn dm_table(&self, device: &Device) -> io::Result<Option<Table>>;
    fn is_multipathd_reachable(&self, host_root: Option<&Path>) -> bool;
    /// The error says why lvm gave no report.
    fn lvm_report(&self, host: Host) -> Result<&Report, String>;
}

/// The running system. Asking lvm takes a process, so its answer is kept as long as this is.
#[derive(Default)]
pub(crate) struct Live {
    lvm_report: OnceCell<Result<Report, String>>,
}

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

    fn lvm_report(&self, host: Host) -> Result<&Report, String> {
        let ask = || lvm::report(host).map_err(|error| error.to_string());
        self.lvm_report
            .get_or_init(ask)
            .as_ref()
            .map_err(String::clone)
    }
}
