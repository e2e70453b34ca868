//! `--to` and `--by`.

use std::str::FromStr;

use crate::model::{Amount, SizeError};
use crate::stack::Wanted;

#[derive(clap::Args)]
pub struct Size {
    /// The size that the disk, partition or logical volume should have, such as 20Gi, or max for all
    /// that there is room for. A filesystem always fills its device, even past SIZE
    #[arg(long, value_name = "SIZE|max", allow_hyphen_values = true)]
    pub to: Option<Wanted>,
    /// How much more than the volume uses now, such as 5Gi or 20%
    #[arg(
        long,
        value_name = "AMOUNT",
        allow_hyphen_values = true,
        conflicts_with = "to"
    )]
    pub by: Option<Amount>,
}

impl FromStr for Wanted {
    type Err = SizeError;

    fn from_str(text: &str) -> Result<Self, SizeError> {
        match text.trim().eq_ignore_ascii_case("max") {
            true => Ok(Self::Max),

            false => text.parse().map(Self::Exactly),
        }
    }
}
