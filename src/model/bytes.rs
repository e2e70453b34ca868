//! The unit type for sizes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A size in bytes. It displays rounded down (`9.99Gi`), so it never claims more than is there.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Bytes(pub u64);

const BINARY_UNITS: [(&str, u64); 6] = [
    ("Ei", 1 << 60),
    ("Pi", 1 << 50),
    ("Ti", 1 << 40),
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("Ki", 1 << 10),
];

const DECIMAL_UNITS: [(&str, u64); 3] = [
    ("T", 1_000_000_000_000),
    ("G", 1_000_000_000),
    ("M", 1_000_000),
];

impl Bytes {
    /// No bytes.
    pub const ZERO: Self = Self(0);

    /// `count` mebibytes.
    pub const fn mib(count: u32) -> Self {
        Self((count as u64) << 20)
    }

    /// `count` gibibytes.
    pub const fn gib(count: u32) -> Self {
        Self((count as u64) << 30)
    }

    /// The sum, unless it overflows.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).map(Self)
    }

    /// The difference, unless it is negative.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    /// The sum, or the largest size there is.
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// By how much `self` exceeds `other`, or zero.
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// The next whole GiB, in which most providers sell.
    pub fn rounded_up_to_gib(self) -> Self {
        Self(self.0.checked_next_multiple_of(1 << 30).unwrap_or(u64::MAX))
    }

    /// How much less still counts as this size, since providers and partitioning tools round: 1%,
    /// and at most 16Mi.
    pub fn tolerance(self) -> Self {
        Self(self.0 / 100).min(Self::mib(16))
    }

    /// The exact size as a Kubernetes quantity, in the largest unit that divides it.
    pub fn to_quantity(self) -> String {
        let units = DECIMAL_UNITS.into_iter().chain(BINARY_UNITS);
        units
            .filter(|&(_, unit)| self.0 >= unit && self.0.is_multiple_of(unit))
            .max_by_key(|&(_, unit)| unit)
            .and_then(|(suffix, unit)| Some(format!("{}{suffix}", self.0.checked_div(unit)?)))
            .unwrap_or_else(|| self.0.to_string())
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((suffix, unit)) = BINARY_UNITS.into_iter().find(|&(_, unit)| self.0 >= unit)
        else {
            return f.pad(&format!("{}B", self.0));
        };
        let hundredths = u128::from(self.0)
            .saturating_mul(100)
            .checked_div(unit.into())
            .unwrap_or_default();
        let number = format!("{}.{:02}", hundredths / 100, hundredths % 100);
        let number = number.trim_end_matches('0').trim_end_matches('.');
        f.pad(&format!("{number}{suffix}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_rounds_down() {
        for (bytes, shown) in [
            (0, "0B"),
            (1023, "1023B"),
            (100 << 20, "100Mi"),
            (3 << 29, "1.5Gi"),
            ((10 << 30) - 1, "9.99Gi"),
            (u64::MAX, "15.99Ei"),
        ] {
            assert_eq!(Bytes(bytes).to_string(), shown);
        }
    }

    #[test]
    fn quantities_are_exact() {
        for (bytes, quantity) in [
            (0, "0"),
            (3 << 29, "1536Mi"),
            (1 << 40, "1Ti"),
            (1000 << 30, "1000Gi"),
            (20_000_000_000, "20G"),
            (1025, "1025"),
        ] {
            assert_eq!(Bytes(bytes).to_quantity(), quantity);
        }
    }
}
