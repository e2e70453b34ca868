//! The mount table.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use procfs::process::MountInfo;

use crate::model::DeviceNumber;

/// One line of the mount table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// The kernel's id for this mount. It can be reused once the mount is gone.
    pub id: u64,
    /// The superblock's device. For Btrfs it is an anonymous one.
    pub device: DeviceNumber,
    /// The directory or file of the filesystem that is mounted.
    pub root: PathBuf,
    /// Where it is mounted.
    pub mount_point: PathBuf,
    /// The filesystem's type.
    pub fs_type: String,
    /// What was given as the source. It need not name the device.
    pub source: PathBuf,
    /// Whether this mount is read-only.
    pub read_only: bool,
    /// Whether the filesystem is read-only, through every mount.
    pub superblock_read_only: bool,
    /// Whether ext4 was told to use another superblock than the first.
    pub(crate) backup_superblock: bool,
}

impl Mount {
    /// Whether a kernel filesystem on a block device is mounted here, supported or not. This is
    /// decided from the table alone, so a hung network mount cannot hang the caller.
    pub fn is_block_backed(&self) -> bool {
        self.fs_type == "btrfs" || (self.device.major != 0 && !self.fs_type.starts_with("fuse"))
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let info = MountInfo::from_line(&escape_non_ascii(line)).ok()?;
        Some(Self {
            id: info.mnt_id.try_into().ok()?,
            device: DeviceNumber::parse(&info.majmin)?,
            root: unescape(&info.root),
            mount_point: unescape(info.mount_point.to_str()?),
            source: unescape(info.mount_source.as_deref().unwrap_or_default()),
            read_only: info.mount_options.contains_key("ro"),
            // ext4 shows a remount after errors as `emergency_ro` since Linux 6.15.
            superblock_read_only: ["ro", "emergency_ro"]
                .iter()
                .any(|&option| info.super_options.contains_key(option)),
            backup_superblock: info.super_options.contains_key("sb"),
            fs_type: info.fs_type,
        })
    }
}

/// The mounts of one mount namespace, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MountTable(Vec<Mount>);

impl MountTable {
    /// Reads the format of `/proc/self/mountinfo`. A line that makes no sense is skipped.
    pub fn parse(table: &[u8]) -> Self {
        let lines = table.split(|&byte| byte == b'\n');
        let mounts = lines.filter(|line| !line.is_empty()).filter_map(|line| {
            Mount::parse(line).or_else(|| {
                tracing::debug!(line = %line.escape_ascii(), "skipped a line of the mount table");
                None
            })
        });
        Self(mounts.collect())
    }

    /// The mounts, in the table's order.
    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter()
    }

    /// The topmost mount exactly at `path`.
    pub fn at(&self, path: &Path) -> Option<&Mount> {
        self.0.iter().rfind(|mount| mount.mount_point == path)
    }

    /// The mount that holds `path`, which must be absolute and free of symlinks.
    pub fn containing(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|ancestor| self.at(ancestor))
    }
}

/// procfs wants UTF-8, which paths need not be, so other bytes travel as the table's own escapes.
fn escape_non_ascii(line: &[u8]) -> String {
    let mut text = String::with_capacity(line.len());
    for &byte in line {
        if byte.is_ascii() {
            text.push(byte.into());
        } else {
            text.push_str(&format!("\\{byte:03o}"));
        }
    }
    text
}

fn unescape(field: &str) -> PathBuf {
    let mut pieces = field.split('\\');
    let mut path = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece
            .split_at_checked(3)
            .and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 8).ok()?, rest)));
        let (byte, rest) = escape.unwrap_or((b'\\', piece));
        path.push(byte);
        path.extend(rest.bytes());
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    const TABLE: &[u8] = b"\
20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
not a mount
21 20 8:300 /sub /a\\040b\\134040\xff ro - xfs /dev/sdb rw
22 20 0:45 / /data rw - btrfs /dev/sdc ro
23 22 0:46 / /data rw - nfs4 server:/x rw
24 20 8:48 / /ntfs rw - fuseblk /dev/sdd rw
";

    #[test]
    fn odd_lines_and_odd_names_hide_nothing() {
        let table = MountTable::parse(TABLE);
        let mounts: Vec<_> = table.iter().collect();
        assert_eq!(mounts.len(), 5);
        assert_eq!(
            mounts[1].mount_point.as_os_str().as_bytes(),
            b"/a b\\040\xff"
        );
        assert_eq!(mounts[1].device.minor, 300);
        assert!(mounts[1].read_only && !mounts[1].superblock_read_only);
        assert!(!mounts[2].read_only && mounts[2].superblock_read_only);
    }

    #[test]
    fn block_backing_is_read_from_the_table() {
        let table = MountTable::parse(TABLE);
        let backed: Vec<_> = table.iter().map(Mount::is_block_backed).collect();
        assert_eq!(backed, [true, true, true, false, false]);
    }

    #[test]
    fn lookups_find_the_topmost_mount() {
        let table = MountTable::parse(TABLE);
        assert_eq!(table.at(Path::new("/data")).unwrap().id, 23);
        assert_eq!(table.at(Path::new("/data/x")), None);
        assert_eq!(table.containing(Path::new("/data/x")).unwrap().id, 23);
        assert_eq!(table.containing(Path::new("/database")).unwrap().id, 20);
    }

    #[test]
    fn damage_to_one_line_never_panics_or_hides_another() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut line = b"21 20 8:3 /s /a\\040b ro master:2 - xfs /dev/sdb rw,sb=1".to_vec();
            for _ in 0..random.usize(1..8) {
                let at = random.usize(..line.len());
                line[at] = random
                    .choice([b' ', b'\\', b'7', b':', random.clone().u8(..)])
                    .unwrap();
            }
            line.truncate(random.usize(..80));
            line.extend(b"\n9 1 8:1 / /good rw - ext4 /dev/sda1 rw");
            assert!(MountTable::parse(&line).at(Path::new("/good")).is_some());
        }
    }
}
