//! What the feature `node` adds: `volgrow::stack` and `volgrow::agent`.

use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};

use kube::config::InferConfigError;
use volgrow::agent;
use volgrow::model::{Assessment, Bytes, DeviceNumber, Finding, Growth, Reason, Usage};
use volgrow::stack::{self, Error, Mount, MountTable, Options, Volume};

use super::Data;

implements!(Error: Data + std::error::Error);
implements!(Mount: Data);
implements!(MountTable: Data + Default);
implements!(Options: Data + Default);
implements!(Volume: Data);

has_fields!(Mount {
    id: u64,
    device: DeviceNumber,
    root: PathBuf,
    mount_point: PathBuf,
    fs_type: String,
    source: PathBuf,
    read_only: bool,
    superblock_read_only: bool,
});
has_fields!(Options {
    wanted: Option<Bytes>,
    grow_partition: bool,
    assume_backports: bool,
    host_root: Option<PathBuf>,
});

// Callers match on it, so even an addition breaks their code.
const _: fn(Volume) = |volume| match volume {
    Volume::Filesystem(_) | Volume::Block(_) => {}
};
const _: fn(Mount) -> Volume = Volume::Filesystem;
const _: fn(DeviceNumber) -> Volume = Volume::Block;

const _: fn(&Volume, &Options) -> Assessment = stack::check;
const _: fn(&Volume, &Options) -> Growth = stack::grow;
const _: fn(DeviceNumber, &Options) -> Result<Assessment, Error> = stack::check_offline;
const _: fn(DeviceNumber, &Options) -> Result<Growth, Error> = stack::grow_offline;
const _: fn(&Mount) -> Result<Usage, Error> = stack::usage;
const _: fn(&Error) -> &Finding = Error::finding;
const _: fn(&Error) -> Option<i32> = Error::raw_os_error;
const _: fn(&Mount) -> bool = Mount::is_block_backed;
const _: fn() -> Result<MountTable, Error> = MountTable::read;
const _: fn(&[u8]) -> MountTable = MountTable::parse;
const _: for<'a> fn(&'a MountTable, &Path) -> Option<&'a Mount> = MountTable::at;
const _: for<'a> fn(&'a MountTable, &Path) -> Option<&'a Mount> = MountTable::containing;
const _: fn(&MountTable) -> Box<dyn Iterator<Item = &Mount> + Send + Sync + Unpin + '_> =
    |table| Box::new(table.iter());
const _: fn(&Path) -> Result<Volume, Error> = Volume::at;
const _: fn(&Mount) -> Result<Volume, Error> = Volume::mapped_at;

implements!(agent::Args: Clone + Debug + clap::Args + clap::FromArgMatches);
implements!(agent::Args: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static);
implements!(agent::Error: std::error::Error + Send + Sync + Unpin + 'static);
implements!(agent::Error: From<InferConfigError> + From<kube::Error>);

const _: fn(agent::Args) -> Result<(), agent::Error> = agent::run;
const _: fn(io::Error) -> agent::Error = agent::Error::Runtime;
const _: fn(SocketAddr, io::Error) -> agent::Error = agent::Error::Listen;
const _: fn(PathBuf, io::Error) -> agent::Error = agent::Error::KubeletRoot;
const _: fn(io::Error) -> agent::Error = agent::Error::MountTable;
const _: fn(InferConfigError) -> agent::Error = agent::Error::Credentials;
const _: fn(kube::Error) -> agent::Error = agent::Error::Client;
const _: fn(String, String) -> agent::Error =
    |server, cause| agent::Error::Unreachable { server, cause };
const _: fn(String) -> agent::Error = agent::Error::Forbidden;
const _: fn(String) -> agent::Error = agent::Error::NoSuchNode;

#[test]
fn the_default_options_allow_nothing_extra() {
    let options = Options::default();
    assert_eq!((options.wanted, options.host_root), (None, None));
    assert!(!options.grow_partition && !options.assume_backports);
}

#[test]
fn a_mounts_fields_keep_their_meaning() {
    let table = MountTable::parse(b"36 1 8:16 /sub /my\\040data ro - xfs /dev/sdb rw\n");
    let mount = table.containing(Path::new("/my data/file")).unwrap();
    assert_eq!(table.at(Path::new("/my data")), Some(mount));
    assert_eq!(table.at(Path::new("/my data/file")), None);
    assert_eq!((mount.id, mount.device.to_string()), (36, "8:16".into()));
    assert_eq!(
        [&mount.root, &mount.mount_point, &mount.source],
        ["/sub", "/my data", "/dev/sdb"].map(Path::new)
    );
    assert_eq!(mount.fs_type, "xfs");
    assert!(mount.read_only && !mount.superblock_read_only && mount.is_block_backed());
}

#[test]
fn an_error_displays_as_its_finding() {
    let error = Volume::at(Path::new("/nonexistent")).unwrap_err();
    assert_eq!(error.finding().reason, Reason::NotAVolume);
    assert_eq!(error.to_string(), error.finding().message);
}
