//! The engine's answers.

use serde::Serialize;

use super::{Bytes, Finding, Layer, LayerKind, Reason};

/// The answer to "does this volume need resizing?".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    /// There are steps to take. A blocker may still stop the volume short of the size wanted.
    Grow,
    /// Nothing can be gained. Headers and unusable tails count as used, so this is stable.
    AtMax,
    /// More is there or is wanted, and no step can get it.
    Blocked,
    /// It could not be measured.
    Unknown,
}

/// One growing call, planned or made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    /// The kind of layer that grows.
    pub kind: LayerKind,
    /// That layer's name.
    pub name: String,
    /// Its size before.
    pub from: Bytes,
    /// Its size after: predicted in a plan, measured in a [`Growth`].
    pub to: Bytes,
}

/// How much of its base a volume uses. These are the sizes to compare with a PV's capacity:
/// they count headers, metadata and unusable tails, which the top layer's size does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    /// The kind of the base.
    pub base_kind: LayerKind,
    /// The base's true size, even if the kernel has not noticed it yet. For a partition that may
    /// grow, the size it may grow to; for several Btrfs members, their sum.
    pub base: Bytes,
    /// The part of the base in use now. Equal to `base` when nothing can be gained.
    pub in_use: Bytes,
}

/// What a volume measures, and what could be done about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Assessment {
    /// The answer.
    pub verdict: Verdict,
    /// The code behind a `blocked` or `unknown` verdict.
    pub reason: Option<Reason>,
    /// The answer as a sentence.
    pub message: String,
    /// The layers, top first.
    pub layers: Vec<Layer>,
    /// The calls to make, bottom first.
    pub steps: Vec<Step>,
    /// What will still keep the volume short once the steps are taken. With a `blocked` verdict
    /// it repeats `reason` and `message`.
    pub obstacle: Option<Finding>,
    /// How much of the base is in use; `None` when that could not be measured.
    pub coverage: Option<Coverage>,
    /// The largest base that the volume can use without going offline; `None` when unknown or
    /// without limit.
    pub ceiling: Option<Bytes>,
    /// For a logical volume: the free space of its group, or what its thin pool has not promised.
    /// `None` when lvm was not asked, or did not answer.
    pub pool_free: Option<Bytes>,
    /// For a logical volume or a partition that may be extended: the largest size that it could be
    /// given now.
    pub extends_to: Option<Bytes>,
    /// The size that the top layer could reach with every flag and every advised command.
    pub could_reach: Option<Bytes>,
    /// Why space beneath or beside the volume stays unused after the steps, and what would take it.
    pub held_back: Option<Finding>,
    /// What stops growth now, or would stop it once the base is larger.
    pub blockers: Vec<Finding>,
    /// What deserves attention, yet stops nothing.
    pub warnings: Vec<Finding>,
}

/// What an attempt to grow a volume did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Growth {
    /// The volume as it was found.
    pub before: Assessment,
    /// The calls that gained space, with measured sizes.
    pub steps: Vec<Step>,
    /// The call that failed, if one did.
    pub failure: Option<Finding>,
    /// The volume as measured afterwards, also after a failure.
    pub after: Assessment,
}

impl Assessment {
    /// The base's true size. Unlike [`Coverage::base`], it leaves out what a logical volume has yet
    /// to take from its group, since another could take that first.
    #[cfg_attr(not(all(feature = "node", target_os = "linux")), allow(dead_code))]
    pub(crate) fn present_base(&self) -> Option<Bytes> {
        let coverage = self.coverage?;
        Some(match coverage.base_kind {
            LayerKind::Lvm => self.base_layers_size(),
            _ => coverage.base,
        })
    }

    /// The sum of what the kernel has for each base.
    pub(crate) fn base_layers_size(&self) -> Bytes {
        let bases = self.layers.iter().filter(|layer| layer.base);
        (bases.filter_map(|it| it.bytes)).fold(Bytes::ZERO, Bytes::saturating_add)
    }
}
