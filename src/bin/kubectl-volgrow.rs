//! The `kubectl volgrow` command.

fn main() -> std::process::ExitCode {
    volgrow::plugin::main()
}
