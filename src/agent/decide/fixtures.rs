//! Plain volumes and measurements for tests to vary. Sizes are in GiB.

use super::VolumeSpec;
use crate::claim::{Annotations, BoundVolume, Claim, Defaults, Expansion, Policy, Settings};
use crate::model::{Assessment, Bytes, Coverage, Finding, LayerKind, Reason, Verdict};

pub(crate) use crate::claim::fixtures::*;

/// With every permission given.
pub(crate) fn spec(claim: Claim, volume: BoundVolume) -> VolumeSpec {
    let (defaults, none) = (
        Defaults {
            widest: Policy::Grow,
            class: Policy::Grow,
            auto_grow: true,
            grow_lvm: false,
            stateful_sets: false,
        },
        Annotations::new(),
    );
    VolumeSpec {
        expansion: Expansion::of(&claim, &volume, true),
        settings: Settings::resolve(defaults, &none, &none, &none),
        provider: None,
        lacks_policy: false,
        restriction: None,
        expand_local: true,
        claim,
        volume,
    }
}

/// A volume that uses part of a plain disk, with nothing in its way.
pub(crate) fn measured(in_use: u32, base: u32) -> Assessment {
    let (in_use, base) = (Bytes::gib(in_use), Bytes::gib(base));
    Assessment {
        verdict: if in_use < base {
            Verdict::Grow
        } else {
            Verdict::AtMax
        },
        reason: None,
        message: String::new(),
        layers: Vec::new(),
        steps: Vec::new(),
        coverage: Some(Coverage {
            base_kind: LayerKind::Disk,
            base,
            in_use,
        }),
        obstacle: None,
        ceiling: None,
        pool_free: None,
        extends_to: None,
        could_reach: None,
        held_back: None,
        blockers: Vec::new(),
        warnings: Vec::new(),
    }
}

pub(crate) fn blocked(reason: Reason, base_kind: LayerKind, in_use: u32, base: u32) -> Assessment {
    let plain = measured(in_use, base);
    Assessment {
        verdict: Verdict::Blocked,
        reason: Some(reason),
        obstacle: Some(Finding::new(reason, "")),
        blockers: vec![Finding::new(reason, "")],
        coverage: plain.coverage.map(|coverage| Coverage {
            base_kind,
            ..coverage
        }),
        ..plain
    }
}
