//! What must hold whatever a tenant writes in a claim's annotations. A line is one value.
#![allow(clippy::unwrap_used)]

use jiff::Timestamp;

use super::annotation::*;
use super::auto::{Auto, AutoGrowth, Earlier};
use super::{Annotations, Defaults, Policy, Published, Sample, Settings, Trend, fixtures};
use crate::model::{Bytes, FsStats, Rate};

fn annotations(keys: &[&str], data: &[u8]) -> Annotations {
    let text = String::from_utf8_lossy(data);
    let pairs = keys.iter().zip(text.splitn(keys.len(), '\n'));
    let set = pairs.filter(|(_, value)| !value.is_empty());
    set.map(|(&key, value)| (key.into(), value.into()))
        .collect()
}

/// A report that can be read is written back with the same meaning, and its headline is only text.
pub(crate) fn report(data: &[u8]) {
    if let Ok(read) = Published::read(&annotations(&REPORT_KEYS, data), "uid") {
        assert!(!read.headline.reason.contains(char::is_control));
        assert!(!read.headline.message.contains(char::is_control));
        let written = read.to_annotations().unwrap();
        assert_eq!(Published::read(&written, "uid"), Ok(read));
    }
}

/// A full volume never asks for less than it has, or for more than its class allows.
pub(crate) fn auto_grow(data: &[u8]) {
    let keys = [
        AUTO_LIMIT,
        AUTO_MIN_FREE,
        AUTO_MIN_FREE_INODES,
        AUTO_STEP,
        AUTO_MAX_STEP,
        AUTO_COOLDOWN,
        AUTO_HEADROOM,
        AUTO_LAST_REQUEST,
    ];
    let defaults = Defaults {
        widest: Policy::Grow,
        class: Policy::Grow,
        auto_grow: true,
        grow_lvm: false,
        stateful_sets: true,
    };
    let (class, claim) = (
        annotations(&[AUTO_LIMIT], b"20Gi"),
        annotations(&keys, data),
    );
    let mut situation = fixtures::situation(fixtures::claim(10, 10), fixtures::csi_volume(10));
    situation.settings = Settings::resolve(defaults, &class, &Annotations::new(), &claim);
    situation.claim.annotations = claim;
    let rule = situation.settings.auto.map(|policy| policy.to_string());
    let full = FsStats {
        total: Bytes::gib(10),
        used: Bytes::gib(10),
        available: Bytes::ZERO,
        inodes: 100,
        free_inodes: 0,
    };
    let trend = Trend {
        sustained: Rate(1 << 40),
        present: Rate(1 << 40),
    };
    let record = situation.claim.annotations.get(AUTO_LAST_REQUEST);
    let growth = AutoGrowth {
        situation: &situation,
        found: &fixtures::measured(10, 10),
        sample: Some(Sample {
            stats: full,
            rate: None,
            trend,
        }),
        earlier: Earlier {
            record: record.map(String::as_str),
            ..Earlier::default()
        },
        now: Timestamp::UNIX_EPOCH,
    };
    if let Auto::Ask(request) = growth.decide() {
        assert!(
            request.to > Bytes::gib(10) && request.to <= Bytes::gib(20),
            "{rule:?}"
        );
    }
}
