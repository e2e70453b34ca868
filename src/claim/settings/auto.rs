//! The `auto-*` annotations: when to ask for more space, and for how much.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::reader::{Reader, size};
use crate::claim::Annotations;
use crate::claim::annotation::{self, Place};
use crate::model::setting::{duration, spelled, switch};
use crate::model::{Amount, Bytes, Percent};

pub(crate) const DEFAULT_MIN_FREE: Percent = Percent(10);
const DEFAULT_STEP: Percent = Percent(20);
/// Unlike one that is set, it yields to a volume that would fill before it ends.
#[cfg(feature = "node")]
pub(crate) const DEFAULT_COOLDOWN: Duration = Duration::from_secs(5 * 60);

/// With a sample a second, a shorter headroom would rest on too few.
const HEADROOMS: RangeInclusive<Duration> =
    Duration::from_secs(10)..=Duration::from_hours(365 * 24);

/// When a filesystem is short of space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Threshold {
    pub min_free: Amount,
    pub min_free_inodes: Percent,
    /// How long the free space must last at the present rate.
    pub headroom: Option<Duration>,
    /// Whether the rate of filling counts at all. `auto-headroom: off` says no.
    pub follows_rate: bool,
}

/// Automatic growth as it is set for one claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AutoPolicy {
    pub limit: Bytes,
    pub threshold: Threshold,
    pub step: Amount,
    pub max_step: Option<Bytes>,
    /// `None` unless someone has set it.
    pub cooldown: Option<Duration>,
    /// Whether claims whose size an operator owns are included.
    pub operator_owned: bool,
}

impl AutoPolicy {
    /// `None` unless the class turns it on and every value is valid: money is at stake.
    pub(crate) fn resolve(
        reader: &mut Reader,
        class: &Annotations,
        claim: &Annotations,
    ) -> Option<Self> {
        let limit = reader.limit(class, claim, annotation::AUTO_LIMIT)?;
        let operator_owned = reader.read(
            Place::StorageClass,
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
        let headroom = either.read(annotation::AUTO_HEADROOM, headroom);
        let step = either.read(annotation::AUTO_STEP, str::parse::<Amount>);
        let max_step = either.both(annotation::AUTO_MAX_STEP, max_step);
        let cooldown = either.both(annotation::AUTO_COOLDOWN, duration);

        Some(Self {
            limit,
            threshold: Threshold {
                min_free: min_free?.unwrap_or(Amount::Share(DEFAULT_MIN_FREE)),
                min_free_inodes: inodes?.unwrap_or(DEFAULT_MIN_FREE),
                headroom: headroom?.flatten(),
                follows_rate: headroom? != Some(None),
            },
            step: step?.unwrap_or(Amount::Share(DEFAULT_STEP)),
            // These two are the admin's bounds, which a claim can only tighten.
            max_step: max_step?.flatten().min(),
            cooldown: cooldown?.max(),
            operator_owned: operator_owned?.unwrap_or(false),
        })
    }
}

impl fmt::Display for AutoPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (it, step) = (self.threshold, self.step);
        let most = (self.max_step).map_or(String::new(), |most| format!(" (at most {most})"));
        let (space, Percent(inodes)) = (it.min_free, it.min_free_inodes);
        write!(
            f,
            "Adds {step}{most} when less than {space} of space or {inodes}% of inodes is free"
        )?;
        match self.cooldown.map(spelled) {
            Some(cooldown) => write!(f, ", with a cooldown of {cooldown}.")?,
            None => f.write_str(".")?,
        }
        match it.headroom.map(spelled) {
            Some(headroom) => write!(
                f,
                " Asks sooner, and for more, to keep {headroom} of headroom."
            ),
            None if it.follows_rate => {
                f.write_str(" Asks sooner, and for more, for a fast writer.")
            }
            None => Ok(()),
        }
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
        match self.reader.read(Place::Claim, self.claim, key, parse)? {
            None => self
                .reader
                .read(Place::StorageClass, self.class, key, parse),
            set => Some(set),
        }
    }

    /// The class's value and the claim's, as far as they are set.
    fn both<T>(
        &mut self,
        key: &str,
        parse: fn(&str) -> Result<T, String>,
    ) -> Option<impl Iterator<Item = T> + use<T>> {
        let of_class = (self.reader).read(Place::StorageClass, self.class, key, parse);
        let of_claim = self.reader.read(Place::Claim, self.claim, key, parse);
        Some(of_class?.into_iter().chain(of_claim?))
    }
}

/// `None` for "off".
fn headroom(text: &str) -> Result<Option<Duration>, String> {
    if is_none(text) {
        return Ok(None);
    }
    match duration(text)? {
        Duration::ZERO => Ok(None),
        headroom if HEADROOMS.contains(&headroom) => Ok(Some(headroom)),
        _ => Err("write a headroom from 10s to 365d, or off".into()),
    }
}

fn max_step(text: &str) -> Result<Option<Bytes>, String> {
    if is_none(text) {
        return Ok(None);
    }
    match size(text.strip_prefix('+').unwrap_or(text))? {
        step if step < Bytes::gib(1) => Err("a step is at least 1Gi".into()),
        most => Ok(Some(most)),
    }
}

/// Not `0`, which as a largest step could as well mean "add nothing".
fn is_none(text: &str) -> bool {
    text.eq_ignore_ascii_case("none") || (text != "0" && switch(text) == Ok(false))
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
            (&[("limit", "false")], "50Gi", None),
        ] {
            let (policy, invalid) = resolve(class, &[("limit", claim)]);
            assert_eq!(
                (policy.map(|policy| policy.limit), invalid),
                (limit.map(Bytes::gib), vec![]),
                "{claim}"
            );
        }
        let (policy, invalid) = resolve(&[], &[("limit", "50Gi")]);
        assert!(policy.is_none() && invalid[0].contains("can only lower"));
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
            "Adds 20% when less than 10% of space or 10% of inodes is free. Asks sooner, and for more, for a fast writer."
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
            "Adds 5% (at most 10Gi) when less than 2Gi of space or 0% of inodes is free, with a cooldown of 24h. Asks sooner, and for more, for a fast writer."
        );
    }

    #[test]
    fn a_claim_can_only_tighten_its_classs_cooldown_and_largest_step() {
        let class = [ON[0], ("max-step", "5Gi"), ("cooldown", "6h")];
        for (class, step, cooldown, gib, hours) in [
            (&class[..], "100Gi", "1s", 5, 6),
            (&class[..], "none", "0", 5, 6),
            (&class[..], "2Gi", "7h", 2, 7),
            (ON, "100Gi", "1h", 100, 1),
        ] {
            let policy = resolve(class, &[("max-step", step), ("cooldown", cooldown)])
                .0
                .unwrap();
            assert_eq!(policy.max_step, Some(Bytes::gib(gib)));
            assert_eq!(policy.cooldown, Some(Duration::from_hours(hours)));
        }
    }

    #[test]
    fn a_claim_sets_its_own_headroom_or_none() {
        for (claim, minutes) in [
            (" 90 Minutes ", Some(90)),
            ("1D", Some(1440)),
            ("Off", None),
            ("0", None),
        ] {
            let (policy, _) = resolve(&[ON[0], ("headroom", "6h")], &[("headroom", claim)]);
            assert_eq!(
                policy.unwrap().threshold.headroom,
                minutes.map(Duration::from_mins)
            );
        }
        let rule = resolve(ON, &[("headroom", "6h")]).0.unwrap().to_string();
        assert!(rule.ends_with("to keep 6h of headroom."), "{rule}");
    }

    #[test]
    fn any_invalid_value_turns_it_off_and_is_named() {
        for (key, value, words) in [
            ("limit", "100", "did you mean 100Gi?"),
            ("limit", "+100Gi", "starts with +"),
            ("limit", "none", "write off, or a size"),
            ("min-free", "10", "did you mean 10% or 10Gi?"),
            ("max-step", "0", "at least 1Gi"),
            ("min-free", "500m", "write 500Mi"),
            ("min-free", "100%", "0% to 90%"),
            ("min-free-inodes", "10", "percentage"),
            ("step", "-5%", "percentage"),
            ("max-step", "512Mi", "at least 1Gi"),
            ("headroom", "6", "with its unit"),
            ("headroom", "20%", "with its unit"),
            ("headroom", "6Gi", "with its unit"),
            ("headroom", "on", "with its unit"),
            ("headroom", "1s", "from 10s to 365d"),
            ("headroom", "400d", "from 10s to 365d"),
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
            ("+50%", "None", 100, 50),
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
