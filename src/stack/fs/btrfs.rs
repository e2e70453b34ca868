//! Btrfs. Each member device grows by itself.

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use linux_raw_sys::btrfs::btrfs_ioctl_fs_info_args;
use nix::fcntl::OFlag;

use super::filesystem::{Filesystem, Member};
use crate::model::{Bytes, DeviceNumber, Finding, LayerKind, Reason, printable};
use crate::stack::error::Measuring;
use crate::stack::node::{LayerOps, Node, display_path, round_down};
use crate::stack::{Error, Mount, Options, mount};
use crate::sys::fields::{array, le64};
use crate::sys::host::Capability;
use crate::sys::signature::Signature;
use crate::sys::{self, Device, DirectDisk, malformed};

pub(super) const BTRFS: Filesystem = Filesystem {
    name: "btrfs",
    kind: LayerKind::Btrfs,
    discover,
    check_unmounted,
    mount_options: "skip_balance",
    inspection_options: "rescue=nologreplay",
};

const SYSFS: &str = "/sys/fs/btrfs";
/// mkfs makes smaller ones, but the kernel resizes no member to less.
const MIN_RESIZE: Bytes = Bytes::mib(256);

struct BtrfsMember {
    file: File,
    id: u64,
    sector_size: NonZeroU64,
}

impl LayerOps for BtrfsMember {
    fn fit(&self, room: Bytes) -> Bytes {
        round_down(room, self.sector_size)
    }

    fn refusal(&self, size: Bytes) -> Option<Finding> {
        (size < MIN_RESIZE).then(|| {
            let message = format!(
                "The kernel does not resize Btrfs to under {MIN_RESIZE}, and {size} is less. Give \
                 its device at least {MIN_RESIZE}."
            );
            Finding::new(Reason::BelowMinimumSize, message)
        })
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
    let info = sys::fs::btrfs_info(&file).or_fail_to("measure", "the Btrfs filesystem")?;
    // In this order, a commit that fails meanwhile shows as a running resize or as read-only.
    let members = members(&file, &info, mount);
    let operation = exclusive_operation(&directory(info.fsid));
    // A Btrfs descriptor does not tell its mount's device, and mount ids are reused at once.
    // While the file is open its id is not, so the table can tell.
    let read_only = mount::current(mount)?.superblock_read_only;

    let mut members = members.or_fail_to("measure", "the Btrfs filesystem")?;
    for (node, device) in &mut members {
        node.blockers.extend(operation.as_deref().map(busy));
        if read_only || operation.as_deref() == Some("resize") {
            limit_to_committed(node, device, read_only)?;
        }
    }
    Ok(members)
}

/// The kernel shows a new size before it is committed, and still does after the commit has
/// failed, which turns the filesystem read-only. The next mount gets the size on the disk.
fn limit_to_committed(node: &mut Node, device: &Device, read_only: bool) -> Result<(), Error> {
    let name = &device.name;
    let superblock = Superblock::read_direct(device).or_fail_to("read the superblock of", name)?;
    if read_only && superblock.size < node.size {
        let message = format!(
            "The filesystem on {name} turned read-only before its growth to {} was written, so it \
             still has {}. Look for errors in the kernel log, fix the storage, then unmount it \
             and mount it again.",
            node.size, superblock.size
        );
        node.block(Reason::ReadOnlyFilesystem, message);
    }
    node.size = node.size.min(superblock.size);
    Ok(())
}

fn members(file: &File, info: &btrfs_ioctl_fs_info_args, mount: &Mount) -> io::Result<Vec<Member>> {
    let sector_size = NonZeroU64::new(info.sectorsize.into()).ok_or_else(|| malformed("sector"))?;
    let devices = devices(file)?;
    let alone = devices.len() == 1 && info.num_devices == 1;

    let mut members = Vec::new();
    for device in devices {
        let mut name = display_path(&mount.mount_point);
        let mut id = info.max_id;
        if !alone {
            // The kernel pairs ids only with paths, which may be those of another namespace.
            let superblock = Superblock::read(&device)?;
            // A seed never changes, and the target of a running replace has no id yet.
            if superblock.is_seed || superblock.id == 0 {
                continue;
            }
            id = superblock.id;
            name = format!("{name} (devid {id})");
        }
        let size = sys::fs::btrfs_member_size(file, id)?;
        let ops = BtrfsMember {
            file: file.try_clone()?,
            id,
            sector_size,
        };
        let node = Node::new(BTRFS.kind, &name, size, ops);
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

/// The data that has been written since the last commit, which `statfs` leaves out for up to 30 s.
pub(in crate::stack) fn uncommitted_data(file: &File) -> io::Result<Bytes> {
    let data = directory(sys::fs::btrfs_info(file)?.fsid).join("allocation/data");
    let read = |name| {
        let text = std::fs::read_to_string(data.join(name))?;
        text.trim().parse().map(Bytes).map_err(|_| malformed(name))
    };
    // Data moves from the second to the first, so in this order none counts twice.
    Ok(read("bytes_reserved")?.saturating_add(read("bytes_may_use")?))
}

/// All members of the mounted Btrfs that `device` belongs to, if there is one.
pub(super) fn fellow_members(device: DeviceNumber) -> Option<Vec<DeviceNumber>> {
    let filesystems = std::fs::read_dir(SYSFS).ok()?.flatten();
    let members = filesystems.filter_map(|it| Device::all_in(&it.path().join("devices")).ok());
    let mut numbers = members.map(|all| Vec::from_iter(all.iter().map(|member| member.number)));
    numbers.find(|all| all.contains(&device))
}

fn directory(fsid: [u8; 16]) -> PathBuf {
    let mut uuid = format!("{:032x}", u128::from_be_bytes(fsid));
    for position in [20, 16, 12, 8] {
        uuid.insert(position, '-');
    }
    Path::new(SYSFS).join(uuid)
}

/// Kernels before 5.10 do not tell; there the growing call reports it.
fn exclusive_operation(directory: &Path) -> Option<String> {
    let operation = std::fs::read_to_string(directory.join("exclusive_operation")).ok()?;
    Some(printable(operation.trim())).filter(|operation| operation != "none")
}

fn busy(operation: &str) -> Finding {
    match operation {
        "balance" | "balance paused" => Finding::new(
            Reason::BalanceRunning,
            "A Btrfs balance is running or paused. Let it finish, or run `btrfs balance cancel`.",
        ),
        other => Finding::new(
            Reason::ResizeBusy,
            format!("Btrfs is busy ({other}); try again later."),
        ),
    }
}

fn check_unmounted(device: &Device, signature: &Signature) -> Result<(), Error> {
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
    if Superblock::read(device).or_fail_to("read", name)?.members != 1 {
        let message = format!("{name} is one of several Btrfs members. Mount them, then grow.");
        return Err(Error::new(Reason::UnsupportedFilesystem, message));
    }
    Ok(())
}

/// What a member's superblock says about it.
struct Superblock {
    id: u64,
    /// How much of the device the filesystem spans.
    size: Bytes,
    members: u64,
    is_seed: bool,
}

impl Superblock {
    const OFFSET: u64 = 64 << 10;

    fn read(device: &Device) -> io::Result<Self> {
        let mut superblock = [0; 256];
        device
            .open()?
            .read_exact_at(&mut superblock, Self::OFFSET)?;
        Self::parse(&superblock).ok_or_else(|| malformed("Btrfs superblock"))
    }

    /// Bypasses the page cache, which also holds a superblock whose write failed.
    fn read_direct(device: &Device) -> io::Result<Self> {
        let superblock = DirectDisk::open(device, OFlag::O_RDONLY)?.read_sector_at(Self::OFFSET)?;
        Self::parse(&superblock).ok_or_else(|| malformed("Btrfs superblock"))
    }

    fn parse(superblock: &[u8]) -> Option<Self> {
        const SEEDING: u64 = 1 << 32;
        (array(superblock, 0x40)? == *b"_BHRfS_M").then_some(Self {
            id: le64(superblock, 0xc9)?,
            size: Bytes(le64(superblock, 0xd1)?),
            members: le64(superblock, 0x88)?,
            is_seed: le64(superblock, 0x38)? & SEEDING != 0,
        })
    }
}
