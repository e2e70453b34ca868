//! Shares and sizes, as people write them in settings and flags.

use std::fmt;
use std::str::FromStr;

use super::{Bytes, SizeError};

/// A whole percentage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Percent(pub u16);

impl Percent {
    pub fn of(self, whole: u64) -> u64 {
        let part = u128::from(whole).saturating_mul(self.0.into()) / 100;
        part.try_into().unwrap_or(u64::MAX)
    }

    pub fn parse(text: &str, most: u16) -> Result<Self, String> {
        let number = text
            .strip_suffix('%')
            .filter(|number| !number.starts_with('+'))
            .and_then(|number| number.trim_end().parse().ok());
        let percent = number.filter(|&number| number <= most).map(Self);
        percent.ok_or_else(|| format!("write a whole percentage from 0% to {most}%"))
    }
}

/// A share of something, or a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    /// Such as `20%`.
    Share(Percent),
    /// Such as `5Gi`.
    Size(Bytes),
}

impl Amount {
    pub fn of(self, whole: Bytes) -> Bytes {
        match self {
            Self::Share(percent) => Bytes(percent.of(whole.0)),
            Self::Size(size) => size,
        }
    }

    /// `size` and this much more. A share is rounded up to a mebibyte.
    pub fn added_to(self, size: Bytes) -> Bytes {
        let step = match self {
            Self::Size(step) => Some(step.0),
            Self::Share(percent) => percent.of(size.0).checked_next_multiple_of(Bytes::mib(1).0),
        };
        size.saturating_add(Bytes(step.unwrap_or(u64::MAX)))
    }

    pub fn parse(text: &str, most_percent: u16) -> Result<Self, String> {
        if text.ends_with('%') {
            return Percent::parse(text, most_percent).map(Self::Share);
        }
        text.parse().map(Self::Size).map_err(|error| match error {
            SizeError::NoUnit(number) => {
                format!("{number:?} has no unit; did you mean {number}% or {number}Gi?")
            }
            other => other.to_string(),
        })
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Share(Percent(percent)) => write!(f, "{percent}%"),
            Self::Size(size) => write!(f, "{size}"),
        }
    }
}

/// A step: a size, or up to 1000%. Here a leading `+` says just what is meant.
impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        Self::parse(text.strip_prefix('+').unwrap_or(text), 1000)
    }
}
