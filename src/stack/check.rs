//! Discovers and plans, and stops there.

use super::{Options, Volume, assess, plan};
use crate::model::Assessment;
use crate::sys::queries::Live;

/// Measures a volume and says what [`grow`](super::grow) would do. It changes nothing, not even
/// by a rescan, and opens nothing for writing.
pub fn check(volume: &Volume, options: &Options) -> Assessment {
    match volume.discover(options, &Live::default()) {
        Ok(stack) => assess::assess(&plan::Plan::new(&stack, options)),
        Err(error) => assess::unknown(volume, &error),
    }
}
