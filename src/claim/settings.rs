//! What the agent may do to a claim. Only a StorageClass or a flag widens that.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::auto_policy::AutoPolicy;
use super::lvm_policy::LvmPolicy;
use super::note::Note;
use super::pod::Consumer;
use super::setting_reader::{Reader, switch};
use super::{DeclaredSize, StatefulSet, annotation};
use crate::kubernetes::Annotations;
use crate::model::Bytes;

/// From narrowest to widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Policy {
    /// Neither measure nor report.
    Ignore,
    /// Measure and report; change nothing on the node.
    Observe,
    /// Measure, grow and report.
    Grow,
}

impl Policy {
    /// A mistyped policy changes nothing, and is still reported.
    pub(crate) const IF_MISTYPED: Self = Self::Observe;

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::from_str(text.trim(), true).map_err(|_| "write grow, observe or ignore".into())
    }
}

/// The agent's flags.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Defaults {
    /// Nothing gets more than this.
    pub widest: Policy,
    /// For a class that names no policy.
    pub class: Policy,
    pub auto_grow: bool,
    pub grow_lvm: bool,
    pub stateful_sets: bool,
}

/// The settings in force for one claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    pub policy: Policy,
    pub grow_partition: bool,
    pub auto: Option<AutoPolicy>,
    pub lvm: Option<LvmPolicy>,
    /// The most that a StatefulSet may declare. `None` if it may not.
    pub stateful_set_limit: Option<Bytes>,
    pub declared_size: Option<DeclaredSize>,
    /// The values that could not be read.
    pub invalid: Vec<Note>,
}

impl Settings {
    pub(crate) fn resolve(
        defaults: Defaults,
        class: &Annotations,
        node: &Annotations,
        claim: &Annotations,
    ) -> Self {
        let mut reader = Reader::default();
        // A mistyped policy was probably meant to hold the agent back.
        let mut policy = |place, annotations, absent| {
            let read = reader.read(place, annotations, annotation::POLICY, Policy::parse);
            read.map_or(Policy::IF_MISTYPED, |policy| policy.unwrap_or(absent))
        };
        let policy = policy("StorageClass", class, defaults.class)
            .min(policy("Node", node, Policy::Grow))
            .min(policy("claim", claim, Policy::Grow))
            .min(defaults.widest);

        let key = annotation::GROW_PARTITION;
        let class_allows = reader.read("StorageClass", class, key, switch) == Some(Some(true));
        let claim_allows = matches!(
            reader.read("claim", claim, key, switch),
            Some(None | Some(true))
        );
        Self {
            policy,
            grow_partition: class_allows && claim_allows,
            auto: defaults
                .auto_grow
                .then(|| AutoPolicy::resolve(&mut reader, class, claim))
                .flatten(),
            lvm: (defaults.grow_lvm)
                .then(|| LvmPolicy::resolve(&mut reader, class, claim))
                .flatten(),
            stateful_set_limit: (defaults.stateful_sets)
                .then(|| stateful_set_limit(&mut reader, class, claim))
                .flatten(),
            declared_size: None,
            invalid: reader.invalid,
        }
    }

    /// Adds what this set declares for the claim.
    pub(crate) fn read_stateful_set(
        &mut self,
        set: &StatefulSet,
        claim: &str,
        consumers: &[Consumer],
    ) {
        self.declared_size = DeclaredSize::read(set, claim, consumers, &mut self.invalid);
    }
}

fn stateful_set_limit(
    reader: &mut Reader,
    class: &Annotations,
    claim: &Annotations,
) -> Option<Bytes> {
    let of_class = reader.class_limit(class, annotation::STATEFULSET_LIMIT)?;
    reader.lowered_limit(claim, annotation::STATEFULSET_LIMIT, of_class)
}

#[cfg(test)]
mod tests {
    use super::Policy::{Grow, Ignore, Observe};
    use super::*;
    use crate::claim::Cause;

    fn resolve(defaults: (Policy, Policy), key: &str, values: [&str; 3]) -> Settings {
        let [class, node, claim] = values.map(|value| match value {
            "" => Annotations::new(),
            value => Annotations::from([(key.into(), value.into())]),
        });
        Settings::resolve(
            Defaults {
                widest: defaults.0,
                class: defaults.1,
                auto_grow: false,
                grow_lvm: false,
                stateful_sets: false,
            },
            &class,
            &node,
            &claim,
        )
    }

    #[test]
    fn only_the_class_widens_the_policy() {
        for (defaults, class_node_claim, policy) in [
            ((Grow, Grow), ["", "", ""], Grow),
            ((Grow, Observe), ["", "grow", "grow"], Observe),
            ((Grow, Ignore), [" Grow\n", "", ""], Grow),
            ((Observe, Grow), ["grow", "grow", "grow"], Observe),
            ((Grow, Grow), ["grow", "OBSERVE", ""], Observe),
            ((Grow, Grow), ["grow", "", "ignore"], Ignore),
            ((Grow, Grow), ["ignore", "", "grow"], Ignore),
        ] {
            let settings = resolve(defaults, annotation::POLICY, class_node_claim);
            assert_eq!((settings.policy, settings.invalid), (policy, vec![]));
        }
    }

    #[test]
    fn a_mistyped_policy_stops_growth_and_is_reported() {
        let settings = resolve((Grow, Grow), annotation::POLICY, ["", "", "ignroe\x1b"]);
        assert_eq!(settings.policy, Observe);
        let expected =
            r#"The claim's volgrow.io/policy is "ignroe\u{1b}": write grow, observe or ignore."#;
        assert_eq!(
            settings.invalid,
            [Note::new(Cause::InvalidSetting, expected)]
        );
    }

    #[test]
    fn only_the_class_allows_partition_growth() {
        for (class_node_claim, allowed) in [
            (["True", "", ""], true),
            (["", "true", "true"], false),
            (["true", "", "false"], false),
            (["true", "", "maybe"], false),
            (["maybe", "", ""], false),
        ] {
            let settings = resolve((Grow, Grow), annotation::GROW_PARTITION, class_node_claim);
            assert_eq!(settings.grow_partition, allowed, "{class_node_claim:?}");
        }
    }
}
