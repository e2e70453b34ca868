//! What editing a table comes to: a list of writes, or a refusal.

use std::io;

/// Sectors to write at a sector number. Each must be durable before the next begins.
pub(super) type Write = (u64, Vec<u8>);

/// The refusal to edit a table. `why` completes "The table is left alone:".
pub(super) fn refusal(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}
