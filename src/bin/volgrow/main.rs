//! The `volgrow` command.

fn main() {}
