//! The machine that runs the tests: its programs, and where the lab's parts are.

mod sandbox;

use std::fmt;
use std::panic::UnwindSafe;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde::{Deserialize, Serialize};

use crate::guest::qemu::is_arm64;
pub(crate) use sandbox::Sandbox;

const REMEDY: &str = "run this test through scripts/test, which installs and builds the lab";

/// What a finished command left.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Output {
    /// The exit code, or 128 plus the signal that ended it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The status of a guest script that was killed for taking too long.
    #[doc(hidden)]
    pub const TIMED_OUT: i32 = -1;

    pub fn success(&self) -> bool {
        self.status == 0
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("not JSON: {error}\n{self}"),
        }
    }

    /// Trimmed standard output, if the command succeeded.
    #[track_caller]
    pub(crate) fn or_panic(self, what: impl fmt::Display) -> String {
        assert!(self.success(), "failed: {what}\n{self}");
        self.stdout.trim().to_owned()
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            status,
            stdout,
            stderr,
        } = self;
        write!(
            f,
            "status {status}\n--- stderr\n{stderr}\n--- stdout\n{stdout}"
        )
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        use std::os::unix::process::ExitStatusExt;
        let signalled = 128 + output.status.signal().unwrap_or(0);
        Self {
            status: output.status.code().unwrap_or(signalled),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

/// `PREFIX-N`, with a number that no other call in this process gets.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", next_number())
}

pub(crate) fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// One failed test must not fail the others by poisoning a lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a shared fixture once. If that fails, the other tests fail at once rather than retry.
pub(crate) fn start_once<T>(
    cell: &OnceLock<Result<T, String>>,
    start: impl FnOnce() -> T + UnwindSafe,
) -> &T {
    let started = cell.get_or_init(|| {
        std::panic::catch_unwind(start).map_err(|panic| {
            let message = panic
                .downcast_ref::<String>()
                .and_then(|text| text.lines().next());
            message.unwrap_or("see the first failure").to_owned()
        })
    });
    started
        .as_ref()
        .unwrap_or_else(|why| panic!("the lab did not start: {why}"))
}

/// Runs a command on the host and returns its trimmed output.
#[track_caller]
pub(crate) fn check(command: &mut Command) -> String {
    run(command).or_panic(format_args!("{command:?}"))
}

#[track_caller]
pub(crate) fn run(command: &mut Command) -> Output {
    command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}; {REMEDY}"))
        .into()
}

pub(crate) fn signal(pid: u32, signal: rustix::process::Signal) {
    let pid = rustix::process::Pid::from_raw(pid.cast_signed()).expect("a process");
    rustix::process::kill_process(pid, signal).unwrap();
}

pub(crate) fn checkout() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// The cache directory of a part that `scripts/setup` installs.
pub(crate) fn installed(part: &str) -> PathBuf {
    let setup = checkout().join("scripts/setup");
    existing(check(Command::new(setup).args(["--where", part])).into())
}

/// The static `volgrow` that `scripts/test` built.
pub fn volgrow_binary() -> PathBuf {
    built("volgrow")
}

pub(crate) fn built(program: &str) -> PathBuf {
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    let cpu = if is_arm64() { "aarch64" } else { "x86_64" };
    let profile = std::env::var("VOLGROW_LAB_PROFILE").unwrap_or("lab".into());
    let directory = format!("{cpu}-unknown-linux-gnu/{profile}");
    existing(checkout().join(target).join(directory).join(program))
}

fn existing(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{} is missing: {REMEDY}", path.display());
    path
}

/// The last lines of a log.
pub(crate) fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
