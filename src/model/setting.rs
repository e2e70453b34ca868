//! Switches and durations, as people write them in annotations, flags and variables.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};

/// True or false, in any usual spelling.
pub fn switch(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
        _ => Err("write true or false".into()),
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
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

/// The known name that was most likely meant.
pub fn nearest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> &'a str {
    let nearest = known.min_by_key(|name| strsim::damerau_levenshtein(typed, name));
    nearest.unwrap_or_default()
}
