//! The host's own `lvm`, which holds LVM's metadata and locks. It is the only program that is run.

mod process;
mod report;

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) use process::Host;
pub(crate) use report::{LogicalVolume, PhysicalVolume, VolumeGroup};

use super::lock_within;
use crate::model::Bytes;

const LOCK_DIRECTORY: &str = "/run/volgrow";
/// For the other volumes of a group to be extended first.
const GROUP_LOCK_TIMEOUT: Duration = Duration::from_secs(20);
/// Any `lvs` holds LVM's own lock for a moment.
const LVM_LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// Every group that lvm sees. It takes no lock, so it waits for none, and it writes nothing.
pub(crate) fn volume_groups(host: Host) -> io::Result<Vec<VolumeGroup>> {
    let output = host.enter(|| process::query(host, report::ARGUMENTS))?;
    // Trouble with one group fails the command, and the others are listed all the same.
    match report::parse(&output.stdout, &output.stderr) {
        Ok(groups) if output.success || !groups.is_empty() => Ok(groups),
        Err(error) if output.success => Err(error),
        _ => Err(output.into_error()),
    }
}

/// The right to change one group, among all volgrow processes on the host.
///
/// Each command inherits it, so it outlasts a process that is killed while its command runs.
pub(crate) struct GroupLock {
    host: Host,
    file: File,
}

impl GroupLock {
    pub(crate) fn acquire(host: Host, group_uuid: &str) -> io::Result<Self> {
        let file = host.enter(|| {
            let mut directory = DirBuilder::new();
            directory
                .mode(0o700)
                .recursive(true)
                .create(LOCK_DIRECTORY)?;
            let path = Path::new(LOCK_DIRECTORY).join(format!("lvm-{group_uuid}.lock"));
            File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(path)
        })?;
        lock_within(&file, GROUP_LOCK_TIMEOUT).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => busy("another volgrow is changing its volume group"),
            _ => error,
        })?;
        Ok(Self { host, file })
    }

    /// Makes a physical volume follow its device, up or down.
    pub(crate) fn resize_physical_volume(&self, path: &str) -> io::Result<()> {
        self.run("pvresize", &[path])
    }

    /// The size is absolute, and lvextend refuses to shrink, so a repeated call does no harm.
    pub(crate) fn extend(&self, volume: &str, to: Bytes) -> io::Result<()> {
        self.run("lvextend", &["--size", &format!("{}b", to.0), volume])
    }

    /// Gives the kernel the size that the metadata has.
    pub(crate) fn refresh(&self, volume: &str) -> io::Result<()> {
        self.run("lvchange", &["--refresh", volume])
    }

    fn run(&self, command: &str, arguments: &[&str]) -> io::Result<()> {
        // A command that waited could act hours later, and it must never be killed.
        let no_waiting = [
            command,
            "--config",
            "global/wait_for_locks=0 log/report_command_log=0",
        ];
        let (arguments, start) = ([&no_waiting, arguments].concat(), Instant::now());
        loop {
            let output =
                (self.host).enter(|| process::change(self.host, &arguments, &self.file))?;
            if output.success {
                return Ok(());
            } else if !is_about_a_lock(&output.stderr) {
                return Err(output.into_error());
            } else if start.elapsed() >= LVM_LOCK_TIMEOUT {
                return Err(busy("another command holds LVM's lock; `lslocks` names it"));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for GroupLock {
    /// Closing would not release it while a daemon that lvm started has the descriptor.
    fn drop(&mut self) {
        if let Err(error) = self.file.unlock() {
            tracing::warn!(%error, "could not unlock a volume group");
        }
    }
}

/// lvm exits with 5 whatever went wrong, so only its words tell.
fn is_about_a_lock(stderr: &str) -> bool {
    stderr.contains("flock failed: Resource temporarily unavailable")
}

fn busy(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::ResourceBusy, why)
}
