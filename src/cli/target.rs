//! The arguments that `check` and `grow` share.

use std::path::{Path, PathBuf};

use super::output::Format;
use super::size::Size;
use crate::model::setting::switch;
use crate::model::{Assessment, Finding, Growth, Reason};
use crate::stack::{self, Error, Lvm, Options, Volume, Wanted};
use clap::builder::{PathBufValueParser, TypedValueParser};

#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    size: Size,
    /// Let a partition grow into the free space directly after it
    #[arg(long, env = "VOLGROW_GROW_PARTITION", value_parser = switch)]
    grow_partition: bool,
    /// Let lvm grow physical volumes, and extend the logical volume as far as --to or --by asks
    #[arg(long, env = "VOLGROW_GROW_LVM", value_parser = switch)]
    grow_lvm: bool,
    /// Mount an unmounted device privately. You assert that no host, VM or pod uses it
    #[arg(long)]
    offline: bool,
    /// Trust that the kernel has the ext4 fixes that its version number lacks
    #[arg(long, env = "VOLGROW_ASSUME_BACKPORTS", value_parser = switch)]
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
    pub fn check(&self, path: &Path) -> Result<Assessment, Finding> {
        let volume = self.volume(path)?;
        self.measure(&volume, &self.options_for(&volume)?)
    }

    pub fn grow(&self, path: &Path) -> Result<Growth, Finding> {
        let volume = self.volume(path)?;
        let options = self.options_for(&volume)?;
        match volume {
            Volume::Block(device) if self.offline => {
                stack::grow_offline(device, &options).map_err(finding)
            }
            volume => Ok(stack::grow(&volume, &options)),
        }
    }

    fn measure(&self, volume: &Volume, options: &Options) -> Result<Assessment, Finding> {
        match volume {
            Volume::Block(device) if self.offline => {
                stack::check_offline(*device, options).map_err(finding)
            }
            volume => Ok(stack::check(volume, options)),
        }
    }

    fn volume(&self, path: &Path) -> Result<Volume, Finding> {
        match Volume::at(path).map_err(finding)? {
            Volume::Filesystem(_) if self.offline => Err(Finding::new(
                Reason::DeviceInUse,
                "The volume is mounted. Leave out --offline to grow it online.",
            )),
            volume => Ok(volume),
        }
    }

    /// `--by` adds to what is in use, so a run that was cut short before the top layer can be repeated.
    fn options_for(&self, volume: &Volume) -> Result<Options, Finding> {
        let mut options = self.options();
        if let Some(amount) = self.size.by {
            let mut as_it_is = options.clone();
            (as_it_is.grow_partition, as_it_is.lvm) = (false, Lvm::Off);
            let found = self.measure(volume, &as_it_is)?;
            let unknown = || {
                Finding::new(
                    found.reason.unwrap_or(Reason::MeasurementFailed),
                    &found.message,
                )
            };
            options.wanted = Some(Wanted::Exactly(
                amount.added_to(found.coverage.ok_or_else(unknown)?.in_use),
            ));
        }
        Ok(options)
    }

    pub fn options(&self) -> Options {
        Options {
            wanted: self.size.to,
            lvm: if self.grow_lvm { Lvm::Grow } else { Lvm::Read },
            grow_partition: self.grow_partition,
            names_mounts_above: true,
            assume_backports: self.assume_backports,
            host_root: self.host_root.clone(),
            ..Options::default()
        }
    }
}

fn finding(error: Error) -> Finding {
    error.finding().clone()
}

fn directory(path: PathBuf) -> Result<PathBuf, &'static str> {
    path.is_dir().then_some(path).ok_or("no such directory")
}
