//! The reason codes that come from Kubernetes rather than from the storage stack.

/// A stable code. Each has an entry in the runbook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
pub(crate) enum Cause {
    CoversCapacity,
    Observing,
    GrowthRunning,
    NotMounted,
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
    DeclaredSizeLeftAlone,
    DeclaredSizeOverLimit,
    DeclaredSizeNoRoom,
    DeclaredSizeRefused,
}

impl Cause {
    /// The warnings that need a person, and so get an Event when they appear.
    pub(crate) const ANNOUNCED: [Self; 10] = [
        Self::InvalidSetting,
        Self::AnnotationsRemoved,
        Self::AutoLimitReached,
        Self::AutoNoRoom,
        Self::AutoGainedNothing,
        Self::AutoRequestRefused,
        Self::AutoClockWrong,
        Self::DeclaredSizeOverLimit,
        Self::DeclaredSizeNoRoom,
        Self::DeclaredSizeRefused,
    ];

    /// Why a claim does not get the size that its StatefulSet declares.
    pub(crate) const ABOUT_DECLARED_SIZE: [Self; 4] = [
        Self::DeclaredSizeLeftAlone,
        Self::DeclaredSizeOverLimit,
        Self::DeclaredSizeNoRoom,
        Self::DeclaredSizeRefused,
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
