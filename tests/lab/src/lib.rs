//! A real kernel and a real cluster for volgrow's tests and demo.
//!
//! Tests run on the host and drive a QEMU [`Guest`]. Every function panics, with what is needed
//! to see why, when its step fails. Nothing that the lab starts outlives the test process.

mod disk;
mod guest;
mod host;
mod wait;
#[doc(hidden)]
pub mod wire;
mod writer;

pub use disk::{Bus, Disk, DiskBuilder};
pub use guest::Guest;
pub use host::{Output, unique, volgrow_binary};
pub use wait::{Outcome, eventually, eventually_within};
pub use writer::{Writer, Writes};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const TIB: u64 = 1 << 40;
