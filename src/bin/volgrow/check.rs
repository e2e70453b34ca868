//! `volgrow check`

use std::process::ExitCode;

use crate::output::{self, Exit};
use crate::target::Target;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
}

impl Arguments {
    pub fn run(&self) -> ExitCode {
        match self.target.check() {
            Ok(found) => output::assessment(self.target.output, &found, Exit::RoomToGrow),
            Err(refusal) => output::refusal(self.target.output, &refusal),
        }
    }
}
