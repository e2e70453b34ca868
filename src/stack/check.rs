//! Discovers and plans, and stops there.

use super::{Options, Volume, assess, plan};
use crate::model::Assessment;

/// Measures a volume and says what [`grow`](super::grow) would do. It changes nothing, not even
/// by a rescan, and opens nothing for writing.
pub fn check(volume: &Volume, options: &Options) -> Assessment {
    match volume.discover(options) {
        Ok(stack) => assess::assess(&plan::Plan::new(&stack, options.wanted)),
        Err(error) => assess::unknown(volume, &error),
    }
}
