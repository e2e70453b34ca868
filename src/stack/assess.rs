//! Turns a plan into an assessment: the verdict, its reason, and the figures behind it. Pure.

use super::node::display_path;
use super::plan::{Plan, Planned, Position, total};
use super::{Error, Volume, fs};
use crate::model::{Assessment, Bytes, Coverage, Finding, Layer, LayerKind, Reason, Step, Verdict};

pub(super) fn assess(plan: &Plan) -> Assessment {
    let steps: Vec<_> = plan.steps().map(|layer| step(layer, layer.reach)).collect();
    let obstacle = obstacle(plan);
    let (verdict, reason, message) = match (&obstacle, steps.is_empty()) {
        (None, true) => (Verdict::AtMax, None, at_max_message(plan)),
        (Some(found), true) => (Verdict::Blocked, Some(found.reason), found.message.clone()),
        (_, false) => (Verdict::Grow, None, grow_message(plan, obstacle.as_ref())),
    };
    let blockers = plan.fault.iter().chain(plan.layers().flat_map(blockers));
    let warnings = (plan.layers()).filter_map(|layer| layer.node.driver.warning(layer.asked));
    let ceilings: Option<Vec<_>> = plan.members.iter().map(Planned::ceiling).collect();
    Assessment {
        verdict,
        reason,
        message,
        layers: layers(plan),
        steps,
        obstacle,
        coverage: plan.members.first().map(|first| Coverage {
            base_kind: first.base().node.kind,
            base: plan.sum(Planned::base_size),
            in_use: plan.sum(|top| top.in_use(top.node.size)),
        }),
        ceiling: ceilings.map(|each| total(each.into_iter())),
        blockers: one_per_reason(blockers.cloned()),
        warnings: one_per_reason(warnings),
    }
}

/// The assessment of a volume that could not be measured.
pub(super) fn unknown(volume: &Volume, error: &Error) -> Assessment {
    let top = match volume {
        Volume::Filesystem(mount) => {
            let kind = fs::kind_of(&mount.fs_type).unwrap_or(LayerKind::Other);
            Layer::new(kind, display_path(&mount.mount_point), None)
        }
        Volume::Block(number) => Layer::new(LayerKind::Disk, number.to_string(), None),
    };
    Assessment {
        verdict: Verdict::Unknown,
        reason: Some(error.finding().reason),
        message: error.to_string(),
        layers: vec![top],
        steps: Vec::new(),
        obstacle: None,
        coverage: None,
        ceiling: None,
        blockers: Vec::new(),
        warnings: Vec::new(),
    }
}

pub(super) fn step(layer: &Planned, to: Bytes) -> Step {
    Step {
        kind: layer.node.kind,
        name: layer.node.name.clone(),
        from: layer.node.size,
        to,
    }
}

fn blockers<'a>(layer: &Planned<'a>) -> impl Iterator<Item = &'a Finding> + use<'a> {
    let ceiling = layer.passed_ceiling().map(|ceiling| &ceiling.finding);
    layer.node.blockers.iter().chain(ceiling)
}

/// What keeps the volume short once every step is taken.
fn obstacle(plan: &Plan) -> Option<Finding> {
    if plan.fault.is_some() {
        return plan.fault.clone();
    }
    let in_use = plan.sum(|top| top.in_use(top.reach));
    let unmet = plan.wanted.filter(|&wanted| in_use < wanted);
    if unmet.is_none() && plan.members.iter().all(|top| top.reach == top.potential) {
        return None;
    }
    // A passphrase or a busy device matters only once the space has arrived.
    let (later, now): (Vec<_>, Vec<_>) = (plan.layers())
        .filter(|layer| {
            layer.reach
                < if unmet.is_some() {
                    layer.asked
                } else {
                    layer.potential
                }
        })
        .flat_map(blockers)
        .cloned()
        .partition(|found| matches!(found.reason, Reason::PassphraseNeeded | Reason::ResizeBusy));
    let too_small = unmet.and_then(|wanted| too_small(plan, wanted));
    now.into_iter().chain(too_small).chain(later).next()
}

fn too_small(plan: &Plan, wanted: Bytes) -> Option<Finding> {
    let size = plan.sum(Planned::base_size);
    let missing = wanted.checked_sub(size).filter(|&gap| gap > Bytes::ZERO)?;
    let first = plan.members.first()?;
    let (base, own_size) = (first.base().node, first.base_size());
    let particular = base
        .driver
        .too_small(own_size, own_size.saturating_add(missing));
    particular.or_else(|| {
        let subject = match plan.members.len() {
            1 => format!("{} has", base.name),
            count => format!("The {count} devices together have"),
        };
        let message =
            format!("{subject} {size}, and {wanted} is wanted. Only the disk needs to be larger.");
        Some(Finding::new(Reason::DeviceTooSmall, message))
    })
}

fn subject(plan: &Plan) -> String {
    match plan.members.first() {
        Some(top) if top.node.kind.is_filesystem() => format!("The {} filesystem", top.node.kind),
        _ => format!("The device {}", plan.name),
    }
}

fn at_max_message(plan: &Plan) -> String {
    let size = plan.sum(|top| top.node.size);
    format!(
        "{} has {size} and uses all the space there is.",
        subject(plan)
    )
}

fn grow_message(plan: &Plan, obstacle: Option<&Finding>) -> String {
    let (size, reach) = (plan.sum(|top| top.node.size), plan.sum(|top| top.reach));
    let subject = subject(plan);
    let gain = if reach > size {
        format!("{subject} can grow from {size} to {reach}")
    } else {
        format!("{subject} stays at {size}, though a layer beneath it can grow")
    };
    match (obstacle, plan.wanted) {
        (Some(obstacle), _) => format!("{gain}. {}", obstacle.message),
        (None, Some(wanted)) => format!("{gain}, which covers the {wanted} wanted."),
        (None, None) => format!("{gain}."),
    }
}

/// The tree as a list. The members of a Btrfs filesystem become one top layer.
fn layers(plan: &Plan) -> Vec<Layer> {
    let describe = |layer: &Planned, name: &str, size: Bytes, attainable: Bytes| Layer {
        could_reach: (attainable > size).then_some(attainable),
        depth: layer.depth,
        base: layer.position == Position::Base,
        ..Layer::new(layer.node.kind, name, Some(size))
    };
    let (size, attainable) = (
        plan.sum(|top| top.node.size),
        plan.sum(|top| top.attainable),
    );
    let top = (plan.members.first()).map(|top| describe(top, plan.name, size, attainable));
    let lower = (plan.layers().filter(|layer| layer.depth > 0))
        .map(|layer| describe(layer, &layer.node.name, layer.node.size, layer.attainable));
    top.into_iter().chain(lower).collect()
}

fn one_per_reason(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut seen = std::collections::HashSet::new();
    findings.filter(|found| seen.insert(found.reason)).collect()
}
