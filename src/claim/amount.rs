//! Shares, sizes and durations, as people write them in settings and flags.

use std::fmt;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::model::{Bytes, SizeError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Percent(pub u16);

impl Percent {
    pub(crate) fn of(self, whole: u64) -> u64 {
        let part = u128::from(whole).saturating_mul(self.0.into()) / 100;
        part.try_into().unwrap_or(u64::MAX)
    }

    pub(crate) fn parse(text: &str, most: u16) -> Result<Self, String> {
        let number = text
            .strip_suffix('%')
            .and_then(|number| number.trim_end().parse().ok());
        let percent = number.filter(|&number| number <= most).map(Self);
        percent.ok_or_else(|| format!("write a whole percentage from 0% to {most}%"))
    }
}

/// A share of something, or a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Amount {
    Share(Percent),
    Size(Bytes),
}

impl Amount {
    pub(crate) fn of(self, whole: Bytes) -> Bytes {
        match self {
            Self::Share(percent) => Bytes(percent.of(whole.0)),
            Self::Size(size) => size,
        }
    }

    pub(crate) fn parse(text: &str, most_percent: u16) -> Result<Self, String> {
        if text.ends_with('%') {
            Percent::parse(text, most_percent).map(Self::Share)
        } else {
            size(text).map(Self::Size)
        }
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

pub(super) fn size(text: &str) -> Result<Bytes, String> {
    text.parse().map_err(|error: SizeError| error.to_string())
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let span = text.to_ascii_lowercase().parse::<Span>().ok();
    span.and_then(|span| {
        span.to_duration(SpanRelativeTo::days_are_24_hours())
            .ok()?
            .try_into()
            .ok()
    })
    .ok_or_else(|| "write a duration with its unit, such as 90s, 10m or 6h".into())
}
