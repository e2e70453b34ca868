//! Replays a stack that `tests/kernel/capture-stack` recorded. That script describes the format.

use std::collections::HashMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use tempfile::TempDir;

use crate::model::{Bytes, DeviceNumber};
use crate::sys::Device;
use crate::sys::capacity::Standby;
use crate::sys::dm::Table;
use crate::sys::lvm::{Host, Report};
use crate::sys::queries::Queries;

/// A sysfs tree in a temporary directory, with the answers that its devices gave.
pub(super) struct Capture {
    root: TempDir,
    top: DeviceNumber,
    pub(super) capacities: HashMap<DeviceNumber, Bytes>,
    tables: HashMap<DeviceNumber, String>,
    pub(super) multipathd_runs: bool,
    pub(super) on_standby: Option<DeviceNumber>,
}

impl Capture {
    /// Unpacks `captures/NAME.txt`.
    pub(super) fn load(name: &str) -> Self {
        let manifest = env!("CARGO_MANIFEST_DIR");
        let text = fs::read_to_string(format!("{manifest}/src/stack/block/captures/{name}.txt"));
        let root = tempfile::tempdir().unwrap();
        let (mut top, mut capacities, mut tables) = (None, HashMap::new(), HashMap::new());
        let mut directory = PathBuf::new();

        for line in text.unwrap().lines().filter(|line| !line.starts_with('#')) {
            let mut words = line.trim_start().splitn(3, ' ');
            let [keyword, name, value] = [(); 3].map(|()| words.next().unwrap_or_default());
            let number = || DeviceNumber::parse(name).unwrap();
            let entry = || {
                let path = directory.join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                path
            };
            match keyword {
                "top" => top = Some(number()),
                "capacity" => drop(capacities.insert(number(), Bytes(value.parse().unwrap()))),
                "table" => drop(tables.insert(number(), value.to_owned())),
                "in" => directory = root.path().join(name),
                "dir" => fs::create_dir_all(entry()).unwrap(),
                "file" => fs::write(entry(), format!("{value}\n")).unwrap(),
                "link" => symlink(value, entry()).unwrap(),
                _ => panic!("{line}"),
            }
        }
        Self {
            root,
            top: top.unwrap(),
            capacities,
            tables,
            multipathd_runs: true,
            on_standby: None,
        }
    }

    /// The device that the capture started from.
    pub(super) fn top(&self) -> Device {
        Device::under(self.root.path(), self.top).unwrap()
    }

    fn capacity(&self, device: &Device) -> io::Result<Bytes> {
        Ok(*self.capacities.get(&device.number).ok_or(Errno::EIO)?)
    }
}

impl Queries for Capture {
    fn scsi_capacity(&self, disk: &Device) -> io::Result<Bytes> {
        if self.on_standby == Some(disk.number) {
            return Err(io::Error::other(Standby));
        }
        self.capacity(disk)
    }

    fn nvme_capacity(&self, namespace: &Device) -> io::Result<Bytes> {
        self.capacity(namespace)
    }

    fn dm_table(&self, device: &Device) -> io::Result<Option<Table>> {
        let line = self.tables.get(&device.number);
        Ok(line.and_then(|line| Table::from_line(device.number, line)))
    }

    fn is_multipathd_reachable(&self, _: Option<&Path>) -> bool {
        self.multipathd_runs
    }

    fn lvm_report(&self, _: Host) -> Result<&Report, String> {
        Err("a capture has no lvm".into())
    }
}
