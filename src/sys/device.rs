//! Block devices as sysfs shows them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, open};
use nix::libc::{ENODEV, ENOENT, ENXIO};
use nix::sys::stat::{Mode, major, minor};

use super::malformed;
use crate::model::{Bytes, DeviceNumber, printable};

/// The unit of sysfs and device-mapper, whatever the device's own sector size.
pub(crate) const SECTOR: u64 = 512;

/// Splits a `dev_t`.
pub(crate) fn device_number(raw: u64) -> DeviceNumber {
    DeviceNumber {
        major: major(raw).try_into().unwrap_or(u32::MAX),
        minor: minor(raw).try_into().unwrap_or(u32::MAX),
    }
}

/// `None` in place of the errors that mean that a device has just been removed.
pub(crate) fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.raw_os_error(), Some(ENOENT | ENODEV | ENXIO)) => Ok(None),
        other => other.map(Some),
    }
}

/// Takes the lock that udev and partitioning tools honour. Closing the device releases it.
pub(crate) fn lock(device: &File) -> io::Result<()> {
    /// How long udev or another editor may keep it.
    const TIMEOUT: Duration = Duration::from_secs(5);
    lock_within(device, TIMEOUT)
}

pub(crate) fn lock_within(file: &File, timeout: Duration) -> io::Result<()> {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) if start.elapsed() < timeout => {
                std::thread::sleep(Duration::from_millis(10));
            }
            outcome => return Ok(outcome?),
        }
    }
}

/// A block device. It holds no descriptor.
#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub(crate) number: DeviceNumber,
    /// What people call it, safe to print.
    pub(crate) name: String,
    directory: PathBuf,
    /// What holds its `sys` and `dev`.
    root: PathBuf,
}

impl Device {
    pub(crate) fn new(number: DeviceNumber) -> io::Result<Self> {
        Self::under(Path::new("/"), number)
    }

    /// The device in the sysfs tree at `root/sys`. All that is reached from it stays under `root`.
    pub(crate) fn under(root: &Path, number: DeviceNumber) -> io::Result<Self> {
        Self::at(root, &root.join(format!("sys/dev/block/{number}")))
    }

    /// Another device of the same system.
    pub(crate) fn sibling(&self, number: DeviceNumber) -> io::Result<Self> {
        Self::under(&self.root, number)
    }

    pub(super) fn at(root: &Path, link: &Path) -> io::Result<Self> {
        let directory = link.canonicalize()?;
        let number = DeviceNumber::parse(&fs::read_to_string(directory.join("dev"))?)
            .ok_or_else(|| malformed("device number"))?;
        let kernel_name = directory.file_name().unwrap_or_default().to_string_lossy();
        let name = fs::read_to_string(directory.join("dm/name"));
        Ok(Self {
            number,
            name: printable(name.as_deref().unwrap_or(&kernel_name).trim_end()),
            directory,
            root: root.to_owned(),
        })
    }

    /// The devices in a sysfs directory, in the order of their numbers. One that is removed
    /// meanwhile is left out.
    pub(crate) fn all_in(directory: &Path) -> io::Result<Vec<Self>> {
        Self::list(Path::new("/"), directory)
    }

    fn list(root: &Path, directory: &Path) -> io::Result<Vec<Self>> {
        let mut devices = Vec::new();
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            if path.join("dev").is_file() && path.join("size").is_file() {
                devices.extend(unless_gone(Self::at(root, &path))?);
            }
        }
        devices.sort_by_key(|device| device.number);
        Ok(devices)
    }

    pub(crate) fn path(&self, attribute: &str) -> PathBuf {
        self.directory.join(attribute)
    }

    pub(crate) fn has(&self, attribute: &str) -> bool {
        self.path(attribute).exists()
    }

    pub(crate) fn read<T: FromStr>(&self, attribute: &str) -> io::Result<T> {
        let text = fs::read(self.path(attribute))?;
        let value = String::from_utf8_lossy(&text).trim_end().parse();
        value.map_err(|_| malformed(attribute))
    }

    /// An attribute that counts 512-byte sectors.
    pub(crate) fn read_sectors(&self, attribute: &str) -> io::Result<Bytes> {
        let bytes = self.read::<u64>(attribute)?.checked_mul(SECTOR);
        bytes.map(Bytes).ok_or_else(|| malformed(attribute))
    }

    /// The size as the kernel has it now.
    pub(crate) fn size(&self) -> io::Result<Bytes> {
        self.read_sectors("size")
    }

    /// Returns when the size has reached `size`, or `timeout` has run out.
    pub(crate) fn wait_for_size(&self, size: Bytes, timeout: Duration) -> io::Result<()> {
        let start = Instant::now();
        while self.size()? < size && start.elapsed() < timeout {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.read::<u8>("ro").is_ok_and(|flag| flag != 0)
    }

    /// The UUID that the owner of a device-mapper device gave it. Its prefix names that owner.
    pub(crate) fn dm_uuid(&self) -> String {
        self.read("dm/uuid").unwrap_or_default()
    }

    /// The devices that this one is built on.
    pub(crate) fn lower(&self) -> io::Result<Vec<Self>> {
        Self::list(&self.root, &self.path("slaves"))
    }

    /// The devices that are built on this one.
    pub(crate) fn holders(&self) -> io::Result<Vec<Self>> {
        Self::list(&self.root, &self.path("holders"))
    }

    pub(crate) fn partitions(&self) -> io::Result<Vec<Self>> {
        Self::list(&self.root, &self.directory)
    }

    /// The disk that holds this partition.
    pub(crate) fn disk(&self) -> io::Result<Self> {
        Self::at(&self.root, &self.path(".."))
    }

    /// Where devtmpfs has its node.
    pub(crate) fn node(&self) -> PathBuf {
        (self.root.join("dev")).join(self.kernel_name().replace('!', "/"))
    }

    pub(crate) fn kernel_name(&self) -> String {
        let name = self.directory.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    /// Its path on the host, as a message gives it.
    pub(crate) fn path_for_people(&self) -> String {
        match self.has("dm") {
            true => format!("/dev/mapper/{}", self.name),
            false => format!("/dev/{}", self.name.replace('!', "/")),
        }
    }

    /// Opens it for reading, which udev does not notice.
    pub(crate) fn open(&self) -> io::Result<File> {
        self.open_with(OFlag::O_RDONLY)
    }

    /// Opens its node, and makes sure that the name still means this device.
    pub(crate) fn open_with(&self, flags: OFlag) -> io::Result<File> {
        let file = File::from(open(&self.node(), flags | OFlag::O_CLOEXEC, Mode::empty())?);
        let found = file.metadata()?;
        if found.file_type().is_block_device() && device_number(found.rdev()) == self.number {
            Ok(file)
        } else {
            Err(io::Error::other("its node in /dev is another device"))
        }
    }
}
