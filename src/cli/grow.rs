//! `volgrow grow`

use std::path::PathBuf;
use std::process::ExitCode;

use super::output::{self, Exit};
use super::target::Target;
use crate::model::setting::switch;

#[derive(clap::Args)]
pub struct Arguments {
    /// A mount point or a block device
    path: PathBuf,
    #[command(flatten)]
    target: Target,
    /// Show what would grow, and change nothing
    #[arg(long, env = "VOLGROW_DRY_RUN", value_parser = switch)]
    dry_run: bool,
}

impl Arguments {
    pub fn run(&self) -> ExitCode {
        let format = self.target.output;
        let outcome = if self.dry_run {
            (self.target.check(&self.path))
                .map(|found| output::assessment(format, &found, Exit::Done))
        } else {
            (self.target.grow(&self.path)).map(|growth| output::growth(format, &growth))
        };
        outcome.unwrap_or_else(|refusal| output::refusal(format, &refusal))
    }
}
