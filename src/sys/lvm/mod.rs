//! The host's own `lvm`, which holds LVM's metadata and locks. It is the only program that is run.

mod files;
mod process;
mod report;

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) use process::Host;
pub(crate) use report::{Allocation, Extents, LogicalVolume, PhysicalVolume, Report, VolumeGroup};

use self::files::StandIn;
use super::lock_within;
use crate::model::Bytes;

const LOCK_DIRECTORY: &str = "/run/volgrow";
/// For the other volumes of a group to be extended first.
const GROUP_LOCK_TIMEOUT: Duration = Duration::from_secs(20);
/// Any `lvs` holds LVM's own lock for a moment.
const LVM_LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// All that lvm sees. It takes no lock, so it waits for none, and it writes nothing.
pub(crate) fn report(host: Host) -> io::Result<Report> {
    let query = || process::query(host, report::ARGUMENTS);
    let output = host.enter(|| files::with_devices_file_read_only(host, query))?;
    // Trouble with one group fails the command, and the others are listed all the same.
    match report::parse(&output.stdout, &output.stderr) {
        Ok(report) if output.success || !report.groups.is_empty() => Ok(report),
        Err(error) if output.success => Err(error),
        _ if output.stderr.contains("unrecognized option") => Err(io::Error::other(
            "lvm is too old; volgrow needs lvm2 2.03 or later",
        )),
        _ => Err(output.into_error()),
    }
}

/// Whether the latest backup of the group's metadata is only in memory.
pub(crate) fn lacks_backup(host: Host, group_uuid: &str) -> io::Result<bool> {
    host.enter(|| Ok(stand_in(group_uuid).has_backup()))
}

fn stand_in(group_uuid: &str) -> StandIn {
    StandIn(Path::new(LOCK_DIRECTORY).join(format!("lvm-{group_uuid}")))
}

/// The right to change one group, among all volgrow processes on the host.
///
/// Each command inherits it, so it outlasts a process that is killed while its command runs.
pub(crate) struct GroupLock {
    host: Host,
    file: File,
    stand_in: StandIn,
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
        Ok(Self {
            host,
            file,
            stand_in: stand_in(group_uuid),
        })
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

    /// Writes the backup that a full filesystem had no room for, if it has room now.
    pub(crate) fn back_up(&self, group: &str) -> io::Result<()> {
        let written = match self.lacks_space()? {
            true => Err(io::ErrorKind::StorageFull.into()),
            // Never diverted, since the diverted copy is removed next.
            false => self.run_when_unlocked("vgcfgbackup", &[group], false),
        };
        written.map_err(|error| {
            let why = format!("{error}; run `vgcfgbackup {group}` once lvm's directory has room");
            io::Error::new(error.kind(), why)
        })?;
        self.host.enter(|| self.stand_in.remove_backup())
    }

    fn lacks_space(&self) -> io::Result<bool> {
        self.host.enter(|| Ok(files::lack_space(self.host)))
    }

    fn run(&self, command: &str, arguments: &[&str]) -> io::Result<()> {
        let run = |is_full| self.run_when_unlocked(command, arguments, is_full);
        match run(self.lacks_space()?) {
            // Its archive is elsewhere than usual, or the space has just run out.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => run(true),
            outcome => outcome,
        }
    }

    fn run_when_unlocked(
        &self,
        command: &str,
        arguments: &[&str],
        is_full: bool,
    ) -> io::Result<()> {
        let start = Instant::now();
        loop {
            let output = self
                .host
                .enter(|| self.run_once(command, arguments, is_full))?;
            if output.success {
                return Ok(());
            } else if !is_full && output.stderr.contains("No space left on device") {
                return Err(io::ErrorKind::StorageFull.into());
            } else if !is_about_a_lock(&output.stderr) {
                return Err(output.into_error());
            } else if start.elapsed() >= LVM_LOCK_TIMEOUT {
                return Err(busy("another command holds LVM's lock; `lslocks` names it"));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn run_once(
        &self,
        command: &str,
        arguments: &[&str],
        is_full: bool,
    ) -> io::Result<process::Output> {
        // A command that waited could act hours later, and it must never be killed.
        let mut settings = "global/wait_for_locks=0 log/report_command_log=0".to_owned();
        if is_full {
            settings.push_str(&self.stand_in.settings());
        }
        let arguments = [&[command, "--config", &settings], arguments].concat();
        let change = || process::change(self.host, &arguments, &self.file);
        match is_full {
            true => files::with_devices_file_read_only(self.host, change),
            false => change(),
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
