//! Programs that fill a volume at a set pace.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use volgrow_lab::MIB;

const BEATS_A_SECOND: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    /// Appends to a file and syncs it, at so many MiB a second. Each file is emptied for the next.
    Appends { rate: u64, mib: u64, files: u32 },
    /// Creates empty files, so many a second.
    Creates { rate: u64, files: u64 },
}

pub struct Written {
    /// The most data that was on the volume.
    pub peak: u64,
    pub enospc_after: Option<Duration>,
    /// The share of its rate that the disk allowed.
    pub pace: f64,
}

struct Metronome {
    began: Instant,
    due: Instant,
}

impl Metronome {
    fn wait(&mut self) {
        self.due += Duration::from_millis(1000 / BEATS_A_SECOND);
        sleep(self.due.saturating_duration_since(Instant::now()));
    }
}

impl Writer {
    pub fn run(self, directory: &str) -> Written {
        let (began, mut peak) = (Instant::now(), 0);
        let mut metronome = Metronome { began, due: began };
        let error = self.write(directory, &mut metronome, &mut peak).err();
        assert!(
            error.iter().all(|it| it.kind() == ErrorKind::StorageFull),
            "{error:?}"
        );
        Written {
            peak,
            enospc_after: error.map(|_| began.elapsed()),
            pace: (metronome.due - metronome.began).div_duration_f64(began.elapsed()),
        }
    }

    fn write(self, directory: &str, metronome: &mut Metronome, peak: &mut u64) -> io::Result<()> {
        match self {
            Self::Appends { rate, mib, files } => {
                let block = vec![1; (rate * MIB / BEATS_A_SECOND) as usize];
                for _ in 0..files {
                    let mut file = File::create(format!("{directory}/data"))?;
                    for blocks in 1..=mib * BEATS_A_SECOND / rate {
                        file.write_all(&block).and_then(|()| file.sync_data())?;
                        *peak = (blocks * block.len() as u64).max(*peak);
                        metronome.wait();
                    }
                }
            }
            Self::Creates { rate, files } => {
                for beat in 0..files * BEATS_A_SECOND / rate {
                    std::fs::create_dir(format!("{directory}/{beat}"))?;
                    for file in 0..rate / BEATS_A_SECOND {
                        File::create(format!("{directory}/{beat}/{file}"))?;
                    }
                    metronome.wait();
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Appends {
                rate,
                mib,
                files: 1,
            } => write!(f, "{mib} MiB at {rate} MiB/s"),
            Self::Appends { rate, mib, files } => {
                write!(f, "{mib} MiB at {rate} MiB/s, {files} times over")
            }
            Self::Creates { rate, files } => write!(f, "{files} empty files, {rate} a second"),
        }
    }
}
