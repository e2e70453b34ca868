//! The planner: a pure function from measured layers to the size that each will reach.

#[cfg(test)]
mod tests;

use super::node::{Node, Remedy, Stack, total};
use super::{Options, Wanted};
use crate::model::{Bytes, Finding, LayerKind, Reason};

/// Where a layer lies relative to the volume's base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    Above,
    Base,
    Beneath,
}

/// One layer, with the sizes that follow from what lies beneath it. None is below its own.
pub(super) struct Planned<'a> {
    pub(super) node: &'a Node,
    pub(super) position: Position,
    pub(super) depth: u8,
    /// Its size after the steps.
    pub(super) after_steps: Bytes,
    /// Whether it has a step even if it keeps its size.
    finishes_growth: bool,
    /// Its size if no blocker or ceiling stood in the way.
    pub(super) if_unblocked: Bytes,
    /// The largest size that it could take from what lies beneath it, ceilings included.
    pub(super) attainable: Bytes,
    /// Its size if the base had the size wanted, and only the ceilings beneath it stood in the way.
    pub(super) if_base_as_wanted: Bytes,
    /// What it could take after the steps beneath it, whatever the size wanted.
    pub(super) if_all_wanted: Bytes,
    /// Its size if every remedy were applied, and the room that it would then have.
    pub(super) if_remedied: Bytes,
    pub(super) room_if_remedied: Bytes,
    /// Its size if its own remedy alone were applied.
    pub(super) if_own_remedy: Bytes,
    /// For a base.
    pub(super) wanted: Option<Bytes>,
    /// Whether it lies beneath a layer that has members.
    pub(super) is_in_pool: bool,
    pub(super) below: Vec<Planned<'a>>,
}

/// What a layer is told by those above it.
#[derive(Clone, Copy, Default)]
struct Demand {
    wanted: Option<Bytes>,
    /// Whether a part of that is welcome.
    wants_all: bool,
    depth: u8,
    is_beneath_base: bool,
    is_in_pool: bool,
    /// Whether the base must keep its size.
    is_refused: bool,
}

impl Demand {
    fn of(wanted: Option<Bytes>) -> Self {
        Self {
            wanted,
            ..Self::default()
        }
    }
}

impl<'a> Planned<'a> {
    /// Plans a top layer. A logical volume takes from its group only what the layers above can use.
    fn top(node: &'a Node, demand: Demand) -> Self {
        let planned = Self::new(node, demand);
        let is_stuck = |layer: &Self| {
            layer.position == Position::Above
                && (layer.is_blocked_for_good() || layer.refusal().is_some())
        };
        let is_refused =
            planned.base().node.has_members && planned.layers().into_iter().any(is_stuck);
        match is_refused {
            true => Self::new(
                node,
                Demand {
                    is_refused,
                    ..demand
                },
            ),
            false => planned,
        }
    }

    fn new(node: &'a Node, demand: Demand) -> Self {
        let position = match (
            demand.is_beneath_base,
            node.shares_below || node.below.is_empty(),
        ) {
            (true, _) => Position::Beneath,
            (false, true) => Position::Base,
            (false, false) => Position::Above,
        };
        let for_lower = Demand {
            depth: demand.depth.saturating_add(1),
            is_beneath_base: position != Position::Above,
            is_in_pool: demand.is_in_pool || node.has_members,
            ..demand
        };
        let below: Vec<_> = node
            .below
            .iter()
            .map(|lower| Self::new(lower, for_lower))
            .collect();

        let wanted = demand.wanted.filter(|_| position == Position::Base);
        let room = |size_of: fn(&Self) -> Bytes| room(node, &below, size_of);
        let fit = |size_of: fn(&Self) -> Bytes| {
            // A pool is counted on only for what it will really have.
            let size_of = if node.has_members {
                |it: &Self| it.after_steps
            } else {
                size_of
            };
            let available = node.ops.fit(room(size_of));
            let wanted = wanted.map(|it| {
                if demand.wants_all {
                    it.min(available)
                } else {
                    it
                }
            });
            node.ops.take(available, wanted).max(node.size)
        };
        let possible = |room| capped(node, node.ops.possible(room));
        let possible_room = room(|lower| lower.if_remedied);
        let present = node.ops.fit(room(|lower| lower.node.size));
        let mut planned = Self {
            node,
            position,
            depth: demand.depth,
            after_steps: capped(node, fit(|lower| lower.after_steps)),
            finishes_growth: node.unfinished_growth.is_some() && node.blockers.is_empty(),
            if_unblocked: fit(|lower| lower.if_unblocked),
            attainable: capped(node, fit(|lower| lower.attainable)),
            if_base_as_wanted: fit(|lower| capped(lower.node, lower.if_base_as_wanted))
                .max(wanted.unwrap_or_default()),
            if_all_wanted: capped(node, node.ops.fit(room(|lower| lower.after_steps))),
            if_remedied: possible(possible_room),
            room_if_remedied: possible_room,
            if_own_remedy: possible(room(|lower| lower.node.size)),
            wanted,
            is_in_pool: demand.is_in_pool,
            below,
        };
        if planned.is_blocked_for_good() || node.ops.refusal(planned.if_remedied).is_some() {
            planned.if_remedied = node.size;
        }
        if !node.blockers.is_empty() || node.ops.refusal(planned.after_steps).is_some() {
            planned.after_steps = node.size;
        }
        if demand.is_refused && position == Position::Base {
            planned.cancel_steps();
        }
        // A shared disk is left alone unless this volume gains by refreshing it. So are the paths of
        // a map, since multipathd will not take back one whose size differs from the map's.
        let grows = planned.after_steps > node.size;
        let is_map = node.kind == LayerKind::Multipath;
        if (node.shares_below || is_map) && !node.ops.needs_room(grows, present, wanted) {
            planned.below.iter_mut().for_each(Self::cancel_steps);
        }
        planned
    }

    fn is_blocked_for_good(&self) -> bool {
        !self.node.blockers.is_empty() && !matches!(self.node.remedy, Some(Remedy::Command(_)))
    }

    /// Whether it would grow less than it could, even if all beneath it had grown.
    pub(super) fn is_held(&self) -> bool {
        let (node, room) = (self.node, self.room_if_remedied);
        !node.blockers.is_empty() || node.ops.fit(room) < node.ops.possible(room)
    }

    /// The size that each member of the pool beneath it could reach.
    pub(super) fn possible_members(&self) -> Vec<Bytes> {
        match self.below.as_slice() {
            [pool] if matches!(pool.node.kind, LayerKind::VolumeGroup | LayerKind::ThinPool) => {
                pool.possible_members()
            }
            members => members.iter().map(|member| member.if_remedied).collect(),
        }
    }

    /// The topmost block device at or beneath this layer.
    pub(super) fn device_path(&self) -> Option<&'a str> {
        (self.node.path.as_deref()).or_else(|| self.below.first()?.device_path())
    }

    /// Cancels the steps of this layer and all beneath it.
    fn cancel_steps(&mut self) {
        (self.after_steps, self.finishes_growth) = (self.node.size, false);
        self.below.iter_mut().for_each(Self::cancel_steps);
    }

    /// This layer and all beneath it, top first.
    pub(super) fn layers(&self) -> Vec<&Self> {
        let below = self.below.iter().flat_map(Self::layers);
        std::iter::once(self).chain(below).collect()
    }

    fn steps(&self) -> Vec<&Self> {
        let below = self.below.iter().flat_map(Self::steps);
        // A group grows with its physical volumes.
        let is_step = self.after_steps > self.node.size && self.node.kind != LayerKind::VolumeGroup;
        let own = (is_step || self.finishes_growth).then_some(self);
        below.chain(own).collect()
    }

    /// The next layer towards the base: the smallest, where there are several paths.
    fn lower(&self) -> Option<&Self> {
        let lower = self.below.iter().min_by_key(|lower| lower.if_unblocked);
        lower.filter(|_| self.position == Position::Above)
    }

    pub(super) fn base(&self) -> &Self {
        self.lower().map_or(self, Self::base)
    }

    /// The base's true size, or what a partition may grow to.
    pub(super) fn base_size(&self) -> Bytes {
        let base = self.base();
        if base.below.is_empty() {
            base.node.actual
        } else {
            base.attainable
        }
    }

    /// How much of the base this layer occupies at `size`.
    fn in_base(&self, size: Bytes) -> Bytes {
        let footprint = |lower: &Self| lower.in_base(self.node.ops.footprint(size));
        self.lower().map_or(size, footprint)
    }

    /// How much of the base counts as used when this top layer has `size`. Once it can gain
    /// nothing, that is all of it: the rest is an unusable tail.
    pub(super) fn in_use(&self, size: Bytes) -> Bytes {
        if size < self.if_unblocked {
            self.in_base(size).min(self.base_size())
        } else {
            self.base_size()
        }
    }

    /// The largest base that this layer and those beneath it can use.
    pub(super) fn ceiling(&self) -> Option<Bytes> {
        let own = self.node.ceiling.as_ref();
        let own = own.map(|ceiling| self.in_base(ceiling.size.max(self.node.size)));
        own.into_iter()
            .chain(self.lower().and_then(Self::ceiling))
            .min()
    }

    /// Why it cannot have the size that the base or the size wanted calls for.
    pub(super) fn refusal(&self) -> Option<Finding> {
        let passed =
            (self.node.ceiling.as_ref()).filter(|ceiling| self.if_base_as_wanted > ceiling.size);
        let refusal = passed.map(|ceiling| ceiling.finding.clone());
        (refusal.or_else(|| self.node.ops.refusal(self.if_base_as_wanted)))
            .filter(|_| self.if_base_as_wanted > self.node.size)
    }

    /// Whether the layer is larger than what holds it. A refresh would follow that down.
    fn shrinkage(&self) -> Option<Finding> {
        let Node {
            kind, name, size, ..
        } = self.node;
        let lower = self.below.iter().map(|lower| lower.if_unblocked).min();
        let (room, needed) = (
            lower.unwrap_or(self.node.actual),
            self.node.ops.footprint(*size),
        );
        let is_measured = self.below.iter().all(|lower| lower.node.is_size_known);
        // A filesystem's name is its mount point, which differs from pod to pod.
        let subject = if kind.is_filesystem() {
            "The filesystem"
        } else {
            name
        };
        (room < needed && is_measured && !self.node.has_members).then(|| {
            let message = format!(
                "{subject} spans {needed}, but only {room} lies beneath it, so data may be lost. \
                 Restore the size of the storage before anything rescans it."
            );
            Finding::new(Reason::DeviceShrank, message)
        })
    }

    fn disagreement(&self) -> Option<Finding> {
        let small = self.below.iter().min_by_key(|path| path.if_unblocked)?;
        let large = self.below.iter().max_by_key(|path| path.if_unblocked)?;
        let matters = !self.node.has_members && (!self.is_in_pool || !self.steps().is_empty());
        (matters && small.if_unblocked != large.if_unblocked).then(|| {
            let (reason, remedy) = match small.node.is_on_standby {
                true => (
                    Reason::PathOnStandby,
                    "The first is on standby, where it does not give its size, and a rescan would \
                     take it to zero. The map can grow once that path is active, or is removed.",
                ),
                false => (
                    Reason::PathsDisagree,
                    "Wait for the storage to show the new size on every path.",
                ),
            };
            let message = format!(
                "The paths of {} disagree: {} has {} and {} has {}. {remedy}",
                self.node.name,
                small.node.name,
                small.if_unblocked,
                large.node.name,
                large.if_unblocked
            );
            Finding::new(reason, message)
        })
    }
}

/// The room beneath a layer, by one size of each lower layer. Above a volume group, it matters on
/// which member the space is.
fn room<'a>(node: &Node, below: &[Planned<'a>], size_of: fn(&Planned<'a>) -> Bytes) -> Bytes {
    let lower = match below {
        [group] if group.node.kind == LayerKind::VolumeGroup => &group.below,
        other => other,
    };
    let sizes: Vec<_> = lower.iter().map(size_of).collect();
    node.ops.combine(&sizes).unwrap_or(node.actual)
}

fn capped(node: &Node, size: Bytes) -> Bytes {
    let ceiling = node.ceiling.as_ref().map_or(size, |ceiling| ceiling.size);
    size.min(ceiling).max(node.size)
}

/// The plan for a whole volume.
pub(super) struct Plan<'a> {
    pub(super) name: &'a str,
    pub(super) wanted: Option<Bytes>,
    pub(super) wants_all: bool,
    pub(super) is_offline: bool,
    pub(super) mounted_above: Option<&'a Finding>,
    pub(super) members: Vec<Planned<'a>>,
    /// Measurements that contradict each other. While there is one, there are no steps.
    pub(super) fault: Option<Finding>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(stack: &'a Stack, options: &Options) -> Self {
        let (mut wanted, wants_all) = match options.wanted {
            Some(Wanted::Exactly(size)) => (Some(size), false),
            other => (None, other.is_some()),
        };
        let mut members: Vec<_> = (stack.members.iter())
            .map(|node| Planned::top(node, Demand::of(wanted.map(|_| Bytes::ZERO))))
            .collect();
        if wants_all {
            for member in &mut members {
                let base = member.base();
                let most = base
                    .if_remedied
                    .min(member.ceiling().unwrap_or(Bytes(u64::MAX)));
                let demand = Demand {
                    wants_all: true,
                    ..Demand::of(Some(base.node.ops.largest_within(most)))
                };
                *member = Planned::top(member.node, demand);
            }
            wanted = Some(total(members.iter().filter_map(|it| it.base().wanted)));
        } else if let Some(wanted) = wanted {
            // Each member is asked for what the others, as planned so far, do not provide.
            let mut provided = total(members.iter().map(Planned::base_size));
            for member in &mut members {
                let by_others = provided.saturating_sub(member.base_size());
                let demand = Demand::of(Some(wanted.saturating_sub(by_others)));
                *member = Planned::top(member.node, demand);
                provided = by_others.saturating_add(member.base_size());
            }
        }

        let layers = || members.iter().flat_map(Planned::layers);
        let fault = (layers().find_map(Planned::shrinkage))
            .or_else(|| layers().find_map(Planned::disagreement));
        if fault.is_some() {
            members.iter_mut().for_each(Planned::cancel_steps);
        }
        Self {
            name: &stack.name,
            wanted,
            wants_all,
            is_offline: options.is_offline,
            mounted_above: stack.mounted_above.as_ref(),
            members,
            fault,
        }
    }

    /// Every layer, top first.
    pub(super) fn layers(&self) -> impl Iterator<Item = &Planned<'a>> {
        self.members.iter().flat_map(Planned::layers)
    }

    /// The layers whose blockers and warnings are the volume's own.
    pub(super) fn own_layers(&self) -> impl Iterator<Item = &Planned<'a>> {
        self.layers().filter(|layer| !layer.is_in_pool)
    }

    /// The layers that grow, bottom first. One that lies beneath several members comes once.
    pub(super) fn steps(&self) -> impl Iterator<Item = &Planned<'a>> {
        let mut shared = Vec::new();
        let is_new = move |layer: &&Planned<'a>| {
            let key = (layer.node.kind, &layer.node.name);
            let is_new = !shared.contains(&key);
            shared.extend((layer.position == Position::Beneath).then_some(key));
            is_new
        };
        self.members.iter().flat_map(Planned::steps).filter(is_new)
    }

    /// The sum of a size over the members.
    pub(super) fn sum(&self, size_of: impl Fn(&Planned<'a>) -> Bytes) -> Bytes {
        total(self.members.iter().map(size_of))
    }
}

/// The size that a layer would have if it used all that lies beneath it, with every remedy.
pub(super) fn possible(node: &Node) -> Bytes {
    let planned = Planned::top(node, Demand::default());
    planned.if_remedied.max(planned.if_unblocked)
}
