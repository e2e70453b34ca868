//! The reason codes that come from Kubernetes rather than from the storage stack.

/// A stable code. Each has an entry in the runbook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
pub(crate) enum Cause {
    CoversCapacity,
    Observing,
    GrowthRunning,
    MeasurementStuck,
    WaitingForDriver,
    SharedFilesystem,
    MultiNodeFilesystem,
    ReadOnlyClaim,
    StaleAllocation,
    NotPinnedToNode,
    CapacityRefused,
    ExpandLocalOff,
    StatusNotUpdated,
    UnusedSpace,
    NudgeRefused,
    InvalidSetting,
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn every_cause_is_in_the_runbook() {
        let runbook = include_str!("../../docs/runbook-claims.md");
        for cause in Cause::iter() {
            assert!(runbook.contains(&format!("\n### {cause}\n")), "{cause}");
        }
    }
}
