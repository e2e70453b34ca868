//! volgrow's rule, and models of two others from their published descriptions.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use volgrow_lab::GIB;

use super::disk::{Cloud, Disk};
use crate::agent::decide::RequestDecision;
use crate::agent::decide::auto::{AutoGrowth, Earlier, Provider, UNTIMED_EXPANSION};
use crate::agent::decide::fixtures::{claim, csi_volume, measured, spec};
use crate::agent::time::Time;
use crate::agent::usage_history::UsageHistory;
use crate::claim::{Annotations, Defaults, Settings};
use crate::model::{Bytes, DeviceNumber, FsStats};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Volgrow,
    Rds,
    Autoresizer,
}

pub trait Autoscaler {
    /// The size to ask for, if any.
    fn look(&mut self, now: u64, disk: &Disk, used: u64) -> Option<u64>;
}

impl Rule {
    pub fn start(self, cloud: Cloud) -> Box<dyn Autoscaler> {
        match self {
            Self::Volgrow => Box::new(Volgrow::new(cloud)),
            Self::Rds => Box::<Rds>::default(),
            Self::Autoresizer => Box::<Autoresizer>::default(),
        }
    }
}

/// With `auto-limit` alone.
struct Volgrow {
    settings: Settings,
    provider: Option<&'static Provider>,
    history: UsageHistory,
    record: Option<String>,
    asked_at: u64,
    is_waiting: bool,
    /// The disk always takes as long, so the first that met no refusal stands for the median.
    expansion: Option<Duration>,
}

impl Volgrow {
    fn new(cloud: Cloud) -> Self {
        let (class, none) = (
            [("volgrow.io/auto-limit".into(), "16Ti".into())].into(),
            Annotations::new(),
        );
        Self {
            settings: Settings::resolve(Defaults::WIDEST, &class, &none, &none),
            provider: match cloud {
                Cloud::Ebs => Provider::find("ebs.csi.aws.com", "gp3"),
                Cloud::HyperdiskBalanced => {
                    Provider::find("pd.csi.storage.gke.io", "hyperdisk-balanced")
                }
                Cloud::HyperdiskThroughput => {
                    Provider::find("pd.csi.storage.gke.io", "hyperdisk-throughput")
                }
                Cloud::Azure => Provider::find("disk.csi.azure.com", "premium_lrs"),
            },
            history: UsageHistory::default(),
            record: None,
            asked_at: 0,
            is_waiting: false,
            expansion: None,
        }
    }
}

impl Autoscaler for Volgrow {
    fn look(&mut self, now: u64, disk: &Disk, used: u64) -> Option<u64> {
        let (policy, time) = (self.settings.auto?, Duration::from_secs(now));
        let stats = FsStats {
            total: Bytes(disk.size),
            used: Bytes(used),
            available: Bytes(disk.size - used),
            ..FsStats::default()
        };
        let device = DeviceNumber { major: 8, minor: 0 };
        let sample = self
            .history
            .record(device, Some(policy.threshold), stats, Time(time));
        let known_for = Duration::from_secs(now - self.asked_at);
        if disk.request > disk.size {
            return None;
        } else if std::mem::take(&mut self.is_waiting) {
            self.expansion.get_or_insert(known_for);
        }
        // The rule asks for no volume that is half empty, and the rest takes time.
        if used < disk.size / 2 {
            return None;
        }
        let gib = u32::try_from(disk.size / GIB).unwrap();
        let mut spec = spec(claim(gib, gib), csi_volume(gib));
        (spec.settings, spec.provider) = (self.settings.clone(), self.provider);
        let growth = AutoGrowth {
            spec: &spec,
            found: &measured(gib, gib),
            sample: Some(sample),
            earlier: Earlier {
                record: self.record.as_deref(),
                known_for,
                ..Earlier::default()
            },
            expansion: self.expansion.unwrap_or(UNTIMED_EXPANSION),
            now: Timestamp::UNIX_EPOCH + time,
        };
        let RequestDecision::Ask(raise) = growth.decide() else {
            return None;
        };
        (self.record, self.asked_at, self.is_waiting) =
            (Some(raise.record()?.to_json()), now, true);
        Some(raise.to().0)
    }
}

/// After five minutes with 10% free or less, once the provider allows it: the largest of 10 GiB, 10%,
/// and seven hours of the last hour's growth.
#[derive(Default)]
struct Rds {
    last_hour: VecDeque<(u64, u64)>,
    short_since: Option<u64>,
}

impl Autoscaler for Rds {
    fn look(&mut self, now: u64, disk: &Disk, used: u64) -> Option<u64> {
        self.last_hour.push_back((now, used));
        while self.last_hour[0].0 + 3600 < now {
            self.last_hour.pop_front();
        }
        let is_short = disk.size - used <= disk.size / 10;
        self.short_since = self.short_since.or(Some(now)).filter(|_| is_short);
        let step = (used.saturating_sub(self.last_hour[0].1) * 7)
            .max(10 * GIB)
            .max(disk.size / 10);
        (self.short_since? + 300 <= now && disk.request <= disk.size && disk.accepts(now))
            .then(|| (disk.size + step).next_multiple_of(GIB).min(disk.most()))
    }
}

/// Each minute: with under 10% free, it adds 10%. Its figures are fresh here, and not kubelet's old ones.
#[derive(Default)]
struct Autoresizer {
    next_look: u64,
}

impl Autoscaler for Autoresizer {
    fn look(&mut self, now: u64, disk: &Disk, used: u64) -> Option<u64> {
        if now < self.next_look {
            return None;
        }
        self.next_look += 60;
        (disk.size - used < disk.size / 10 && disk.request <= disk.size).then(|| {
            (disk.size + disk.size / 10)
                .next_multiple_of(GIB)
                .min(disk.most())
        })
    }
}
