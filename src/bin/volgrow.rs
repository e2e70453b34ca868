//! The `volgrow` command.

fn main() -> std::process::ExitCode {
    volgrow::cli::main()
}
