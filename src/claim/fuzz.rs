//! What must hold whatever a tenant writes in a claim's annotations. A line is one value.
#![allow(clippy::unwrap_used)]

use super::annotation::*;
use super::{Annotations, ReportAnnotations};

pub(crate) fn annotations(keys: &[&str], data: &[u8]) -> Annotations {
    let text = String::from_utf8_lossy(data);
    let pairs = keys.iter().zip(text.splitn(keys.len(), '\n'));
    let set = pairs.filter(|(_, value)| !value.is_empty());
    set.map(|(&key, value)| (key.into(), value.into()))
        .collect()
}

/// A report that can be read is written back with the same meaning, and its headline is only text.
pub(crate) fn report(data: &[u8]) {
    if let Ok(read) = ReportAnnotations::read(&annotations(&REPORT_KEYS, data), "uid") {
        assert!(!read.headline.reason.to_string().contains(char::is_control));
        assert!(!read.headline.message.contains(char::is_control));
        let written = read.to_annotations().unwrap();
        assert_eq!(ReportAnnotations::read(&written, "uid"), Ok(read));
    }
}
