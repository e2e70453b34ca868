//! The `auto-*` annotations: when to ask for more space, and for how much.

use std::fmt;
use std::time::Duration;

use jiff::SignedDuration;

use super::duration::duration;
use super::setting_reader::{Reader, size, switch};
use super::{Annotations, annotation};
use crate::model::{Amount, Bytes, Percent, Usage};

const GIB: u64 = Bytes::gib(1).0;
const DEFAULT_MIN_FREE: Percent = Percent(10);
const DEFAULT_STEP: Percent = Percent(20);
/// docs/auto-grow.md weighs this against cloud disks' limits.
const DEFAULT_COOLDOWN: Duration = Duration::from_secs(5 * 60);

/// When a filesystem counts as nearly full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Threshold {
    pub min_free: Amount,
    pub min_free_inodes: Percent,
}

impl Threshold {
    pub(crate) fn is_crossed(self, usage: Usage) -> bool {
        usage.available < self.min_free.of(usage.total)
            || usage.free_inodes < self.min_free_inodes.of(usage.inodes)
    }
}

/// Automatic growth as it is set for one claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AutoPolicy {
    pub limit: Bytes,
    pub threshold: Threshold,
    pub step: Amount,
    pub max_step: Option<Bytes>,
    pub cooldown: Duration,
    /// Whether claims whose size an operator owns are included.
    pub operator_owned: bool,
}

impl AutoPolicy {
    /// `None` unless the class turns it on and every value is valid: money is at stake.
    pub(super) fn resolve(
        reader: &mut Reader,
        class: &Annotations,
        claim: &Annotations,
    ) -> Option<Self> {
        let class_limit = reader.class_limit(class, annotation::AUTO_LIMIT)?;
        let limit = reader.lowered_limit(claim, annotation::AUTO_LIMIT, class_limit);
        let operator_owned = reader.read(
            "StorageClass",
            class,
            annotation::AUTO_OPERATOR_OWNED,
            switch,
        );
        let mut either = Either {
            reader,
            class,
            claim,
        };
        let min_free = either.read(annotation::AUTO_MIN_FREE, |text| Amount::parse(text, 90));
        let inodes = either.read(annotation::AUTO_MIN_FREE_INODES, |text| {
            Percent::parse(text, 90)
        });
        let step = either.read(annotation::AUTO_STEP, |text| Amount::parse(text, 1000));
        let max_step = either.read(annotation::AUTO_MAX_STEP, max_step);
        let cooldown = either.read(annotation::AUTO_COOLDOWN, duration);

        Some(Self {
            limit: limit?,
            threshold: Threshold {
                min_free: min_free?.unwrap_or(Amount::Share(DEFAULT_MIN_FREE)),
                min_free_inodes: inodes?.unwrap_or(DEFAULT_MIN_FREE),
            },
            step: step?.unwrap_or(Amount::Share(DEFAULT_STEP)),
            max_step: max_step?,
            cooldown: cooldown?.unwrap_or(DEFAULT_COOLDOWN),
            operator_owned: operator_owned?.unwrap_or(false),
        })
    }

    /// What to add to `current`: whole GiB, at least one.
    pub(super) fn step_from(self, current: Bytes) -> Bytes {
        let wanted = self.step.of(current).0.div_ceil(GIB).max(1);
        let most = self.max_step.map_or(u64::MAX, |most| most.0 / GIB);
        Bytes(wanted.min(most).saturating_mul(GIB))
    }
}

impl fmt::Display for AutoPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Threshold {
            min_free,
            min_free_inodes: Percent(inodes),
        } = self.threshold;
        let most = self
            .max_step
            .map(|most| format!(" (at most {most})"))
            .unwrap_or_default();
        let cooldown = SignedDuration::try_from(self.cooldown).unwrap_or(SignedDuration::MAX);
        write!(
            f,
            "Adds {}{most} when less than {min_free} of space or {inodes}% of inodes is free, with a cooldown of {cooldown:#}.",
            self.step
        )
    }
}

/// Reads a setting that the claim may override.
struct Either<'a> {
    reader: &'a mut Reader,
    class: &'a Annotations,
    claim: &'a Annotations,
}

impl Either<'_> {
    fn read<T>(&mut self, key: &str, parse: fn(&str) -> Result<T, String>) -> Option<Option<T>> {
        match self.reader.read("claim", self.claim, key, parse)? {
            None => self.reader.read("StorageClass", self.class, key, parse),
            set => Some(set),
        }
    }
}

fn max_step(text: &str) -> Result<Bytes, String> {
    Some(size(text)?)
        .filter(|most| most.0 >= GIB)
        .ok_or_else(|| "a step is at least 1Gi".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    type Pairs<'a> = &'a [(&'a str, &'a str)];

    /// The policy, and the messages about invalid values.
    fn resolve(class: Pairs, claim: Pairs) -> (Option<AutoPolicy>, Vec<String>) {
        let annotations = |pairs: Pairs| {
            pairs
                .iter()
                .map(|(key, value)| (format!("volgrow.io/auto-{key}"), (*value).into()))
                .collect()
        };
        let mut reader = Reader::default();
        let policy = AutoPolicy::resolve(&mut reader, &annotations(class), &annotations(claim));
        (
            policy,
            reader
                .invalid
                .into_iter()
                .map(|note| note.message)
                .collect(),
        )
    }

    const ON: Pairs = &[("limit", "100Gi")];

    #[test]
    fn a_claim_can_lower_the_limit_or_opt_out_but_not_raise_it_or_opt_in() {
        for (class, claim, limit) in [
            (ON, "50 GiB", Some(50)),
            (ON, "1Ti", Some(100)),
            (ON, "Off", None),
            (ON, "0", None),
            (&[], "50Gi", None),
            (&[("limit", "false")], "50Gi", None),
        ] {
            let (policy, invalid) = resolve(class, &[("limit", claim)]);
            assert_eq!(
                (policy.map(|policy| policy.limit), invalid),
                (limit.map(Bytes::gib), vec![]),
                "{claim}"
            );
        }
        assert!(
            !resolve(ON, &[("operator-owned", "true")])
                .0
                .unwrap()
                .operator_owned
        );
    }

    #[test]
    fn the_claim_overrides_the_class_and_the_class_the_defaults() {
        assert_eq!(
            resolve(ON, &[]).0.unwrap().to_string(),
            "Adds 20% when less than 10% of space or 10% of inodes is free, with a cooldown of 5m."
        );
        let class = [
            ON[0],
            ("step", "50%"),
            ("max-step", "10gi"),
            ("cooldown", "1D"),
        ];
        let claim = [
            ("step", " 5 %"),
            ("min-free", "2Gi"),
            ("min-free-inodes", "0%"),
        ];
        assert_eq!(
            resolve(&class, &claim).0.unwrap().to_string(),
            "Adds 5% (at most 10Gi) when less than 2Gi of space or 0% of inodes is free, with a cooldown of 24h."
        );
    }

    #[test]
    fn any_invalid_value_turns_it_off_and_is_named() {
        for (key, value, words) in [
            ("limit", "100", "did you mean 100Gi?"),
            ("min-free", "500m", "write 500Mi"),
            ("min-free", "100%", "0% to 90%"),
            ("min-free-inodes", "10", "percentage"),
            ("step", "-5%", "percentage"),
            ("max-step", "512Mi", "at least 1Gi"),
            ("cooldown", "10", "with its unit"),
            ("cooldown", "-1h", "with its unit"),
        ] {
            let (policy, invalid) = resolve(ON, &[(key, value)]);
            assert_eq!((policy, invalid.len()), (None, 1), "{key}");
            assert!(invalid[0].contains(words), "{invalid:?}");
        }
    }

    #[test]
    fn a_step_is_whole_gibibytes_within_its_bounds() {
        for (step, most, current, added) in [
            ("20%", "1Ti", 1, 1),
            ("20%", "1Ti", 11, 3),
            ("0%", "1Ti", 9, 1),
            ("1500Mi", "1Ti", 9, 2),
            ("50%", "10.5Gi", 100, 10),
        ] {
            let policy = resolve(ON, &[("step", step), ("max-step", most)])
                .0
                .unwrap();
            assert_eq!(
                policy.step_from(Bytes::gib(current)),
                Bytes::gib(added),
                "{step} of {current}"
            );
        }
    }
}
