//! A directory and a process group that end with this process, however it ends.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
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
    /// Leads the process group, and holds the network namespace.
    anchor: Child,
    reaper: Child,
    own_network: bool,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self::start(Command::new("sh"), false)
    }

    /// Also a network namespace with nothing but a loopback: no port collides, and no packet leaves.
    pub(crate) fn with_own_network() -> Self {
        let mut unshare = Command::new("unshare");
        if !is_root() {
            unshare.arg("--map-root-user");
        }
        unshare.args(["--net", "sh"]);
        let sandbox = Self::start(unshare, true);
        super::check(sandbox.command("ip").args(["link", "set", "lo", "up"]));
        sandbox
    }

    fn start(mut shell: Command, own_network: bool) -> Self {
        let dir = tempfile::Builder::new()
            .prefix("volgrow-lab.")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .expect("a temporary directory");
        let mut anchor = shell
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
        assert!(
            !ready.is_empty(),
            "cannot make a network namespace: run as root, or allow unprivileged user namespaces \
             (on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0)"
        );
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
            own_network,
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// The words that put a command into the sandbox's network.
    pub(crate) fn entry(&self) -> Vec<String> {
        if !self.own_network {
            return Vec::new();
        }
        let mut words = vec![
            "nsenter".into(),
            format!("--target={}", self.anchor.id()),
            "--net".into(),
        ];
        if !is_root() {
            words.extend(["--user".into(), "--preserve-credentials".into()]);
        }
        words
    }

    /// A command that runs in the sandbox's directory and dies with it.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut words = self
            .entry()
            .into_iter()
            .map(OsString::from)
            .chain([program.as_ref().into()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        // A proxy is out of reach from the sandbox, and never needed there.
        command.env("no_proxy", "*").env("NO_PROXY", "*");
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

fn is_root() -> bool {
    std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the reaper's input.
        let _ = self.reaper.wait();
        let _ = self.anchor.wait();
    }
}
