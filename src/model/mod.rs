//! The shared types: sizes, layers, verdicts and reason codes. Portable and free of I/O.

mod amount;
mod assessment;
mod bytes;
mod device_number;
mod layer;
mod quantity;
mod reason;
pub mod setting;
mod text;
// The plugin alone needs only a part of it.
#[cfg_attr(not(all(feature = "node", target_os = "linux")), allow(dead_code))]
mod usage;

pub use amount::{Amount, Percent};
pub use assessment::{Assessment, Coverage, Growth, Step, Usage, Verdict};
pub use bytes::Bytes;
pub use device_number::DeviceNumber;
pub(crate) use layer::many_allocation_groups;
pub use layer::{Layer, LayerKind};
pub use quantity::SizeError;
pub use reason::{Finding, Reason};
pub use text::printable;
pub(crate) use usage::{FsStats, Rate};
