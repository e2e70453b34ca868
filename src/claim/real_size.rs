//! A volume can be larger than Kubernetes says. A request up to its real size brings nothing.

use crate::model::{Bytes, Layer};

/// Less than this between two sizes is a disk's or a provider's rounding.
pub(crate) const ROUNDING: Bytes = Bytes::mib(64);

/// What is in use over several devices, as in Btrfs, says nothing about the claim's own.
pub(crate) fn real_size(declared: Bytes, in_use: Bytes, layers: &[Layer]) -> Bytes {
    match layers.iter().filter(|layer| layer.base).count() {
        0 | 1 => declared.max(in_use),
        _ => declared,
    }
}

/// The size that a step is added to. A disk's odd sectors stay out of the request.
pub(crate) fn step_origin(declared: Bytes, real: Bytes) -> Bytes {
    const GIB: u64 = Bytes::gib(1).0;
    let whole = Bytes((real.0 / GIB).saturating_mul(GIB));
    match whole > declared || real.saturating_sub(declared) < ROUNDING {
        true => whole.max(declared),
        false => real,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_starts_from_the_real_size_in_round_figures() {
        for (declared, real, origin) in [
            (1024, 1024, 1024),
            (1500, 1504, 1500),
            (1024, 5130, 5120),
            (100, 500, 500),
        ] {
            let found = step_origin(Bytes::mib(declared), Bytes::mib(real));
            assert_eq!(found, Bytes::mib(origin), "{declared} {real}");
        }
    }
}
