//! Each volume's series, read from the cache at every scrape: what is unknown is absent, and a
//! departed volume leaves nothing behind.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use strum::IntoEnumIterator;

use crate::agent::decide::Sample;
use crate::agent::node::volumes::{Volumes, WatchedVolume};
use crate::agent::reconciler::VolumeStatus;
use crate::claim::State;
use crate::model::Bytes;

type Size = fn(&VolumeStatus) -> Option<Bytes>;
type Count = fn(Sample) -> Option<u64>;
/// A value, with the label that tells it from the volume's other values, if it has any.
type Value = (Option<(&'static str, String)>, u64);

const SIZES: [(&str, &str, Size); 10] = [
    (
        "volgrow_volume_auto_limit_bytes",
        "The size at which automatic growth stops.",
        |entry| Some(entry.findings.report.auto.as_ref()?.limit),
    ),
    (
        "volgrow_volume_declared_bytes",
        "The size that the volume should have.",
        |entry| Some(entry.findings.report.target),
    ),
    (
        "volgrow_volume_device_bytes",
        "The true size of its device.",
        |entry| entry.findings.report.base,
    ),
    (
        "volgrow_volume_measured_bytes",
        "The part of its device that the volume uses.",
        |entry| entry.findings.report.in_use,
    ),
    (
        "volgrow_volume_shortfall_bytes",
        "Declared less measured; zero within the tolerance.",
        |entry| {
            let report = &entry.findings.report;
            let missing = report.target.saturating_sub(report.in_use?);
            Some(if entry.findings.state == State::Ok {
                Bytes::ZERO
            } else {
                missing
            })
        },
    ),
    (
        "volgrow_volume_ceiling_bytes",
        "The largest size that it can reach online.",
        |entry| entry.findings.report.ceiling,
    ),
    (
        "volgrow_volume_pool_free_bytes",
        "What is free in its volume group or thin pool.",
        |entry| entry.findings.report.pool_free,
    ),
    (
        "volgrow_volume_free_bytes",
        "What can still be written to its filesystem.",
        |entry| Some(entry.sample.as_ref()?.1.stats.available),
    ),
    (
        "volgrow_volume_used_bytes",
        "What is in use in its filesystem.",
        |entry| Some(entry.sample.as_ref()?.1.stats.used),
    ),
    (
        "volgrow_volume_auto_room_bytes",
        "What automatic growth can be counted on to add before it is full.",
        |entry| entry.findings.report.auto.as_ref().map(|_| entry.auto_room),
    ),
];

const COUNTS: [(&str, &str, Count); 3] = [
    (
        "volgrow_volume_fill_rate_bytes_per_second",
        "How fast its filesystem is filling.",
        |sample| Some(sample.rate?.0),
    ),
    (
        "volgrow_volume_used_inodes",
        "The inodes in use in its filesystem.",
        |Sample { stats, .. }| (stats.inodes > 0).then_some(stats.used_inodes()),
    ),
    (
        "volgrow_volume_free_inodes",
        "The inodes left in its filesystem.",
        |Sample { stats, .. }| (stats.inodes > 0).then_some(stats.free_inodes),
    ),
];

#[derive(Debug)]
pub(super) struct Series(pub Volumes);

impl Collector for Series {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let current = |it: Arc<WatchedVolume>| {
            Some((it.claim.clone(), it.status().filter(|it| it.is_current)?))
        };
        let entries = Vec::from_iter(self.0.all().into_iter().filter_map(current));
        let mut gauge = |name, help, values: &dyn Fn(&VolumeStatus) -> Vec<Value>| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for ((namespace, claim), entry) in &entries {
                for (label, value) in values(entry) {
                    let mut labels = vec![
                        ("namespace", namespace.clone()),
                        ("persistentvolumeclaim", claim.clone()),
                    ];
                    labels.extend(label);
                    // Prometheus keeps floats, and the encoder refuses integers past 63 bits.
                    family
                        .encode_family(&labels)?
                        .encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX))?;
                }
            }
            Ok::<(), fmt::Error>(())
        };

        for (name, help, size) in SIZES {
            gauge(name, help, &|entry| {
                size(entry).map(|size| (None, size.0)).into_iter().collect()
            })?;
        }
        for (name, help, count) in COUNTS {
            gauge(name, help, &|entry| {
                let count = entry.sample.as_ref().and_then(|it| count(it.1));
                count.map(|count| (None, count)).into_iter().collect()
            })?;
        }
        gauge(
            "volgrow_volume_state",
            "1 for the state that the volume is in.",
            &|entry| {
                let series = |state: State| {
                    (
                        Some(("state", state.to_string())),
                        (state == entry.findings.state).into(),
                    )
                };
                State::iter().map(series).collect()
            },
        )?;
        gauge(
            "volgrow_volume_finding",
            "1 for each reason code in the volume's report.",
            &|entry| {
                let reasons = entry.findings.notes().map(|note| note.reason.to_string());
                let reasons: std::collections::BTreeSet<String> = reasons.collect();
                reasons
                    .into_iter()
                    .map(|reason| (Some(("reason", reason)), 1))
                    .collect()
            },
        )
    }
}
