//! What a PVC's state means to a person. Pure.

pub(crate) mod drift;
pub(crate) mod pvc_status;
pub(crate) mod record;
pub(crate) mod stateful_set;
