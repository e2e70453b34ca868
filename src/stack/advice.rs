//! Says where space lies unused beneath or beside a volume, and what would take it. Pure.

use super::node::{Remedy, shell_word, total};
use super::plan::{Plan, Planned, Position};
use crate::model::{Bytes, Finding, LayerKind};

/// More than the layers between a logical volume and a base above it lose by rounding.
const ROUNDING: Bytes = Bytes::mib(16);

/// The layers that could grow and will not, bottom first, with the commands that would grow them.
pub(super) fn unused_room(plan: &Plan) -> Option<Finding> {
    let top = plan
        .members
        .iter()
        .max_by_key(|top| top.if_remedied.saturating_sub(top.after_steps))?;
    let mut advice = Advice {
        missing: (plan.wanted).map(|wanted| wanted.saturating_sub(plan.sum(Planned::base_size))),
        ..Advice::default()
    };
    let mut flags = advice.collect(top);
    if flags.to.is_some() {
        // A Btrfs member is asked only for its part.
        let possible = plan.sum(|top| top.base().if_remedied);
        let wanted = plan.wanted.filter(|&wanted| wanted <= possible);
        flags.to = wanted.map(Bytes::to_quantity).or(flags.to);
    }
    flags.words.extend(plan.is_offline.then_some("--offline"));
    advice.commands.push(flags.command(top.device_path()?));

    // A layer that is only waiting for a size is no cause, unless none was given.
    let is_settled = plan
        .wanted
        .is_some_and(|wanted| plan.sum(Planned::base_size) >= wanted);
    let last = advice.causes.last().filter(|_| !is_settled);
    let (_, cause) = advice
        .causes
        .iter()
        .find(|(is_held, _)| *is_held)
        .or(last)?;
    let causes: Vec<_> = advice.causes.iter().map(|(_, it)| &*it.message).collect();
    let commands = advice.commands.join("`, then `");
    let message = format!(
        "{} To do that, run `{commands}` on its host.",
        causes.join(" ")
    );
    Some(Finding::new(cause.reason, message))
}

/// The lowest layer that no command would get past.
pub(super) fn limit_among<'a>(layers: impl Iterator<Item = &'a Planned<'a>>) -> Option<Finding> {
    let layers: Vec<_> = layers.collect();
    layers.into_iter().rev().find_map(|layer| {
        let (node, room) = (layer.node, layer.room_if_remedied);
        let unblocked = node.ops.possible(room);
        let ceiling = node.ceiling.as_ref().map(|it| it.finding.clone());
        let blocker = (node.blockers.first().cloned())
            .or_else(|| node.ops.refusal(unblocked))
            .or(ceiling)
            .filter(|_| unblocked > layer.if_remedied);
        let members = node.ops.describe_members(&layer.possible_members());
        (node.ops.describe_limit(room))
            .or(blocker)
            .or(members.filter(|_| unblocked <= node.size))
    })
}

#[derive(Default)]
struct Advice {
    /// What the base lacks of the size wanted.
    missing: Option<Bytes>,
    /// Each with whether its layer holds the space back, rather than only follows.
    causes: Vec<(bool, Finding)>,
    commands: Vec<String>,
}

/// What the next `volgrow grow` needs.
#[derive(Default)]
struct Flags {
    words: Vec<&'static str>,
    to: Option<String>,
}

impl Flags {
    fn add(&mut self, word: &'static str) {
        if !self.words.contains(&word) {
            self.words.push(word);
        }
    }

    fn command(self, device: &str) -> String {
        let words: String = self.words.iter().flat_map(|word| [" ", word]).collect();
        let to = self.to.map(|size| format!(" --to {size}"));
        format!(
            "volgrow grow {}{words}{}",
            shell_word(device),
            to.unwrap_or_default()
        )
    }
}

impl Advice {
    fn collect(&mut self, layer: &Planned) -> Flags {
        let (node, mut flags) = (layer.node, Flags::default());
        if layer.if_remedied <= layer.after_steps {
            return flags;
        }
        let unmet = layer.wanted.filter(|&wanted| wanted > layer.after_steps);
        let has_enough = unmet.is_some_and(|wanted| wanted <= layer.if_own_remedy);
        let is_other_tools = matches!(node.remedy, Some(Remedy::Command(_)));
        for lower in layer.below.iter().filter(|_| !has_enough) {
            let needed = self.collect(lower);
            if !is_other_tools {
                needed.words.into_iter().for_each(|word| flags.add(word));
                flags.to = flags.to.or(needed.to);
            } else if let Some(path) = lower
                .device_path()
                .filter(|_| lower.if_remedied > lower.node.size)
            {
                self.commands.push(needed.command(path));
            }
        }

        // The group's free space is others' too, so no more is advised than was asked for.
        let is_logical = node.kind == LayerKind::Lvm;
        if is_logical && layer.wanted.is_some() && unmet.is_none() {
            return flags;
        }
        let cause = node.ops.describe_room(layer.if_remedied, unmet);
        self.causes
            .extend(cause.map(|cause| (layer.is_held(), cause)));
        match &node.remedy {
            Some(Remedy::Flag(word)) if layer.position == Position::Base => {
                flags.add(word);
                flags.to = unmet
                    .filter(|&wanted| wanted <= layer.if_remedied)
                    .map(Bytes::to_quantity)
                    .or(is_logical.then(|| "max".into()));
            }
            // A logical volume that is not the base needs a command of its own.
            Some(Remedy::Flag(word)) if is_logical => {
                flags.add(word);
                let enough = (self.missing)
                    .map(|missing| total([node.size, missing, ROUNDING].into_iter()))
                    .filter(|&enough| enough < layer.if_remedied);
                flags.to = Some(enough.map_or("max".into(), Bytes::to_quantity));
                let command =
                    std::mem::take(&mut flags).command(layer.device_path().unwrap_or_default());
                self.commands.push(command);
            }
            Some(Remedy::Flag(word)) => flags.add(word),
            Some(Remedy::Command(command)) => self.commands.push(command.clone()),
            None => {}
        }
        flags
    }
}
