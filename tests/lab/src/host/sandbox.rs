//! A directory and a process group that end with this process, however it ends.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

/// Waits for the end of its input, which the kernel delivers even after a SIGKILL.
const REAPER: &str = r#"
trap '' HUP INT TERM
read -r _
kill -KILL -- "-$1"
until rm -rf --one-file-system "$2"; do sleep 0.2; ((++tries < 50)) || exit; done
"#;

pub(crate) struct Sandbox {
    dir: PathBuf,
    /// Leads the process group.
    anchor: Child,
    reaper: Child,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        let dir = tempfile::Builder::new()
            .prefix("volgrow-lab.")
            .tempdir()
            .expect("a temporary directory");
        let mut anchor = Command::new("sh")
            .args(["-c", "echo ready && read -r _"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("sh");
        let mut ready = String::new();
        BufReader::new(anchor.stdout.take().unwrap())
            .read_line(&mut ready)
            .unwrap();
        let reaper = Command::new("bash")
            .args(["-c", REAPER, "volgrow-lab-reaper", &anchor.id().to_string()])
            .arg(dir.path())
            // Out of the terminal's process group, Ctrl-C does not reach it.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("bash");
        Self {
            dir: dir.keep(),
            anchor,
            reaper,
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// A command that runs in the sandbox's directory and dies with it.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .process_group(self.anchor.id().cast_signed())
            .current_dir(&self.dir)
            .stdin(Stdio::null());
        command
    }

    /// Starts a command with its output appended to the log called `name`.
    pub(crate) fn spawn(&self, name: &str, command: &mut Command) -> Child {
        let path = self.path(&format!("{name}.log"));
        let log = File::options()
            .create(true)
            .append(true)
            .open(path)
            .unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        command
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"))
    }

    pub(crate) fn log(&self, name: &str) -> String {
        let bytes = std::fs::read(self.path(&format!("{name}.log"))).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the reaper's input.
        let _ = self.reaper.wait();
        let _ = self.anchor.wait();
    }
}
