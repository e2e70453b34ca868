//! What `scripts/fuzz` feeds with bytes. Only its build and the unit tests have this module.
#![allow(clippy::unwrap_used)]

use std::os::unix::ffi::OsStrExt;

use crate::claim;
use crate::model::Bytes;
use crate::stack::{MountTable, block, fs};

/// Takes any bytes, and panics if a parser's promise is broken.
pub type Target = fn(&[u8]);

/// Every target, under the name of its directory in `fuzz/seeds`.
pub const TARGETS: [(&str, Target); 7] = [
    ("quantity", quantity),
    ("superblock", fs::ext4::superblock::fuzz::run),
    ("partition-table", block::partition::fuzz::run),
    ("mount-table", mount_table),
    ("dm-table", dm_table),
    ("report", claim::fuzz::report),
    ("auto-grow", crate::agent::decide::fuzz::auto_grow),
];

fn quantity(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (strict, typed) = (Bytes::from_quantity(&text), text.parse::<Bytes>());
    if let (Ok(strict), Ok(typed)) = (&strict, &typed) {
        assert_eq!(strict, typed);
    }
    for size in [strict, typed].into_iter().flatten() {
        assert_eq!(Bytes::from_quantity(&size.to_quantity()), Ok(size));
        assert!(size.to_string().parse::<Bytes>().unwrap() <= size);
    }
}

/// The bytes as a table, and then as a path in a line of one, escaped as the kernel does it.
fn mount_table(data: &[u8]) {
    let escaped = data.iter().flat_map(|&byte| match byte {
        b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![byte],
    });
    let path: Vec<_> = escaped.collect();
    let pieces: [&[u8]; 4] = [
        data,
        b"\n9 1 8:1 /",
        &path,
        b" /good rw - ext4 /dev/sda1 rw",
    ];
    let table = MountTable::parse(&pieces.concat());
    let mount = table.at("/good".as_ref()).unwrap();
    assert_eq!(mount.root.as_os_str().as_bytes().get(1..), Some(data));
}

fn dm_table(data: &[u8]) {
    block::crypt::fuzz(data);
    block::integrity::fuzz(data);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_takes_its_seeds_and_mutations_of_them() {
        let mut random = fastrand::Rng::with_seed(5);
        for (name, target) in TARGETS {
            let seeds = format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
            for seed in std::fs::read_dir(seeds).unwrap() {
                let seed = std::fs::read(seed.unwrap().path()).unwrap();
                target(&seed);
                for _ in 0..300 {
                    let mut data = seed.clone();
                    data[random.usize(..seed.len())] = random.u8(..);
                    target(&data);
                }
            }
        }
    }
}
