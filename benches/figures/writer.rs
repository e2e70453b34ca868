//! A program that appends to a file at a set pace, and syncs as it goes.

use std::fmt;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use volgrow_lab::MIB;

const SYNCS_A_SECOND: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub struct Writer {
    pub name: &'static str,
    /// MiB a second.
    pub rate: u64,
    /// MiB in a file.
    pub size: u64,
    /// Each is deleted before the next begins.
    pub files: u32,
    /// After the last file, for a rule that is slow to react.
    pub rest: Duration,
}

pub struct Written {
    /// The most that was on the volume.
    pub peak: u64,
    pub enospc_after: Option<Duration>,
}

impl Writer {
    pub fn run(self, directory: &str) -> Written {
        let (path, began) = (format!("{directory}/data"), Instant::now());
        let (block, mut peak) = (vec![1; (self.rate * MIB / SYNCS_A_SECOND) as usize], 0);
        let pause = Duration::from_millis(1000 / SYNCS_A_SECOND);
        let mut due = began;
        for _ in 0..self.files {
            let mut file = File::create(&path).unwrap();
            for blocks in 1..=self.size * SYNCS_A_SECOND / self.rate {
                match file.write_all(&block).and_then(|()| file.sync_data()) {
                    Ok(()) => peak = peak.max(blocks * block.len() as u64),
                    Err(error) => {
                        assert_eq!(error.kind(), ErrorKind::StorageFull);
                        let enospc_after = Some(began.elapsed());
                        return Written { peak, enospc_after };
                    }
                }
                due += pause;
                sleep(due.saturating_duration_since(Instant::now()));
            }
        }
        let pace = (due - began).div_duration_f64(began.elapsed());
        assert!(
            pace > 0.95,
            "this disk is too slow for {self}: {pace:.2} of the pace"
        );
        sleep(self.rest);
        Written {
            peak,
            enospc_after: None,
        }
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name, rate, size, ..
        } = self;
        write!(f, "{name}: {size} MiB at {rate} MiB/s")?;
        match self.files {
            1 => Ok(()),
            files => write!(f, ", {files} times"),
        }
    }
}
