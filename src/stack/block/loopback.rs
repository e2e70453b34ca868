//! Loop devices. They follow their file; the file itself is never extended.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use linux_raw_sys::loop_device::loop_info64;

use super::context::Context;
use super::guards;
use crate::model::{Bytes, Finding, LayerKind, Reason};
use crate::stack::error::Measuring;
use crate::stack::node::{Ceiling, Fixed, LayerOps, Node, display_path};
use crate::stack::{Error, Options};
use crate::sys::host::Capability;
use crate::sys::{self, Device, SECTOR, device_number};

struct Loop {
    device: File,
    status: loop_info64,
    backing: Backing,
}

enum Backing {
    File(PathBuf),
    Device(Device),
}

impl Loop {
    /// The size limit, which the kernel writes as zero when there is none.
    fn limit(&self) -> Option<Bytes> {
        (self.status.lo_sizelimit != 0).then_some(Bytes(self.status.lo_sizelimit))
    }

    /// How far into its backing the device may reach.
    fn room(&self) -> io::Result<Bytes> {
        let whole = match &self.backing {
            Backing::File(path) => length(path, &self.status).ok_or(io::ErrorKind::NotFound)?,
            Backing::Device(device) => device.size()?,
        };
        Ok(self
            .limit()
            .map_or(whole, |limit| whole.min(self.footprint(limit))))
    }
}

impl LayerOps for Loop {
    fn fit(&self, room: Bytes) -> Bytes {
        let size = room.0.saturating_sub(self.status.lo_offset);
        Bytes(size.saturating_sub(size % SECTOR))
    }

    fn footprint(&self, size: Bytes) -> Bytes {
        size.saturating_add(Bytes(self.status.lo_offset))
    }

    fn grow(&self, to: Bytes) -> io::Result<()> {
        guards::ensure_capacity(self.fit(self.room()?), to)?;
        sys::block::loop_refresh(&self.device)
    }
}

/// A loop device whose file cannot be found. Refreshing it unchecked could shrink it.
struct MissingBackingFile(String);

impl LayerOps for MissingBackingFile {
    fn too_small(&self, size: Bytes, wanted: Bytes) -> Option<Finding> {
        let message = format!(
            "{} has {size}, and {wanted} is wanted. Its file is out of sight (see --host-root), \
             so whoever enlarges the file must also refresh the device.",
            self.0
        );
        Some(Finding::new(Reason::DeviceTooSmall, message))
    }
}

pub(super) fn probe(device: &Device, size: Bytes, context: Context) -> Result<Option<Node>, Error> {
    if !device.has("loop") {
        return Ok(None);
    }
    let name = &device.name;
    let file = device.open().or_fail_to("open", name)?;
    let status = sys::block::loop_status(&file).or_fail_to("read the status of", name)?;
    let listed = std::fs::read(device.path("loop/backing_file")).unwrap_or_default();
    let listed = Path::new(OsStr::from_bytes(
        listed.strip_suffix(b"\n").unwrap_or(&listed),
    ));
    let Some(backing) = find_backing(listed, &status, context.options) else {
        return Ok(Some(Node::new(
            LayerKind::Loop,
            name,
            size,
            MissingBackingFile(name.clone()),
        )));
    };

    let ops = Loop {
        device: file,
        status,
        backing,
    };
    let lower = match &ops.backing {
        // Past a size limit the backing is not this volume's, so nothing there is refreshed.
        Backing::Device(lower) if ops.limit().is_none() => context.discover(lower)?,
        _ => {
            let room = ops.room().or_fail_to("measure the file of", name)?;
            Node::new(LayerKind::File, &display_path(listed), room, Fixed)
        }
    };
    let ceiling = ops.limit().map(|limit| Ceiling {
        size: ops.fit(ops.footprint(limit)),
        finding: Finding::new(
            Reason::LoopSizeLimit,
            format!("{name} was set up with a size limit of {limit}. Set it up with a larger one."),
        ),
    });
    let node = Node::new(LayerKind::Loop, name, size, ops).over(lower);
    Ok(Some(Node { ceiling, ..node }.needing(Capability::Admin)))
}

fn find_backing(listed: &Path, status: &loop_info64, options: &Options) -> Option<Backing> {
    if status.lo_rdevice != 0 {
        return Device::new(device_number(status.lo_rdevice))
            .ok()
            .map(Backing::Device);
    }
    let relative = listed.strip_prefix("/").ok()?;
    let roots = options
        .host_root
        .as_deref()
        .into_iter()
        .chain([Path::new("/")]);
    let mut candidates = roots.map(|root| root.join(relative));
    candidates
        .find(|path| length(path, status).is_some())
        .map(Backing::File)
}

/// The length of the file at `path`, if that is the very file behind the device.
fn length(path: &Path, status: &loop_info64) -> Option<Bytes> {
    let found = path.metadata().ok()?;
    let same = (found.dev(), found.ino()) == (status.lo_device, status.lo_inode);
    same.then_some(Bytes(found.len()))
}
