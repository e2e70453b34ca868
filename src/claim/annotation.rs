//! The annotation keys. docs/annotations.md describes them.

/// What all of volgrow's keys start with.
pub(crate) const PREFIX: &str = "volgrow.io/";

pub(crate) const POLICY: &str = "volgrow.io/policy";
pub(crate) const GROW_PARTITION: &str = "volgrow.io/grow-partition";

pub(crate) const STATE: &str = "volgrow.io/state";
pub(crate) const REASON: &str = "volgrow.io/reason";
pub(crate) const MESSAGE: &str = "volgrow.io/message";
pub(crate) const REPORT: &str = "volgrow.io/report";
/// The keys that make up a report. They are written and removed together.
pub(crate) const REPORT_KEYS: [&str; 4] = [STATE, REASON, MESSAGE, REPORT];

/// Set on a pod to make kubelet sync it now.
pub(crate) const NUDGE: &str = "volgrow.io/nudge";

/// Left on a claim by the in-tree expand controller.
pub(crate) const STORAGE_RESIZER: &str = "volume.kubernetes.io/storage-resizer";
/// Left on a PV by a resizer that needs a node step.
pub(crate) const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";
