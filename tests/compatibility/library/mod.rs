//! The library's public API. Most of this is checked by compiling it.

/// The type implements these traits.
macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: fn() = || {
            fn check<T: $($bounds)+>() {}
            check::<$type>();
        };
    };
}

/// The struct has these public fields, of exactly these types.
macro_rules! has_fields {
    ($type:ty { $($field:ident: $field_type:ty),+ $(,)? }) => {
        $(const _: fn($type) -> $field_type = |value| value.$field;)+
    };
}

mod model;
#[cfg(feature = "node")]
mod node;
mod package;

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// The auto traits, and those that all of the library's plain data derives.
trait Data: Clone + Debug + Eq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static {}
impl<T: Clone + Debug + Eq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static> Data
    for T
{
}

const _: fn() -> std::process::ExitCode = volgrow::plugin::main;
