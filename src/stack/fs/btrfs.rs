//! Btrfs. Each member device grows by itself.

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{Filesystem, Member};
use crate::model::{Bytes, Finding, LayerKind, Reason, printable};
use crate::stack::error::Measuring;
use crate::stack::node::{Driver, Node, round_down, shown};
use crate::stack::{Error, Mount, MountTable, Options, volume};
use crate::sys::fields::{array, le64};
use crate::sys::host::Capability;
use crate::sys::signature::Signature;
use crate::sys::{self, Device, malformed};

pub(super) const BTRFS: Filesystem = Filesystem {
    name: "btrfs",
    kind: LayerKind::Btrfs,
    discover,
    vet_unmounted,
    mount_options: "skip_balance",
    inspection_options: "rescue=nologreplay",
};

const SYSFS: &str = "/sys/fs/btrfs";

struct BtrfsMember {
    file: File,
    id: u64,
    sector_size: NonZeroU64,
}

impl Driver for BtrfsMember {
    fn fit(&self, room: Bytes) -> Bytes {
        round_down(room, self.sector_size)
    }

    fn grow(&self, to: Bytes) -> io::Result<()> {
        let size = || sys::fs::btrfs_member_size(&self.file, self.id);
        let gain = to.saturating_sub(size()?);
        if gain == Bytes::ZERO {
            return Ok(());
        }
        match sys::fs::btrfs_extend(&self.file, self.id, gain) {
            // Someone else took the same space first.
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge && size()? >= to => Ok(()),
            outcome => outcome,
        }
    }
}

fn discover(file: File, mount: &Mount, _: &Options) -> Result<Vec<Member>, Error> {
    // A Btrfs descriptor does not tell its mount's device, and mount ids are reused at once.
    // While the file is open its id is not, so the table can tell.
    let is_same =
        |now: &Mount| (now.id, now.device, &now.source) == (mount.id, mount.device, &mount.source);
    if !MountTable::read()?.iter().any(is_same) {
        return Err(volume::mount_changed());
    }
    members(&file, mount).or_fail_to("measure", "the Btrfs filesystem")
}

fn members(file: &File, mount: &Mount) -> io::Result<Vec<Member>> {
    let info = sys::fs::btrfs_info(file)?;
    let sector_size = NonZeroU64::new(info.sectorsize.into()).ok_or_else(|| malformed("sector"))?;
    let busy = exclusive_operation(&directory(info.fsid));
    let devices = devices(file)?;
    let alone = devices.len() == 1 && info.num_devices == 1;

    let mut members = Vec::new();
    for device in devices {
        let mut name = shown(&mount.mount_point);
        let mut id = info.max_id;
        if !alone {
            // The kernel pairs ids only with paths, which may be those of another namespace.
            let label = Label::read(&device)?;
            // A seed never changes, and the target of a running replace has no id yet.
            if label.is_seed || label.id == 0 {
                continue;
            }
            id = label.id;
            name = format!("{name} (devid {id})");
        }
        let size = sys::fs::btrfs_member_size(file, id)?;
        let driver = BtrfsMember {
            file: file.try_clone()?,
            id,
            sector_size,
        };
        let mut node = Node::new(BTRFS.kind, &name, size, driver);
        node.blockers.extend(busy.clone());
        members.push((node.needing(Capability::Admin), device));
    }
    if members.is_empty() {
        return Err(io::Error::other("it has no writable member"));
    }
    Ok(members)
}

pub(super) fn devices(file: &File) -> io::Result<Vec<Device>> {
    Device::all_in(&directory(sys::fs::btrfs_info(file)?.fsid).join("devices"))
}

fn directory(fsid: [u8; 16]) -> PathBuf {
    let mut uuid = format!("{:032x}", u128::from_be_bytes(fsid));
    for position in [20, 16, 12, 8] {
        uuid.insert(position, '-');
    }
    Path::new(SYSFS).join(uuid)
}

/// Kernels before 5.10 do not tell; there the growing call reports it.
fn exclusive_operation(directory: &Path) -> Option<Finding> {
    let operation = std::fs::read_to_string(directory.join("exclusive_operation")).ok()?;
    match operation.trim() {
        "none" => None,
        "balance" | "balance paused" => Some(Finding::new(
            Reason::BalanceRunning,
            "A Btrfs balance is running or paused. Let it finish, or run `btrfs balance cancel`.",
        )),
        other => Some(Finding::new(
            Reason::ResizeBusy,
            format!("Btrfs is busy ({}); try again later.", printable(other)),
        )),
    }
}

fn vet_unmounted(device: &Device, signature: &Signature) -> Result<(), Error> {
    let name = &device.name;
    // The kernel could take a clone for a member of its mounted origin.
    if Path::new(SYSFS)
        .join(&signature.uuid)
        .join("devices")
        .exists()
    {
        let message = format!("A Btrfs filesystem with the UUID of {name} is mounted.");
        return Err(Error::new(
            Reason::DeviceInUse,
            message + " Unmount that one first.",
        ));
    }
    if Label::read(device).or_fail_to("read", name)?.members != 1 {
        let message = format!("{name} is one of several Btrfs members. Mount them, then grow.");
        return Err(Error::new(Reason::UnsupportedFilesystem, message));
    }
    Ok(())
}

/// What a member's superblock says about it.
struct Label {
    id: u64,
    members: u64,
    is_seed: bool,
}

impl Label {
    fn read(device: &Device) -> io::Result<Self> {
        let mut superblock = [0; 256];
        device.open()?.read_exact_at(&mut superblock, 64 << 10)?;
        Self::parse(&superblock).ok_or_else(|| malformed("Btrfs superblock"))
    }

    fn parse(superblock: &[u8]) -> Option<Self> {
        const SEEDING: u64 = 1 << 32;
        (array(superblock, 0x40)? == *b"_BHRfS_M").then_some(Self {
            id: le64(superblock, 0xc9)?,
            members: le64(superblock, 0x88)?,
            is_seed: le64(superblock, 0x38)? & SEEDING != 0,
        })
    }
}
