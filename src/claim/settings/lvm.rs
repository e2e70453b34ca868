//! The `lvm-*` annotations: how much of a volume group a claim may take.

use super::reader::Reader;
use crate::claim::Annotations;
use crate::claim::annotation::{self, Place};
use crate::model::{Amount, Bytes, Percent};

const DEFAULT_RESERVE: Amount = Amount::Share(Percent(10));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LvmPolicy {
    /// The largest request for which the logical volume is extended.
    pub limit: Bytes,
    /// What stays free in the group.
    pub reserve: Amount,
}

impl LvmPolicy {
    /// `None` unless the class turns it on and every value is valid: the space is others' too.
    pub(crate) fn resolve(
        reader: &mut Reader,
        class: &Annotations,
        claim: &Annotations,
    ) -> Option<Self> {
        let limit = reader.limit(class, claim, annotation::LVM_LIMIT)?;
        let reserve = reader.read(
            Place::StorageClass,
            class,
            annotation::LVM_RESERVE,
            |text| Amount::parse(text, 100),
        );
        Some(Self {
            limit,
            reserve: reserve?.unwrap_or(DEFAULT_RESERVE),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The policy, and how many values were invalid.
    fn resolve(class: [&str; 2], claim: [&str; 2]) -> (Option<(Bytes, Amount)>, usize) {
        let [class, claim] = [class, claim].map(|values| {
            let pairs = [annotation::LVM_LIMIT, annotation::LVM_RESERVE]
                .into_iter()
                .zip(values);
            let set = pairs.filter(|(_, value)| !value.is_empty());
            set.map(|(key, value)| (key.into(), value.into())).collect()
        });
        let mut reader = Reader::default();
        let policy = LvmPolicy::resolve(&mut reader, &class, &claim);
        (
            policy.map(|it| (it.limit, it.reserve)),
            reader.invalid.len(),
        )
    }

    #[test]
    fn the_class_turns_it_on_and_a_claim_can_only_narrow_it() {
        let on = |gib, reserve| (Some((Bytes::gib(gib), reserve)), 0);
        let (none, two) = (["", ""], Amount::Size(Bytes::gib(2)));
        assert_eq!(resolve(["9Gi", ""], none), on(9, DEFAULT_RESERVE));
        assert_eq!(resolve([" 9 gib", "2GiB "], ["99Gi", "0%"]), on(9, two));
        assert_eq!(
            resolve(["9Gi", "0"], ["3Gi", ""]),
            on(3, Amount::Size(Bytes::ZERO))
        );
        assert_eq!(resolve(none, ["9Gi", ""]), (None, 1));
        assert_eq!(resolve(["9Gi", ""], ["Off", ""]), (None, 0));
        assert_eq!(resolve(["9Gi", "ten"], none), (None, 1));
        assert_eq!(resolve(["9Gi", ""], ["lots", ""]), (None, 1));
    }
}
