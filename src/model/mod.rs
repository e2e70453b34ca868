//! The shared types: sizes, layers, verdicts and reason codes. Portable and free of I/O.

mod amount;
mod assessment;
mod bytes;
mod device_number;
mod layer;
mod quantity;
mod reason;
mod text;

pub use amount::{Amount, Percent};
pub use assessment::{Assessment, Coverage, Growth, Step, Usage, Verdict};
pub use bytes::Bytes;
pub use device_number::DeviceNumber;
pub use layer::{Layer, LayerKind};
pub use quantity::SizeError;
pub use reason::{Finding, Reason};
pub use text::printable;
