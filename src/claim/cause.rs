//! The reason codes that come from Kubernetes rather than from the storage stack.

/// A stable code. Each has an entry in the runbook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
pub(crate) enum Cause {
    CoversCapacity,
    Observing,
    GrowthRunning,
    MeasurementStuck,
    WaitingForController,
    WaitingForDriver,
    SharedFilesystem,
    MultiNodeFilesystem,
    ReadOnlyClaim,
    StaleAllocation,
    NotPinnedToNode,
    CapacityRefused,
    LvmLimitReached,
    ExpandLocalOff,
    StatusNotUpdated,
    UnusedSpace,
    NudgeRefused,
    KubeletGaveUp,
    InvalidSetting,
    AnnotationsRemoved,
    AutoLeftAlone,
    AutoLimitReached,
    AutoNoRoom,
    AutoCoolingDown,
    AutoGainedNothing,
    AutoWouldRequest,
    AutoRequestRefused,
    AutoClockWrong,
}

impl Cause {
    /// The warnings that need a person, and so get an Event when they appear.
    pub(crate) const ANNOUNCED: [Self; 7] = [
        Self::InvalidSetting,
        Self::AnnotationsRemoved,
        Self::AutoLimitReached,
        Self::AutoNoRoom,
        Self::AutoGainedNothing,
        Self::AutoRequestRefused,
        Self::AutoClockWrong,
    ];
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
