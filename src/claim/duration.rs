//! Durations, as people write them in settings and flags.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};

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

/// A setting's duration, exactly, in a form that `duration` reads.
pub(crate) fn spelled(duration: Duration) -> String {
    let signed = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    format!("{signed:#}")
}
