//! The arguments that `check` and `grow` share.

use std::path::PathBuf;

use clap::builder::{BoolishValueParser, PathBufValueParser, TypedValueParser};
use volgrow::model::{Assessment, Bytes, Finding, Growth, Reason};
use volgrow::stack::{self, Error, Options, Volume};

use crate::output::Format;

#[derive(clap::Args)]
pub struct Target {
    /// A mount point or a block device
    path: PathBuf,
    /// The size that the disk, partition or logical volume should have, such as 20Gi. A partition
    /// grows only this far; a filesystem always fills its device, even past SIZE
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    to: Option<Bytes>,
    /// Let a partition grow into the free space directly after it
    #[arg(long, env = "VOLGROW_GROW_PARTITION", value_parser = BoolishValueParser::new())]
    grow_partition: bool,
    /// Mount an unmounted device privately. You assert that no host, VM or pod uses it
    #[arg(long)]
    offline: bool,
    /// Trust that the kernel has the ext4 fixes that its version number lacks
    #[arg(long, env = "VOLGROW_ASSUME_BACKPORTS", value_parser = BoolishValueParser::new())]
    assume_backports: bool,
    /// Where the host's / is visible, when running in a container
    #[arg(long, env = "VOLGROW_HOST_ROOT", value_name = "DIR")]
    #[arg(value_parser = PathBufValueParser::new().try_map(directory))]
    host_root: Option<PathBuf>,
    /// How to print the answer
    #[arg(short, long, env = "VOLGROW_OUTPUT", value_name = "FORMAT")]
    #[arg(default_value = "text", ignore_case = true)]
    pub output: Format,
}

impl Target {
    pub fn check(&self) -> Result<Assessment, Finding> {
        match self.volume()? {
            Volume::Block(device) if self.offline => {
                stack::check_offline(device, &self.options()).map_err(finding)
            }
            volume => Ok(stack::check(&volume, &self.options())),
        }
    }

    pub fn grow(&self) -> Result<Growth, Finding> {
        match self.volume()? {
            Volume::Block(device) if self.offline => {
                stack::grow_offline(device, &self.options()).map_err(finding)
            }
            volume => Ok(stack::grow(&volume, &self.options())),
        }
    }

    fn volume(&self) -> Result<Volume, Finding> {
        match Volume::at(&self.path).map_err(finding)? {
            Volume::Filesystem(_) if self.offline => Err(Finding::new(
                Reason::DeviceInUse,
                "The volume is mounted. Leave out --offline to grow it online.",
            )),
            volume => Ok(volume),
        }
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        options.wanted = self.to;
        options.grow_partition = self.grow_partition;
        options.assume_backports = self.assume_backports;
        options.host_root.clone_from(&self.host_root);
        options
    }
}

fn finding(error: Error) -> Finding {
    error.finding().clone()
}

fn directory(path: PathBuf) -> Result<PathBuf, &'static str> {
    path.is_dir().then_some(path).ok_or("no such directory")
}
