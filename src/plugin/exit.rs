//! The exit codes. clap adds 2, for a usage error.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Blocked = 4,
}
