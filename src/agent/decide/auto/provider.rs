//! What cloud providers allow, from their own documentation of late 2026.

use std::time::Duration;

use crate::model::Bytes;

const HOUR: Duration = Duration::from_hours(1);

/// So many modifications of one disk in any period of this length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ration {
    pub count: u32,
    pub period: Duration,
    /// After each, the next is also refused for about this long for every TiB.
    pub settling: Duration,
}

impl Ration {
    pub(super) fn settling_of(self, size: Bytes) -> Duration {
        let gib = (size.0 >> 30).try_into().unwrap_or(u32::MAX);
        (self.settling.checked_div(1024).unwrap_or_default()).saturating_mul(gib)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Provider {
    pub name: &'static str,
    drivers: &'static [&'static str],
    /// As a class's parameters name them, in lower case. Empty for all of the driver's.
    disk_types: &'static [&'static str],
    pub ration: Option<Ration>,
    /// Whether a disk is billed as the next power of two, in GiB.
    pub has_tiers: bool,
    /// A disk passes this size only while it is detached.
    pub detach_above: Option<Bytes>,
}

const GCE: &[&str] = &["pd.csi.storage.gke.io"];

const fn rationed(
    name: &'static str,
    drivers: &'static [&'static str],
    disk_types: &'static [&'static str],
    (count, hours): (u32, u32),
    settling: Duration,
) -> Provider {
    let ration = Some(Ration {
        count,
        period: HOUR.saturating_mul(hours),
        settling,
    });
    Provider {
        name,
        drivers,
        disk_types,
        ration,
        has_tiers: false,
        detach_above: None,
    }
}

#[rustfmt::skip]
const PROVIDERS: &[Provider] = &[
    rationed("Amazon EBS", &["ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com"], &[], (4, 24), Duration::from_hours(6)),
    rationed("Hyperdisk", GCE, &["hyperdisk-balanced", "hyperdisk-balanced-high-availability"], (2, 4), Duration::ZERO),
    rationed("Hyperdisk", GCE, &["hyperdisk-extreme", "hyperdisk-ml"], (1, 4), Duration::ZERO),
    rationed("Compute Engine", GCE, &["hyperdisk-throughput", "pd-extreme"], (1, 6), Duration::ZERO),
    Provider {
        name: "Azure",
        drivers: &["disk.csi.azure.com"],
        // With no parameter, it is a Standard SSD.
        disk_types: &["", "standard_lrs", "standardssd_lrs", "standardssd_zrs", "premium_lrs", "premium_zrs"],
        ration: None,
        has_tiers: true,
        detach_above: Some(Bytes::gib(4096)),
    },
];

impl Provider {
    pub(crate) fn find(driver: &str, disk_type: &str) -> Option<&'static Self> {
        let has_type = |it: &Self| it.disk_types.is_empty() || it.disk_types.contains(&disk_type);
        (PROVIDERS.iter()).find(|it| it.drivers.contains(&driver) && has_type(it))
    }

    /// For the rule in a report.
    pub(crate) fn describe(&self) -> String {
        match self.ration {
            Some(Ration { count, period, .. }) => {
                format!(
                    "{} allows {count} in {}.",
                    self.name,
                    crate::model::setting::spelled(period)
                )
            }
            None => format!("Rounds up to the size that {} bills.", self.name),
        }
    }
}
