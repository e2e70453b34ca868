//! ext3 and ext4.

mod kernel_bugs;
pub(crate) mod superblock;

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;

use self::superblock::Superblock;
use super::filesystem::{Filesystem, Member, device_of};
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::error::Measuring;
use crate::stack::node::{LayerOps, Node, display_path, round_down};
use crate::stack::{Error, Mount, Options, mount};
use crate::sys::host::Capability;
use crate::sys::signature::Signature;
use crate::sys::{self, Device, malformed};

pub(super) const EXT4: Filesystem = Filesystem {
    name: "ext4",
    kind: LayerKind::Ext4,
    discover,
    check_unmounted,
    mount_options: "",
    // One that is clean has no journal to replay.
    inspection_options: "",
};

pub(super) const EXT3: Filesystem = Filesystem {
    name: "ext3",
    kind: LayerKind::Ext3,
    ..EXT4
};

struct Ext4 {
    file: File,
    device: Device,
    superblock: Superblock,
    page_size: NonZeroU64,
}

impl Ext4 {
    fn resize(&self, to: Bytes) -> io::Result<()> {
        match sys::fs::ext4_resize(&self.file, to.0 / self.superblock.block_size) {
            // Someone else has grown it further.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput && self.exceeds(to) => Ok(()),
            // The call flushes the journal. Without one, the new metadata is only in the cache.
            Ok(()) if !self.superblock.has_journal() => self.device.open()?.sync_all(),
            outcome => outcome,
        }
    }

    fn exceeds(&self, size: Bytes) -> bool {
        read_superblock(&self.device).is_ok_and(|present| present.size() > size)
    }
}

impl LayerOps for Ext4 {
    fn fit(&self, room: Bytes) -> Bytes {
        // mke2fs leaves a last partial page unused, so a new filesystem has nothing to gain.
        self.superblock.fit(round_down(room, self.page_size))
    }

    fn grow(&self, to: Bytes) -> io::Result<()> {
        let mut steps = self.superblock.first_step(to).into_iter().chain([to]);
        steps.try_for_each(|size| self.resize(size))
    }
}

fn discover(file: File, mount: &Mount, options: &Options) -> Result<Vec<Member>, Error> {
    let device = device_of(mount)?;
    let superblock = read_superblock(&device)?;
    refuse_if_aborted(&superblock, mount, &device.name)?;
    let ops = Ext4 {
        file,
        device: device.clone(),
        superblock,
        page_size: NonZeroU64::new(procfs::page_size()).unwrap_or(NonZeroU64::MIN),
    };
    let kind = if mount.fs_type == EXT3.name {
        EXT3.kind
    } else {
        EXT4.kind
    };
    let mut node = Node::new(
        kind,
        &display_path(&mount.mount_point),
        superblock.size(),
        ops,
    );
    let journal = largest_transaction(&superblock, &device)
        .or_fail_to("read about the journal of", &device.name)?
        .and_then(|blocks| superblock.journal_ceiling(blocks));
    node.ceiling = journal.or_else(|| superblock.ceiling());
    node.blockers.extend(refusals(&superblock, &device.name));
    if mount.backup_superblock {
        let message = format!(
            "The filesystem on {} is mounted from a backup superblock. Unmount it, repair it with \
             e2fsck, and mount it without `sb=`.",
            device.name
        );
        node.block(Reason::BackupSuperblock, message);
    }
    if !options.assume_backports {
        node.blockers.extend(kernel_bugs::exposing(&superblock));
    }
    Ok(vec![(node.needing(Capability::Resource), device)])
}

/// In blocks, or `None` if no journal is in use. Its share of the journal differs between kernels,
/// so the kernel is asked.
fn largest_transaction(superblock: &Superblock, device: &Device) -> io::Result<Option<u64>> {
    let journal = match superblock.journal_inode {
        _ if !superblock.has_journal() => return Ok(None),
        0 => device
            .sibling(sys::device_number(superblock.journal_device))?
            .kernel_name(),
        inode => format!("{}-{inode}", device.kernel_name()),
    };
    sys::unless_gone(sys::fs::largest_transaction(&journal))
}

/// After a failed write, the superblock can show a growth that was never committed.
/// So can the copy on the disk, since the kernel writes it out to record the error.
fn refuse_if_aborted(superblock: &Superblock, mount: &Mount, device: &str) -> Result<(), Error> {
    let suspect = superblock.has_errors() && !superblock.is_journal_flushed();
    // Not every kernel shows an aborted filesystem as read-only.
    if !(suspect
        && (superblock.io_error_since_mount || mount::current(mount)?.superblock_read_only))
    {
        return Ok(());
    }
    let message = format!(
        "The filesystem on {device} has aborted or met an I/O error, so its size cannot be \
         trusted, and a restarted pod may be unable to mount it. Take a snapshot, stop its users \
         and run e2fsck."
    );
    Err(Error::new(Reason::FilesystemErrors, message))
}

/// The mounted superblock lives in the device's page cache, so a plain read sees the present one.
/// It could see half an update, so two reads must agree.
fn read_superblock(device: &Device) -> Result<Superblock, Error> {
    const ATTEMPTS: usize = 5;
    let read = |file: &File| {
        let mut bytes = [0; 1024];
        file.read_exact_at(&mut bytes, 1024)?;
        Ok::<_, io::Error>(Superblock::parse(&bytes))
    };
    let settled = device.open().and_then(|file| {
        for _ in 0..ATTEMPTS {
            if let (Some(first), Some(second)) = (read(&file)?, read(&file)?)
                && first == second
            {
                return Ok(first);
            }
        }
        Err(malformed("superblock"))
    });
    settled.or_fail_to("read the superblock of", &device.name)
}

/// What the kernel would refuse, or answer by flagging the filesystem as damaged.
fn refusals(superblock: &Superblock, device: &str) -> Vec<Finding> {
    let checks = [
        (
            superblock.has_errors(),
            Reason::FilesystemErrors,
            "has recorded errors, so the kernel will not grow it, and a restarted pod may be \
             unable to mount it. Take a snapshot, stop its users and run e2fsck.",
        ),
        (
            superblock.is_inconsistent(),
            Reason::InconsistentLayout,
            "has resize features that contradict each other, and growing would flag it as \
             damaged. Unmount it and run `e2fsck -f`.",
        ),
        (
            superblock.has_sparse_super2(),
            Reason::SparseSuper2,
            "has sparse_super2, which cannot grow online. Unmount it and run resize2fs.",
        ),
    ];
    let found = checks.into_iter().filter(|(applies, ..)| *applies);
    found
        .map(|(_, reason, text)| Finding::new(reason, format!("The filesystem on {device} {text}")))
        .collect()
}

fn check_unmounted(device: &Device, _: &Signature) -> Result<(), Error> {
    if read_superblock(device)?.is_clean() {
        return Ok(());
    }
    let message = format!(
        "The filesystem on {} is not clean: it has errors, crashed, or is mounted on another \
         host. Make sure that nothing uses it, then run e2fsck.",
        device.name
    );
    Err(Error::new(Reason::FilesystemNotClean, message))
}
