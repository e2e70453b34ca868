//! `volgrow check`

use std::path::PathBuf;
use std::process::ExitCode;

use super::output::{self, Exit};
use super::overview;
use super::target::Target;
use crate::stack::{self, Volume};

#[derive(clap::Args)]
pub struct Arguments {
    /// A mount point or a block device
    #[arg(required_unless_present = "all")]
    path: Option<PathBuf>,
    /// List every local filesystem: its size, what it could reach, and what holds it back
    #[arg(long, conflicts_with_all = ["path", "to", "by", "offline"])]
    all: bool,
    #[command(flatten)]
    target: Target,
}

impl Arguments {
    pub fn run(&self) -> ExitCode {
        let format = self.target.output;
        let outcome = match &self.path {
            Some(path) => (self.target.check(path))
                .map(|found| output::assessment(format, &found, Exit::RoomToGrow)),
            None => Volume::all()
                .map_err(|error| error.finding().clone())
                .map(|volumes| {
                    let options = self.target.options();
                    let check = |(path, volume)| {
                        overview::Entry::new(path, &volume, stack::check(&volume, &options))
                    };
                    overview::print(format, &volumes.into_iter().map(check).collect::<Vec<_>>())
                }),
        };
        outcome.unwrap_or_else(|refusal| output::refusal(format, &refusal))
    }
}
