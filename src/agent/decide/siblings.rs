//! Which claims hold copies of the same data.

use crate::claim::Claim;
use crate::claim::pod::Consumer;
use crate::model::Bytes;

/// What a claim has in common with its siblings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Siblings {
    /// A StatefulSet's: the name before the ordinal, and the claim's own ordinal.
    OfTemplate(String, u32),
    OfOperator(String),
}

impl Siblings {
    pub(crate) fn of(claim: &Claim, consumers: &[Consumer]) -> Option<Self> {
        if let Some(group) = claim
            .operator
            .as_ref()
            .and_then(|it| it.replica_group.clone())
        {
            return Some(Self::OfOperator(group));
        }
        let is_own = |pod: &Consumer| {
            pod.stateful_set.is_some() && claim.name.ends_with(&format!("-{}", pod.pod_name))
        };
        let (stem, ordinal) = split(&claim.name).filter(|_| consumers.iter().any(is_own))?;
        Some(Self::OfTemplate(stem.into(), ordinal))
    }

    /// The size of `other`, if it is an older sibling of `claim`.
    pub(crate) fn size_of_older(&self, claim: &Claim, other: &Claim) -> Option<Bytes> {
        let is_sibling = match self {
            // A copy that someone has named after its date is none.
            Self::OfTemplate(stem, own) => split(&other.name).is_some_and(|(it, ordinal)| {
                it == stem && (other.is_from_template || ordinal < *own)
            }),
            Self::OfOperator(group) => {
                other.operator.as_ref()?.replica_group.as_ref() == Some(group)
            }
        };
        (is_sibling && other.created? < claim.created?).then_some(other.capacity)
    }
}

fn split(name: &str) -> Option<(&str, u32)> {
    let (stem, ordinal) = name.rsplit_once('-')?;
    Some((stem, ordinal.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::claim::fixtures::claim;

    #[test]
    fn only_an_older_claim_of_the_same_template_counts() {
        let named = |name: &str, second, is_from_template| Claim {
            name: name.into(),
            created: Timestamp::from_second(second).ok(),
            is_from_template,
            ..claim(9, 8)
        };
        let (own, siblings) = (
            named("data-db-2", 5, true),
            Siblings::OfTemplate("data-db".into(), 2),
        );
        for (other, counts) in [
            (named("data-db-0", 1, false), true),
            (named("data-db-3", 1, true), true),
            (named("data-db-1", 5, true), false),
            (named("wal-db-0", 1, true), false),
            (named("data-db-old-0", 1, true), false),
            (named("data-db-20260101", 1, false), false),
        ] {
            assert_eq!(
                siblings.size_of_older(&own, &other),
                counts.then_some(Bytes::gib(8)),
                "{}",
                other.name
            );
        }
    }
}
