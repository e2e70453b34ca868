//! Completions and man pages, made from the definitions of the flags.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;

pub fn print_completions(mut command: Command, shell: Shell) -> ExitCode {
    // Written straight to a closed pipe, it would panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "volgrow", &mut script);
    exit_code(io::stdout().write_all(&script))
}

pub fn write_man_pages(command: Command, directory: &Path) -> ExitCode {
    let mut programs = [command, crate::plugin::command()].into_iter();
    exit_code(programs.try_for_each(|program| clap_mangen::generate_to(program, directory)))
}

fn exit_code(written: io::Result<()>) -> ExitCode {
    let reported = written.inspect_err(|error| eprintln!("volgrow: could not write: {error}"));
    reported.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
