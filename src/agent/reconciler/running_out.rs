//! Warns once that a volume will fill in spite of automatic growth.

use std::time::Duration;

use super::request::Severity;
use super::state::{ClaimState, Pass};
use crate::agent::decide::auto::{AutoGrowth, Obstacle, Outlook};
use crate::agent::time::Time;
use crate::model::{Bytes, Finding};

/// A rate wavers, and each warning that comes or goes is a write.
const LINGERS: Duration = Duration::from_mins(5);

#[derive(Debug)]
pub(super) struct RunningOut {
    obstacle: Obstacle,
    last_forecast: Time,
    /// The claim's request and limit then. A change in either may be the remedy.
    sizes: (Bytes, Option<Bytes>),
}

/// Returns the warning for the report. The Event does not wait for that, since the report is held
/// back while a controller fails.
pub(super) fn warn(
    state: &mut ClaimState,
    growth: &AutoGrowth<'_>,
    outlook: Option<Outlook>,
    pass: &mut Pass<'_>,
) -> Option<Finding> {
    let (claim, now) = (&growth.spec.claim, pass.now.time);
    let sizes = (claim.request, growth.spec.settings.auto.map(|it| it.limit));
    let forecast = outlook
        .zip(growth.sample)
        .and_then(|(it, sample)| it.runs_out(sample));
    if let Some((obstacle, left)) = forecast {
        let warning = RunningOut {
            obstacle,
            last_forecast: now,
            sizes,
        };
        let was_known = match state.running_out.replace(warning) {
            Some(earlier) => earlier.obstacle == obstacle,
            None => {
                (claim.report()).is_ok_and(|it| it.report.warnings.contains(&obstacle.warning()))
            }
        };
        let detail = match obstacle {
            Obstacle::Controller => claim.controller_error.as_deref(),
            Obstacle::Admission => state.admission.refusal(),
            _ => None,
        };
        if !was_known {
            let event = obstacle.event(left, detail.unwrap_or_default());
            state.reporter.queue_event(claim, Severity::Warning, event);
        }
    }
    let is_over =
        |it: &mut RunningOut| it.sizes != sizes || !pass.waits_for(it.last_forecast.plus(LINGERS));
    state.running_out.take_if(is_over);
    Some(state.running_out.as_ref()?.obstacle.warning())
}
