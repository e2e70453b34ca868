//! Growth of an unmounted filesystem, through a mount that only one thread can see.

use std::io;
use std::path::Path;

use nix::fcntl::OFlag;
use sys_mount::{MountFlags, Unmount, UnmountFlags};

use super::apply::unchanged;
use super::error::{Measuring, RUN_PRIVILEGED};
use super::mount::is_node;
use super::node::display_path;
use super::{Error, Mount, MountTable, Options, Volume, check, fs, grow};
use crate::model::{Assessment, DeviceNumber, Growth, Reason, Step, Verdict};
use crate::sys::host::Capability;
use crate::sys::namespace::with_private_mounts;
use crate::sys::{self, Device, device_number};

/// Like [`check`], for the filesystem on an unmounted device. It is mounted read-only, with no
/// journal replay, so nothing is written.
///
/// The caller asserts that no other host, virtual machine or pod uses the device.
pub fn check_offline(device: DeviceNumber, options: &Options) -> Result<Assessment, Error> {
    let unmounted = Unmounted::examine(device)?;
    unmounted.assess(&offline(options))
}

/// Like [`grow`], for the filesystem on an unmounted device. It is mounted writable only if
/// there is a step to take.
///
/// The caller asserts that no other host, virtual machine or pod uses the device.
pub fn grow_offline(device: DeviceNumber, options: &Options) -> Result<Growth, Error> {
    let unmounted = Unmounted::examine(device)?;
    let options = &offline(options);
    let before = unmounted.assess(options)?;
    if before.verdict != Verdict::Grow {
        return Ok(unchanged(before, None));
    }
    let data = unmounted.filesystem.mount_options;
    let mut growth = unmounted.mounted(MountFlags::empty(), data, |mount| {
        grow(&Volume::Filesystem(mount), options)
    })?;
    unmounted.rename(&mut growth.before);
    unmounted.rename(&mut growth.after);
    unmounted.rename_steps(&mut growth.steps);
    Ok(growth)
}

fn offline(options: &Options) -> Options {
    Options {
        is_offline: true,
        ..options.clone()
    }
}

/// A device that nothing on this host uses, with a filesystem that is safe to mount.
struct Unmounted {
    device: Device,
    filesystem: &'static fs::Filesystem,
}

impl Unmounted {
    fn examine(number: DeviceNumber) -> Result<Self, Error> {
        if Capability::Admin.is_missing() {
            let message = format!("Mounting needs {}. {RUN_PRIVILEGED}", Capability::Admin);
            return Err(Error::new(Reason::MissingCapability, message));
        }
        let device = Device::new(number).or_fail_to("find device", number)?;
        let name = &device.name;
        if let Some(user) = user_of(&device, &MountTable::read()?).or_fail_to("examine", name)? {
            let message = format!("{name} is in use: {user}. Grow it through whatever uses it.");
            return Err(Error::new(Reason::DeviceInUse, message));
        }
        let signature = (device.open().and_then(|file| sys::signature::probe(&file)))
            .or_fail_to("probe", name)?
            .ok_or_else(|| {
                let message = format!("{name} holds no filesystem, or signatures of several.");
                Error::new(
                    Reason::UnsupportedFilesystem,
                    message + " `wipefs` lists them.",
                )
            })?;
        let filesystem = fs::supported(&signature.kind)?;
        (filesystem.check_unmounted)(&device, &signature)?;
        Ok(Self { device, filesystem })
    }

    fn assess(&self, options: &Options) -> Result<Assessment, Error> {
        let data = self.filesystem.inspection_options;
        let mut assessment = self.mounted(MountFlags::RDONLY, data, |mut mount| {
            // The question is what a writable mount could do.
            (mount.read_only, mount.superblock_read_only) = (false, false);
            check(&Volume::Filesystem(mount), options)
        })?;
        self.rename(&mut assessment);
        Ok(assessment)
    }

    /// Puts the device's name in the place of the temporary mount point.
    fn rename(&self, assessment: &mut Assessment) {
        let layers = assessment.layers.iter_mut();
        for layer in layers.filter(|layer| layer.kind.is_filesystem()) {
            layer.name = display_path(&self.device.node());
        }
        self.rename_steps(&mut assessment.steps);
    }

    fn rename_steps(&self, steps: &mut [Step]) {
        for step in steps.iter_mut().filter(|step| step.kind.is_filesystem()) {
            step.name = display_path(&self.device.node());
        }
    }

    /// Runs `action` on a mount that nothing else can see.
    fn mounted<T: Send>(
        &self,
        flags: MountFlags,
        data: &str,
        action: impl FnOnce(Mount) -> T + Send,
    ) -> Result<T, Error> {
        let name = &self.device.name;
        let directory = tempfile::tempdir().or_fail_to("make", "a temporary directory")?;
        let place = directory
            .path()
            .canonicalize()
            .or_fail_to("find", "a temporary directory")?;
        let work = || {
            let mounted = sys_mount::Mount::builder()
                .fstype(self.filesystem.name)
                .flags(flags | MountFlags::NODEV | MountFlags::NOEXEC | MountFlags::NOSUID)
                .data(data)
                .mount(self.device.node(), &place)
                .or_fail_to("mount", name)?;
            let outcome = MountTable::read().map(|table| table.at(&place).cloned().map(action));
            (mounted.unmount(UnmountFlags::empty())).or_fail_to("unmount", name)?;
            outcome?.ok_or_else(|| Error::new(Reason::MountChanged, "The private mount vanished."))
        };
        with_private_mounts(work).or_fail_to("make", "a private mount namespace")?
    }
}

/// Who uses the device, as far as this host can tell.
fn user_of(device: &Device, table: &MountTable) -> io::Result<Option<String>> {
    if let Some(holder) = device.holders()?.first() {
        return Ok(Some(format!("{} is built on it", holder.name)));
    }
    if let Some(user) = raw_user_of(device, table)? {
        return Ok(Some(user));
    }
    match device.open_with(OFlag::O_RDONLY | OFlag::O_EXCL) {
        Err(error) if error.kind() == io::ErrorKind::ResourceBusy => Ok(Some(
            "it is mounted elsewhere, or held exclusively".to_owned(),
        )),
        other => other.map(|_| None),
    }
}

/// A pod's block volume has no holder and can be opened exclusively. Kubelet bind-mounts its node,
/// though, and attaches a loop device to it. The host also shows the partitions and logical
/// volumes that a virtual machine keeps in such a volume, so all that lies beneath counts too.
fn raw_user_of(device: &Device, table: &MountTable) -> io::Result<Option<String>> {
    let name = &device.name;
    let maps_it = |mount: &&Mount| Volume::mapped_at(mount) == Ok(Volume::Block(device.number));
    let mut nodes = table.iter().filter(|mount| is_node(mount));
    if let Some(mount) = nodes.find(maps_it) {
        let place = display_path(&mount.mount_point);
        return Ok(Some(format!(
            "{name} is mapped at {place}, as a pod's block volume is"
        )));
    }
    for other in Device::all_in(Path::new("/sys/block"))? {
        let status = || sys::block::loop_status(&other.open()?);
        if other.has("loop")
            && let Some(status) = sys::unless_gone(status())?
            && device_number(status.lo_rdevice) == device.number
        {
            return Ok(Some(format!("{name} backs {}", other.name)));
        }
    }
    let beneath = if device.has("partition") {
        vec![device.disk()?]
    } else {
        device.lower()?
    };
    let mut users = beneath.iter().map(|lower| raw_user_of(lower, table));
    users.find_map(Result::transpose).transpose()
}
