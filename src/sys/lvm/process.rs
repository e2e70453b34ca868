//! Starts lvm so that this process's death cannot interrupt it. It suspends and resumes a device in
//! separate calls, and a device that stays suspended is an outage.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Condvar, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::model::printable;
use crate::sync;
use crate::sys::namespace::on_own_thread;

/// lvm reads every disk on the host, and one of them may not answer.
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
/// An agent measures all its volumes at once when it starts.
const MOST_QUERIES_AT_ONCE: usize = 4;
const HOST_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Mounts for lvm's files and locks, IPC for udev's semaphores, and UTS for the host's name.
const NAMESPACES: [&str; 5] = ["cgroup", "ipc", "net", "uts", "mnt"];

/// Whose lvm to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Host {
    /// The one on `PATH`, with this process's environment.
    #[default]
    Here,
    /// The node's, from a container that shares its PID namespace.
    Node,
}

impl Host {
    /// Does `work` where the host's files are, on a thread that ends with it.
    pub(super) fn enter<T: Send>(
        self,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        if self == Self::Here {
            return work();
        }
        if std::process::id() == 1 {
            return Err(io::Error::other(
                "the pod lacks hostPID, so the node's lvm is out of reach",
            ));
        }
        let on_node = || {
            let namespaces = NAMESPACES.map(|name| File::open(format!("/proc/1/ns/{name}")));
            // Threads share their root and directory, and then cannot change their mounts.
            unshare(CloneFlags::CLONE_FS)?;
            for namespace in namespaces {
                setns(namespace?, CloneFlags::empty())?;
            }
            work()
        };
        on_own_thread(on_node)
    }
}

pub(super) struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// lvm gives its warnings first and the cause last.
    pub(super) fn into_error(self) -> io::Error {
        let lines: Vec<_> = self.stderr.lines().map(str::trim).collect();
        let last = lines
            .get(lines.len().saturating_sub(3)..)
            .unwrap_or_default();
        io::Error::other(format!("lvm failed: {}", printable(&last.join(" "))))
    }
}

/// Runs a command that changes nothing, and kills it if it takes too long.
pub(super) fn query(host: Host, arguments: &[&str]) -> io::Result<Output> {
    let start = Instant::now();
    let timed_out = || {
        let why = format!("lvm gave no answer in {} s", QUERY_TIMEOUT.as_secs());
        io::Error::new(io::ErrorKind::TimedOut, why)
    };
    let slot = QuerySlot::acquire().ok_or_else(timed_out)?;
    run(command(host, arguments), |mut child| {
        let pid = Pid::from_raw(child.id().cast_signed());
        let (sender, ended) = mpsc::channel();
        // One that is stuck on a disk keeps its slot, so stuck ones do not pile up.
        std::thread::Builder::new().spawn(move || {
            let _slot = slot;
            sender.send(child.wait())
        })?;
        let ended = ended.recv_timeout(QUERY_TIMEOUT.saturating_sub(start.elapsed()));
        ended.unwrap_or_else(|_| {
            kill(pid, Signal::SIGKILL)
                .map_err(io::Error::from)
                .and(Err(timed_out()))
        })
    })
}

/// Runs a command to its end, whatever becomes of this process. It holds `lock` until then.
pub(super) fn change(host: Host, arguments: &[&str], lock: &File) -> io::Result<Output> {
    let mut command = command(host, arguments);
    // lvm closes every descriptor but the first three. Its own group spares it a terminal's signals.
    command.stdin(lock.try_clone()?).process_group(0);
    if host == Host::Node {
        // Killing a container kills all that is in its cgroup.
        let cgroups = root_cgroups()?;
        // SAFETY: between fork and exec this only writes to open descriptors, and allocates nothing.
        unsafe {
            command.pre_exec(move || cgroups.iter().try_for_each(|mut file| file.write_all(b"0")));
        }
    }
    run(command, |mut child| child.wait())
}

fn command(host: Host, arguments: &[&str]) -> Command {
    let mut command = Command::new("lvm");
    if host == Host::Node {
        command.env_clear().env("PATH", HOST_PATH);
    }
    command.args(arguments).stdin(Stdio::null());
    command
        .env("LC_ALL", "C")
        .env("LVM_SUPPRESS_FD_WARNINGS", "1");
    command
}

/// The output goes to files in memory. A pipe would kill lvm once its reader had died.
fn run(
    mut command: Command,
    wait: impl FnOnce(Child) -> io::Result<ExitStatus>,
) -> io::Result<Output> {
    let buffer = || memfd_create("lvm", MFdFlags::MFD_CLOEXEC).map(File::from);
    let (stdout, stderr) = (buffer()?, buffer()?);
    command
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("lvm is not installed, or not on PATH"),
        _ => error,
    })?;
    let success = wait(child)?.success();
    let text = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Output {
        success,
        stdout: text(stdout)?,
        stderr: text(stderr)?,
    })
}

/// The process list of the top of each hierarchy: one with cgroup v2, several with v1.
fn root_cgroups() -> io::Result<Vec<File>> {
    let open = |directory: &Path| {
        File::options()
            .write(true)
            .open(directory.join("cgroup.procs"))
    };
    let top = Path::new("/sys/fs/cgroup");
    if top.join("cgroup.procs").exists() {
        return Ok(vec![open(top)?]);
    }
    let hierarchies = fs::read_dir(top)?.map(|entry| open(&entry?.path()));
    let lists = hierarchies.collect::<io::Result<Vec<_>>>()?;
    match lists.is_empty() {
        true => Err(io::Error::other(
            "the node has no cgroups in /sys/fs/cgroup",
        )),
        false => Ok(lists),
    }
}

struct QuerySlot;

static QUERIES: Mutex<usize> = Mutex::new(0);
static QUERY_ENDED: Condvar = Condvar::new();

impl QuerySlot {
    fn acquire() -> Option<Self> {
        let running = sync::lock(&QUERIES);
        let (mut running, wait) = QUERY_ENDED
            .wait_timeout_while(running, QUERY_TIMEOUT, |count| {
                *count >= MOST_QUERIES_AT_ONCE
            })
            .unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            return None;
        }
        *running = running.saturating_add(1);
        Some(Self)
    }
}

impl Drop for QuerySlot {
    fn drop(&mut self) {
        let mut running = sync::lock(&QUERIES);
        *running = running.saturating_sub(1);
        QUERY_ENDED.notify_one();
    }
}
