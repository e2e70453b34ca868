//! Some drivers make a filesystem for each volume, and give the pod a subvolume or a directory of it.
//! Others give it a directory of a pool. Only the device's size tells the two apart.

use super::VolumeSpec;
use crate::model::{Assessment, Bytes, LayerKind, Reason};

impl VolumeSpec {
    /// Whether the device was made for this volume: it has a size that the PV has, or had before
    /// this expansion. `earlier_capacity` is zero if the agent has seen no other.
    pub(crate) fn fits_device(&self, found: &Assessment, earlier_capacity: Bytes) -> bool {
        let (Some(coverage), Some(base)) = (found.coverage, found.present_base()) else {
            return false;
        };
        let declared = [
            self.expansion.target,
            self.volume.capacity,
            self.claim.capacity,
            earlier_capacity,
        ];
        let fits = |size: Bytes| {
            declared
                .iter()
                .any(|&it| size.0.abs_diff(it.0) <= it.tolerance().0)
        };
        match coverage.base_kind {
            // A partition that may grow counts with the size that is wanted, which would always fit.
            LayerKind::Partition if !fits(found.base_layers_size()) => false,
            // A request for just a pool's size must not make it the volume's own.
            _ => fits(base) && (fits(coverage.in_use) || !self.was_shared_at(base)),
        }
    }

    fn was_shared_at(&self, base: Bytes) -> bool {
        self.claim.report().is_ok_and(|stored| {
            stored.report.base == Some(base)
                && stored.notes().any(|it| it.is(Reason::SharedFilesystem))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::decide::fixtures::{blocked, csi_volume, measured, pending, spec};
    use crate::model::{Layer, Reason};

    #[test]
    fn a_device_fits_only_the_earlier_or_the_present_capacity() {
        let growing = spec(pending(100, 40), csi_volume(100));
        let fits = |base, earlier| growing.fits_device(&measured(1, base), Bytes::gib(earlier));
        assert!(fits(40, 0) && fits(100, 0) && fits(41, 41));
        assert!(!fits(39, 0) && !fits(50, 41) && !fits(101, 0));
    }

    #[test]
    fn a_partition_counts_with_the_size_that_it_has() {
        let mut found = blocked(Reason::DeviceTooSmall, LayerKind::Partition, 50, 100);
        found.layers = vec![Layer {
            base: true,
            ..Layer::new(LayerKind::Partition, "sda1", Some(Bytes::gib(50)))
        }];
        let growing = spec(pending(100, 40), csi_volume(100));
        assert!(!growing.fits_device(&found, Bytes::ZERO));
    }
}
