//! The workload: a ring of self-checking blocks, each synced, then read back a lap later.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Advice, fadvise, fstatvfs};
use volgrow_lab::Writes;

const BLOCK: u64 = 4096;
const RING: u64 = 64;

/// Writes to `target` until `status_dir` has a file called `stop`.
pub fn write(target: &Path, status_dir: &Path, pause: Duration) -> io::Result<()> {
    let ring = Ring::open(target)?;
    let mut writes = Writes::default();
    for sequence in RING.. {
        let stop = status_dir.join("stop").exists();
        note(&mut writes, ring.check(sequence - RING));
        let written = ring.put(sequence..sequence + 1);
        writes.done += u64::from(written.is_ok());
        note(&mut writes, written);
        writes.size = ring.size()?;
        if stop {
            (sequence + 1 - RING..=sequence).for_each(|old| note(&mut writes, ring.check(old)));
            break;
        }
        publish(status_dir, &writes)?;
        std::thread::sleep(pause);
    }
    drop(ring);
    publish(
        status_dir,
        &Writes {
            finished: true,
            ..writes
        },
    )
}

/// After a crash: checks the blocks that were synced when the writer last told of `done` writes.
pub fn verify(directory: &Path, done: u64) -> io::Result<()> {
    let ring = Ring(File::open(directory.join("writer.data"))?);
    // The next write may have begun, over the oldest block.
    (done + 1..done + RING).try_for_each(|sequence| ring.check(sequence))
}

fn note(writes: &mut Writes, result: io::Result<()>) {
    if let Err(error) = result {
        writes.failed += 1;
        writes.first_error.get_or_insert(error.to_string());
    }
}

fn publish(dir: &Path, writes: &Writes) -> io::Result<()> {
    fs::write(dir.join("status.new"), serde_json::to_vec(writes)?)?;
    fs::rename(dir.join("status.new"), dir.join("status"))
}

struct Ring(File);

impl Ring {
    fn open(target: &Path) -> io::Result<Self> {
        let in_directory = target.is_dir();
        let path = if in_directory {
            target.join("writer.data")
        } else {
            target.into()
        };
        let ring = Self(
            File::options()
                .read(true)
                .write(true)
                .create(in_directory)
                .truncate(false)
                .open(path)?,
        );
        ring.put(0..RING)?;
        Ok(ring)
    }

    fn put(&self, sequences: std::ops::Range<u64>) -> io::Result<()> {
        for sequence in sequences {
            self.0
                .write_all_at(&block(sequence), sequence % RING * BLOCK)?;
        }
        self.0.sync_all()
    }

    fn check(&self, sequence: u64) -> io::Result<()> {
        let offset = sequence % RING * BLOCK;
        fadvise(&self.0, offset, BLOCK.try_into().ok(), Advice::DontNeed)?;
        let mut found = vec![0; BLOCK as usize];
        self.0.read_exact_at(&mut found, offset)?;
        if found != block(sequence) {
            return Err(io::Error::other(format!(
                "block {sequence} read back wrong"
            )));
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        if self.0.metadata()?.file_type().is_block_device() {
            return (&self.0).seek(SeekFrom::End(0));
        }
        let filesystem = fstatvfs(&self.0)?;
        Ok(filesystem.f_blocks * filesystem.f_frsize)
    }
}

/// The sequence number and its hash, over and over.
fn block(sequence: u64) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    sequence.hash(&mut hasher);
    [sequence.to_le_bytes(), hasher.finish().to_le_bytes()]
        .concat()
        .repeat(BLOCK as usize / 16)
}
