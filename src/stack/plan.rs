//! The planner: a pure function from measured layers to the size that each will reach.

#[cfg(test)]
mod tests;

use super::node::{Ceiling, Node, Stack};
use crate::model::{Bytes, Finding, Reason};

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
    pub(super) reach: Bytes,
    /// Its size if no blocker or ceiling stood in the way.
    pub(super) potential: Bytes,
    /// The largest size that it could take from what lies beneath it, ceilings included.
    pub(super) attainable: Bytes,
    /// Its size if the base had the size wanted, and only the ceilings beneath it stood in the way.
    pub(super) asked: Bytes,
    below: Vec<Planned<'a>>,
}

impl<'a> Planned<'a> {
    fn new(node: &'a Node, wanted: Option<Bytes>, depth: u8, beneath_base: bool) -> Self {
        let position = match (beneath_base, node.shares_below || node.below.is_empty()) {
            (true, _) => Position::Beneath,
            (false, true) => Position::Base,
            (false, false) => Position::Above,
        };
        let deeper = depth.saturating_add(1);
        let below: Vec<_> = (node.below.iter())
            .map(|lower| Self::new(lower, wanted, deeper, position != Position::Above))
            .collect();

        let wanted = wanted.filter(|_| position == Position::Base);
        let stop = wanted.and_then(|wanted| node.driver.stop_at(wanted));
        let fit = |size_of: fn(&Self) -> Bytes| {
            let room = below.iter().map(size_of).min().unwrap_or(node.actual);
            let size = node.driver.fit(room);
            size.min(stop.unwrap_or(size)).max(node.size)
        };
        let mut planned = Self {
            node,
            position,
            depth,
            reach: capped(node, fit(|lower| lower.reach)),
            potential: fit(|lower| lower.potential),
            attainable: capped(node, fit(|lower| lower.attainable)),
            asked: fit(|lower| capped(lower.node, lower.asked)).max(wanted.unwrap_or_default()),
            below,
        };
        if !node.blockers.is_empty() {
            planned.reach = node.size;
        }
        // A shared disk is left alone unless this volume gains by refreshing it.
        if position == Position::Base && planned.reach == node.size {
            planned.cancel_steps();
        }
        planned
    }

    /// Cancels the steps of this layer and all beneath it.
    fn cancel_steps(&mut self) {
        self.reach = self.node.size;
        self.below.iter_mut().for_each(Self::cancel_steps);
    }

    /// This layer and all beneath it, top first.
    pub(super) fn layers(&self) -> Vec<&Self> {
        let below = self.below.iter().flat_map(Self::layers);
        std::iter::once(self).chain(below).collect()
    }

    fn steps(&self) -> Vec<&Self> {
        let below = self.below.iter().flat_map(Self::steps);
        let own = (self.reach > self.node.size).then_some(self);
        below.chain(own).collect()
    }

    /// The next layer towards the base: the smallest, where there are several paths.
    fn lower(&self) -> Option<&Self> {
        let lower = self.below.iter().min_by_key(|lower| lower.potential);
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
        let footprint = |lower: &Self| lower.in_base(self.node.driver.footprint(size));
        self.lower().map_or(size, footprint)
    }

    /// How much of the base counts as used when this top layer has `size`. Once it can gain
    /// nothing, that is all of it: the rest is an unusable tail.
    pub(super) fn in_use(&self, size: Bytes) -> Bytes {
        if size < self.potential {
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

    /// The ceiling, if the base or the size wanted passes it.
    pub(super) fn passed_ceiling(&self) -> Option<&'a Ceiling> {
        let ceiling = self.node.ceiling.as_ref();
        ceiling.filter(|ceiling| self.asked > ceiling.size.max(self.node.size))
    }

    /// Whether the layer is larger than what holds it. A refresh would follow that down.
    fn shrinkage(&self) -> Option<Finding> {
        let Node {
            kind, name, size, ..
        } = self.node;
        let lower = self.below.iter().map(|lower| lower.potential).min();
        let (room, needed) = (
            lower.unwrap_or(self.node.actual),
            self.node.driver.footprint(*size),
        );
        // A filesystem's name is its mount point, which differs from pod to pod.
        let subject = if kind.is_filesystem() {
            "The filesystem"
        } else {
            name
        };
        (room < needed).then(|| {
            let message = format!(
                "{subject} spans {needed}, but only {room} lies beneath it, so data may be lost. \
                 Restore the size of the storage before anything rescans it."
            );
            Finding::new(Reason::DeviceShrank, message)
        })
    }

    fn disagreement(&self) -> Option<Finding> {
        let small = self.below.iter().min_by_key(|path| path.potential)?;
        let large = self.below.iter().max_by_key(|path| path.potential)?;
        (small.potential != large.potential).then(|| {
            let message = format!(
                "The paths of {} disagree: {} has {} and {} has {}. Wait for the storage to show \
                 the new size on every path.",
                self.node.name, small.node.name, small.potential, large.node.name, large.potential
            );
            Finding::new(Reason::PathsDisagree, message)
        })
    }
}

fn capped(node: &Node, size: Bytes) -> Bytes {
    let ceiling = node.ceiling.as_ref().map_or(size, |ceiling| ceiling.size);
    size.min(ceiling).max(node.size)
}

/// The plan for a whole volume.
pub(super) struct Plan<'a> {
    pub(super) name: &'a str,
    pub(super) wanted: Option<Bytes>,
    pub(super) members: Vec<Planned<'a>>,
    /// Measurements that contradict each other. While there is one, there are no steps.
    pub(super) fault: Option<Finding>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(stack: &'a Stack, wanted: Option<Bytes>) -> Self {
        let plan = |node, wanted| Planned::new(node, wanted, 0, false);
        // Each member is asked for what the others, as planned so far, do not provide.
        let mut members: Vec<_> = (stack.members.iter())
            .map(|node| plan(node, wanted.map(|_| Bytes::ZERO)))
            .collect();
        if let Some(wanted) = wanted {
            let mut provided = total(members.iter().map(Planned::base_size));
            for member in &mut members {
                let by_others = provided.saturating_sub(member.base_size());
                *member = plan(member.node, Some(wanted.saturating_sub(by_others)));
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
            members,
            fault,
        }
    }

    /// Every layer, top first.
    pub(super) fn layers(&self) -> impl Iterator<Item = &Planned<'a>> {
        self.members.iter().flat_map(Planned::layers)
    }

    /// The layers that grow, bottom first.
    pub(super) fn steps(&self) -> impl Iterator<Item = &Planned<'a>> {
        self.members.iter().flat_map(Planned::steps)
    }

    /// The sum of a size over the members.
    pub(super) fn sum(&self, size_of: impl Fn(&Planned<'a>) -> Bytes) -> Bytes {
        total(self.members.iter().map(size_of))
    }
}

pub(super) fn total(sizes: impl Iterator<Item = Bytes>) -> Bytes {
    sizes.fold(Bytes::ZERO, Bytes::saturating_add)
}

/// The size that a layer would have if it used all that lies beneath it.
pub(super) fn potential(node: &Node) -> Bytes {
    Planned::new(node, None, 0, false).potential
}
