//! A workload that notices lost, damaged and failed writes.

use serde::{Deserialize, Serialize};

use crate::{Guest, eventually, unique};

/// What a writer has done so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Writes {
    /// Blocks written and synced.
    pub done: u64,
    /// Writes that failed, and blocks that read back wrong.
    pub failed: u64,
    pub first_error: Option<String>,
    /// The size of the filesystem (as `df` gives it) or the device, as the writer sees it.
    pub size: u64,
    /// It has been stopped, and has read all its data back.
    pub finished: bool,
}

impl Writes {
    /// The last state that a writer published in `dir`.
    pub(crate) fn read(guest: &Guest, dir: &str) -> Option<Self> {
        serde_json::from_str(&guest.read(format!("{dir}/status"))?).ok()
    }
}

/// Writes and syncs self-checking blocks several times a second, and reads them back past the cache.
///
/// It cycles through 256 KiB: a file called `writer.data` in a directory, or the start of a block
/// device. The file is written in full first, so the filesystem may be filled afterwards.
pub struct Writer {
    guest: Guest,
    dir: String,
    pid: Option<String>,
}

impl Writer {
    pub(crate) fn start(guest: Guest, target: &str) -> Self {
        let dir = unique("/run/writer");
        let pid = guest.sh(format!(
            "mkdir {dir}; lab-guest write '{target}' {dir} 50 2>{dir}/log & echo $!"
        ));
        let writer = Self {
            guest,
            dir,
            pid: Some(pid),
        };
        eventually("the first write", || {
            let log = writer
                .guest
                .read(format!("{}/log", writer.dir))
                .unwrap_or_default();
            assert!(log.is_empty(), "the writer did not start: {log}");
            Writes::read(&writer.guest, &writer.dir)
        });
        writer
    }

    pub fn writes(&self) -> Writes {
        Writes::read(&self.guest, &self.dir).expect("the writer's status")
    }

    /// Lets it write once more, stops it and checks all its data. The target is then closed.
    pub fn stop(mut self) -> Writes {
        self.guest.write(format!("{}/stop", self.dir), "");
        let writes = eventually("the writer to stop", || {
            Some(self.writes()).filter(|writes| writes.finished)
        });
        self.pid = None;
        writes
    }

    /// [`stop`](Self::stop), and panics if any write failed or was lost.
    #[track_caller]
    pub fn finish(self) -> Writes {
        let writes = self.stop();
        assert!(
            writes.failed == 0 && writes.done > 0,
            "the writer was disturbed: {writes:?}"
        );
        writes
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(pid) = &self.pid {
            self.guest.clean_up(format!(
                "kill {pid}; while [ -e /proc/{pid}/fd/0 ]; do sleep 0.05; done"
            ));
        }
    }
}
