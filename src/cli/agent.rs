//! `volgrow agent`.

use std::process::ExitCode;

use crate::agent::{self, Args};
use crate::model::printable;

pub fn run(arguments: Args) -> ExitCode {
    match agent::run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Not a log record: it must show at any level, and as the pod's termination message.
            eprintln!("volgrow: {}", printable(&error.to_string()));
            ExitCode::FAILURE
        }
    }
}
