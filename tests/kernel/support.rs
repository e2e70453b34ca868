//! What the scenarios share: running volgrow, and a filesystem that proves it came to no harm.

use std::fmt;

use serde_json::Value;
use volgrow_lab::{Guest, Output, VolumeGroup, Writer, unique};

pub fn guest() -> &'static Guest {
    Guest::shared()
}

#[track_caller]
pub fn sh(script: impl AsRef<str>) -> String {
    guest().sh(script)
}

/// Runs what follows in a mount namespace that keeps no other test's mount busy.
pub const UNSHARED: &str = "unshare --mount --propagation slave";

/// Runs volgrow with an empty `PATH` and every log record on.
pub fn volgrow(arguments: impl AsRef<str>) -> Answer {
    volgrow_under("", arguments)
}

/// Like [`volgrow`], started by `wrapper`.
pub fn volgrow_under(wrapper: &str, arguments: impl AsRef<str>) -> Answer {
    launch(wrapper, "PATH=", arguments.as_ref())
}

/// Like [`volgrow`], with an `lvm` that sees `group`.
pub fn with_lvm(group: &VolumeGroup, arguments: impl AsRef<str>) -> Answer {
    launch("", &group.environment(), arguments.as_ref())
}

/// Like [`with_lvm`], and fails if lvm is run for more than a report, or the group changes.
#[track_caller]
pub fn harmless_with_lvm(group: &VolumeGroup, arguments: impl AsRef<str>) -> Answer {
    let (log, before) = (unique("/run/trace"), group.sequence_number());
    let strace = format!("strace -f --seccomp-bpf -e trace=execve -o {log}");
    let answer = launch(&strace, &group.environment(), arguments.as_ref());
    let trace = guest().read(&log).unwrap();
    let mut commands = trace.lines().filter(|line| line.contains("[\"lvm\", "));
    assert!(commands.all(|it| it.contains("\"fullreport\"")), "{trace}");
    assert_eq!(group.sequence_number(), before, "{answer}");
    assert!(answer.json["grown"][0].is_null(), "{answer}");
    answer
}

fn launch(wrapper: &str, environment: &str, arguments: &str) -> Answer {
    let output = guest().run(format!(
        "{wrapper} /usr/bin/env {environment} /usr/local/bin/volgrow {arguments} -o json --log-level trace"
    ));
    Answer {
        json: output.json(),
        output,
    }
}

/// Runs volgrow and returns its system calls too, with descriptors shown as paths.
pub fn traced(arguments: impl AsRef<str>) -> (Answer, String) {
    let log = unique("/run/trace");
    let calls = "execve,openat,ioctl,read,pread64,write,pwrite64,sendto";
    let strace = format!("strace -f -y --seccomp-bpf -e trace={calls} -e raw=ioctl -o {log}");
    let answer = volgrow_under(&strace, arguments);
    (answer, guest().read(&log).unwrap())
}

/// The calls in a trace that could change something: all but those known only to ask.
pub fn changing_calls(trace: &str) -> Vec<&str> {
    const QUESTIONS: [&str; 8] = [
        "0x5401",     // is this a terminal?
        "0x8070587c", // XFS geometry
        "0x8400941f", // Btrfs filesystem
        "0xd000941e", // Btrfs member
        "0x4c05",     // loop status
        "0x2285",     // SCSI READ CAPACITY
        "0xc0484e41", // NVMe Identify
        "0xc138fd0c", // device-mapper table
    ];
    let changes = |line: &&str| {
        let is_question = QUESTIONS
            .iter()
            .any(|code| line.contains(&format!(", {code},")));
        (line.contains(" ioctl(") && !is_question)
            || (line.contains(" execve(") && !line.contains("/volgrow\""))
            || ["O_WRONLY", "O_RDWR", "<socket:", "<UNIX"]
                .iter()
                .any(|sign| line.contains(sign))
    };
    trace.lines().filter(changes).collect()
}

/// Runs volgrow, and fails if it makes any call that could change something.
#[track_caller]
pub fn harmless(arguments: impl AsRef<str>) -> Answer {
    let (answer, trace) = traced(arguments);
    assert!(trace.contains("mountinfo"), "nothing was traced: {trace}");
    assert_eq!(changing_calls(&trace), [""; 0], "{answer}");
    answer
}

/// The size that the kernel has for a device.
pub fn kernel_size(device: &str) -> u64 {
    sh(format!("blockdev --getsize64 {device}"))
        .parse()
        .unwrap()
}

pub struct Answer {
    pub json: Value,
    pub output: Output,
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.output.fmt(f)
    }
}

impl Answer {
    #[track_caller]
    pub fn is(&self, verdict: &str, reason: Option<&str>, status: i32) -> &Self {
        let found = (self.json["verdict"].as_str(), self.json["reason"].as_str());
        assert_eq!(
            (found, self.output.status),
            ((Some(verdict), reason), status),
            "{self}"
        );
        self
    }

    #[track_caller]
    pub fn at_max(&self) -> &Self {
        self.is("at-max", None, 0)
    }

    #[track_caller]
    pub fn can_grow(&self) -> &Self {
        self.is("grow", None, 3)
    }

    #[track_caller]
    pub fn blocked(&self, reason: &str) -> &Self {
        self.is("blocked", Some(reason), 4)
    }

    #[track_caller]
    pub fn unknown(&self, reason: &str) -> &Self {
        self.is("unknown", Some(reason), 1)
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.message().contains(text), "expected {text:?}: {self}");
        self
    }

    /// Expects exactly these values of `field` in the list `list`.
    #[track_caller]
    fn lists(&self, list: &str, field: &str, expected: &[&str]) -> &Self {
        let items = self.json[list].as_array().unwrap().iter();
        let found: Vec<_> = items.map(|item| item[field].as_str().unwrap()).collect();
        assert_eq!(found, expected, "{list}: {self}");
        self
    }

    /// The kinds of layer that grew, in order.
    #[track_caller]
    pub fn grew(&self, kinds: &[&str]) -> &Self {
        self.lists("grown", "kind", kinds)
    }

    /// The kinds of layer that would grow, in order.
    #[track_caller]
    pub fn plans(&self, kinds: &[&str]) -> &Self {
        self.lists("steps", "kind", kinds)
    }

    #[track_caller]
    pub fn layers(&self, kinds: &[&str]) -> &Self {
        self.lists("layers", "kind", kinds)
    }

    #[track_caller]
    pub fn blockers(&self, reasons: &[&str]) -> &Self {
        self.lists("blockers", "reason", reasons)
    }

    #[track_caller]
    pub fn warnings(&self, reasons: &[&str]) -> &Self {
        self.lists("warnings", "reason", reasons)
    }

    /// Expects the number at a JSON pointer.
    #[track_caller]
    pub fn has(&self, pointer: &str, expected: u64) -> &Self {
        let found = self.json.pointer(pointer).and_then(Value::as_u64);
        assert_eq!(found, Some(expected), "{pointer}: {self}");
        self
    }

    /// Expects the top layer's size.
    #[track_caller]
    pub fn size(&self, bytes: u64) -> &Self {
        self.has("/layers/0/bytes", bytes)
    }

    /// Expects this cause of unused space, in the headline too.
    #[track_caller]
    pub fn held_back_by(&self, reason: &str) -> &Self {
        let cause = &self.json["heldBack"];
        assert_eq!(cause["reason"], reason, "{self}");
        self.says(cause["message"].as_str().unwrap())
    }

    /// The commands that the message tells the admin to run, as a script.
    #[track_caller]
    pub fn advice(&self) -> String {
        let (_, advice) = self.message().rsplit_once("run `").unwrap();
        let (commands, _) = advice.rsplit_once('`').unwrap();
        commands.replace("`, then `", "\n")
    }

    pub fn message(&self) -> &str {
        self.json["message"].as_str().unwrap()
    }
}

/// A mounted filesystem with known files in it, and a writer at work.
pub struct Mounted {
    pub dir: String,
    pub device: String,
    checker: String,
    hashes: String,
    writer: Option<Writer>,
}

impl Mounted {
    /// `mkfs` is a type with its options, such as `"ext4 -b 1024"`.
    pub fn new(device: &str, mkfs: &str) -> Self {
        Self::with_options(device, mkfs, "defaults")
    }

    pub fn with_options(device: &str, mkfs: &str, options: &str) -> Self {
        sh(format!("mkfs.{mkfs} -q {device}"));
        Self::existing(device, mkfs, options)
    }

    /// Mounts a filesystem that has been made already.
    pub fn existing(device: &str, kind: &str, options: &str) -> Self {
        let dir = unique("/mnt/fs");
        let hashes = sh(format!(
            "mkdir {dir}; mount -o {options} {device} {dir}; cd {dir}
             head -c 1M /dev/urandom >known; sync known; md5sum known"
        ));
        Self {
            writer: Some(guest().writer(&dir)),
            dir,
            device: device.into(),
            checker: checker(kind).into(),
            hashes,
        }
    }

    /// Replaces the filesystem's usual checker.
    pub fn checked_with(mut self, command: &str) -> Self {
        self.checker = command.into();
        self
    }

    /// Runs a script in the filesystem, and adds the files that `files` matches to the known ones.
    pub fn add_files(&mut self, script: &str, files: &str) {
        let hashes = sh(format!(
            "cd {}; {{ {script}\n}} >&2; md5sum {files}",
            self.dir
        ));
        self.hashes += &format!("\n{hashes}");
    }

    pub fn stop_writer(&mut self) {
        self.writer.take().map(Writer::finish);
    }

    pub fn check(&self, options: &str) -> Answer {
        volgrow(format!("check {} {options}", self.dir))
    }

    pub fn grow(&self, options: &str) -> Answer {
        volgrow(format!("grow {} {options}", self.dir))
    }

    /// A grow that must make no growing call.
    #[track_caller]
    pub fn grow_in_vain(&self, options: &str) -> Answer {
        harmless(format!("grow {} {options}", self.dir))
    }

    #[track_caller]
    pub fn finish(self) {
        self.finish_with("");
    }

    /// Proves that another grow makes no call, no write failed, the filesystem's own checker is
    /// content, and the known files read back from the disk unchanged.
    #[track_caller]
    pub fn finish_with(self, options: &str) {
        self.grow_in_vain(options).grew(&[]);
        self.verify();
    }

    /// [`finish_with`](Self::finish_with), without another grow.
    #[track_caller]
    pub fn verify(mut self) {
        self.stop_writer();
        let Self {
            dir,
            device,
            checker,
            hashes,
            ..
        } = &self;
        sh(format!(
            "options=$(findmnt -no FS-OPTIONS {dir}); umount {dir}
             lab-guest await-free {device}; {checker} {device}
             mount -o $options,ro {device} {dir}
             (cd {dir}; md5sum --quiet -c <<<'{hashes}'); umount {dir}"
        ));
    }
}

/// The command that checks a filesystem and changes nothing.
pub fn checker(kind: &str) -> &'static str {
    match &kind[..3] {
        "ext" => "e2fsck -fn",
        "xfs" => "xfs_repair -n -P -o bhash=1024",
        _ => "btrfs check",
    }
}

/// Runs every case, a few at a time, and fails at the end with the cases that did.
pub fn in_parallel<C: fmt::Debug + Clone + Send, T: Send>(
    cases: impl Iterator<Item = C> + Send,
    run: impl Fn(C) -> T + Sync,
) -> Vec<T> {
    let cases = std::sync::Mutex::new(cases);
    let work = || {
        let attempt = |case: C| {
            let outcome =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(case.clone())));
            outcome.map_err(|_| case)
        };
        Vec::from_iter(std::iter::from_fn(|| cases.lock().unwrap().next()).map(attempt))
    };
    let (passed, failed): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let workers = [(); 3].map(|()| scope.spawn(work)).into_iter();
        workers
            .flat_map(|it| it.join().unwrap())
            .partition(Result::is_ok)
    });
    let failed: Vec<_> = failed.into_iter().filter_map(Result::err).collect();
    assert!(failed.is_empty(), "these failed: {failed:?}");
    passed.into_iter().flatten().collect()
}

/// A script for `check --all`, in which the first of `mounts` is also at /media.
///
/// Other tests' volumes are left out: some of them hang on purpose. A private namespace would
/// keep them busy, so it drops them first, and then those that were mounted meanwhile.
pub fn check_all_among(mounts: &[&str], options: &str) -> String {
    format!(
        r#"{UNSHARED} bash -ec 'mount --bind {} /media
           drop() {{ findmnt -rno TARGET | grep -e ^/mnt/ -e ^/run/layout -e /modules$ | grep -vx -e {} | sort -r |
               while read -r it; do printf "%b\0" "$it"; done | xargs -0r umount -l -c || :; }}
           drop; mount --make-rprivate /; drop
           exec volgrow check --all {options}'"#,
        mounts[0],
        mounts.join(" -e ")
    )
}
