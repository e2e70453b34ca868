//! Turns a plan into an assessment: the verdict, its reason, and the figures behind it. Pure.

use super::node::{Node, display_path, total};
use super::plan::{Plan, Planned, Position};
use super::{Error, Volume, advice, fs};
use crate::model::{Assessment, Bytes, Coverage, Finding, Layer, LayerKind, Reason, Step, Verdict};

pub(super) fn assess(plan: &Plan) -> Assessment {
    let steps: Vec<_> = plan.steps().map(step).collect();
    let obstacle = obstacle(plan);
    let held_back = (plan.mounted_above.cloned())
        .or_else(|| advice::unused_room(plan))
        .or_else(|| advice::limit_among(plan.layers()));
    let (verdict, reason, message) = match (&obstacle, steps.is_empty()) {
        (None, true) => (
            Verdict::AtMax,
            None,
            at_max_message(plan, held_back.as_ref()),
        ),
        (Some(found), true) => (Verdict::Blocked, Some(found.reason), found.message.clone()),
        (_, false) => (
            Verdict::Grow,
            None,
            grow_message(plan, obstacle.as_ref(), held_back.as_ref()),
        ),
    };
    let blockers = plan
        .fault
        .iter()
        .cloned()
        .chain(plan.own_layers().flat_map(blockers));
    let warnings = plan.own_layers().flat_map(
        |Planned {
             node,
             if_base_as_wanted,
             ..
         }| {
            (node.unfinished_growth.clone().into_iter()).chain(node.ops.warning(*if_base_as_wanted))
        },
    );
    let ceilings: Option<Vec<_>> = plan.members.iter().map(Planned::ceiling).collect();
    let bases = || plan.members.iter().map(Planned::base);
    let pooled = || bases().filter(|base| base.node.kind == LayerKind::Lvm);
    let can_extend = |base: &Planned<'_>| {
        matches!(base.node.kind, LayerKind::Lvm | LayerKind::Partition)
            && base.if_all_wanted > base.node.size
    };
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
        pool_free: pooled().find_map(|base| base.below.first()?.node.free),
        extends_to: (bases().any(can_extend)).then(|| plan.sum(|top| top.base().if_all_wanted)),
        could_reach: Some(plan.sum(|top| top.if_remedied.max(top.after_steps))),
        held_back,
        blockers: one_per_reason(blockers),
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
        pool_free: None,
        extends_to: None,
        could_reach: None,
        held_back: None,
        blockers: Vec::new(),
        warnings: Vec::new(),
    }
}

pub(super) fn step(layer: &Planned) -> Step {
    Step {
        kind: layer.node.kind,
        name: layer.node.name.clone(),
        from: layer.node.size,
        to: layer.after_steps,
    }
}

fn blockers<'a>(layer: &Planned<'a>) -> impl Iterator<Item = Finding> + use<'a> {
    layer.node.blockers.iter().cloned().chain(layer.refusal())
}

/// What keeps the volume short once every step is taken.
fn obstacle(plan: &Plan) -> Option<Finding> {
    if plan.fault.is_some() {
        return plan.fault.clone();
    }
    let in_use = plan.sum(|top| top.in_use(top.after_steps));
    let unmet = plan.wanted.filter(|&wanted| in_use < wanted);
    if unmet.is_none()
        && plan
            .members
            .iter()
            .all(|top| top.after_steps == top.if_unblocked)
    {
        // A blocked logical volume counts on no space, so "all there is" looks met.
        let logical = plan
            .own_layers()
            .filter(|it| it.node.kind == LayerKind::Lvm);
        return logical.flat_map(blockers).find(|_| plan.wants_all);
    }
    // A passphrase or a busy device matters only once the space has arrived.
    let (later, now): (Vec<_>, Vec<_>) = (plan.own_layers())
        .filter(|layer| {
            layer.after_steps
                < if unmet.is_some() {
                    layer.if_base_as_wanted
                } else {
                    layer.if_unblocked
                }
        })
        .flat_map(blockers)
        .partition(|found| matches!(found.reason, Reason::PassphraseNeeded | Reason::ResizeBusy));
    let too_small = unmet.and_then(|wanted| too_small(plan, wanted));
    now.into_iter().chain(too_small).chain(later).next()
}

fn too_small(plan: &Plan, wanted: Bytes) -> Option<Finding> {
    let size = plan.sum(Planned::base_size);
    let missing = wanted.checked_sub(size).filter(|&gap| gap > Bytes::ZERO)?;
    let first = plan.members.first()?;
    let (base, own_size) = (first.base(), first.base_size());
    let particular = (base.node.ops).too_small(own_size, own_size.saturating_add(missing));
    let reason = particular
        .as_ref()
        .map_or(Reason::DeviceTooSmall, |it| it.reason);
    let shortfall = match plan.members.len() {
        1 => format!("{} has {size}, and {wanted} is wanted.", base.node.name),
        count => format!("The {count} devices together have {size}, and {wanted} is wanted."),
    };

    let possible = plan.sum(|top| top.base().if_remedied);
    if let Some(room) = advice::unused_room(plan).filter(|_| possible >= wanted) {
        let reason = if base.is_held() { reason } else { room.reason };
        return Some(Finding::new(
            reason,
            format!("{shortfall} {}", room.message),
        ));
    }
    let mut message = particular.map_or_else(
        || match base.node.ops.describe_limit(base.room_if_remedied) {
            Some(limit) => format!("{shortfall} {}", limit.message),
            None => format!("{shortfall} Only the disk needs to be larger."),
        },
        |found| found.message,
    );
    if let Some(limit) = advice::limit_among(base.layers().into_iter().filter(|it| it.is_in_pool)) {
        message = format!("{message} {}", limit.message);
    } else if possible > size && base.node.has_members {
        message = format!("{message} The space that is there would take it to {possible}.");
    }
    Some(Finding::new(reason, message))
}

fn subject(plan: &Plan) -> String {
    match plan.members.first() {
        Some(top) if top.node.kind.is_filesystem() => format!("The {} filesystem", top.node.kind),
        _ => format!("The device {}", plan.name),
    }
}

fn at_max_message(plan: &Plan, held_back: Option<&Finding>) -> String {
    let (size, possible) = (
        plan.sum(|top| top.node.size),
        plan.sum(|top| top.if_remedied),
    );
    let has = format!("{} has {size}", subject(plan));
    match (held_back, possible > size) {
        (Some(held), true) => format!("{has}, and could reach {possible}. {}", held.message),
        (Some(held), false) => format!("{has}. {}", held.message),
        (None, true) => format!("{has}, which is all that was wanted; it could reach {possible}."),
        (None, false) => match plan.layers().find(|layer| layer.node.hides_below) {
            Some(lowest) => format!(
                "{has} and fills {}, beneath which volgrow cannot see.",
                lowest.node.name
            ),
            None => format!("{has} and uses all the space there is."),
        },
    }
}

fn grow_message(plan: &Plan, obstacle: Option<&Finding>, held_back: Option<&Finding>) -> String {
    let (size, reach) = (
        plan.sum(|top| top.node.size),
        plan.sum(|top| top.after_steps),
    );
    let subject = subject(plan);
    let gain = if reach > size {
        format!("{subject} can grow from {size} to {reach}")
    } else if plan
        .steps()
        .all(|layer| layer.after_steps == layer.node.size)
    {
        format!("{subject} has {size}, and its last growth is yet to be finished")
    } else {
        format!("{subject} stays at {size}, though a layer beneath it can grow")
    };
    match (obstacle, plan.wanted, held_back) {
        (Some(cause), ..) | (None, None, Some(cause)) => format!("{gain}. {}", cause.message),
        (None, _, Some(cause)) if cause.reason == Reason::MountedAbove => {
            format!("{gain}. {}", cause.message)
        }
        (None, Some(wanted), _) => format!("{gain}, which covers the {wanted} wanted."),
        (None, None, None) => format!("{gain}."),
    }
}

/// The tree as a list. The members of a Btrfs filesystem become one top layer.
fn layers(plan: &Plan) -> Vec<Layer> {
    let (size, attainable) = (
        plan.sum(|top| top.node.size),
        plan.sum(|top| top.attainable),
    );
    let top = (plan.members.first()).map(|top| layer(top, plan.name, size, attainable));
    let mut layers = Vec::from_iter(top);
    for member in &plan.members {
        add_lower_layers(member, &mut layers);
    }
    layers
}

fn add_lower_layers(upper: &Planned, layers: &mut Vec<Layer>) {
    for lower in &upper.below {
        let node = lower.node;
        layers.push(Layer {
            unused: unused(upper, lower).filter(|&unused| unused > Bytes::ZERO),
            ..layer(lower, &node.name, node.size, lower.attainable)
        });
        add_lower_layers(lower, layers);
    }
}

fn layer(planned: &Planned, name: &str, size: Bytes, attainable: Bytes) -> Layer {
    let node = planned.node;
    Layer {
        could_reach: (attainable > size).then_some(attainable),
        allocation_group: node.ops.allocation_group(),
        depth: planned.depth,
        base: planned.position == Position::Base,
        ..Layer::new(node.kind, name, node.is_size_known.then_some(size))
    }
}

/// What `upper` could take of `lower` as that is now.
fn unused(upper: &Planned, lower: &Planned) -> Option<Bytes> {
    let Node { ops, size, .. } = upper.node;
    match lower.node.kind {
        LayerKind::VolumeGroup | LayerKind::ThinPool => lower.node.free,
        LayerKind::PhysicalVolume => None,
        _ => (lower.position == Position::Beneath).then(|| {
            let possible = ops.possible(lower.node.size).max(*size);
            ops.footprint(possible).saturating_sub(ops.footprint(*size))
        }),
    }
}

fn one_per_reason(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut seen = std::collections::HashSet::new();
    findings.filter(|found| seen.insert(found.reason)).collect()
}
