//! The standard `process_*` metrics.

use std::fmt;
use std::time::Duration;

use procfs::WithCurrentSystemInfo;
use procfs::process::LimitValue;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;

#[derive(Debug)]
pub(super) struct Process;

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let myself = procfs::process::Process::myself();
        let Ok((stat, process)) = myself.and_then(|process| Ok((process.stat()?, process))) else {
            return Ok(());
        };
        let cpu = duration(stat.utime.saturating_add(stat.stime));
        let help = "User and system CPU time.";
        let counter =
            encoder.encode_descriptor("process_cpu_seconds", help, None, MetricType::Counter)?;
        ConstCounter::new(cpu.as_secs_f64()).encode(counter)?;

        let started = procfs::boot_time_secs().ok();
        let started = started.and_then(|boot| boot.checked_add(duration(stat.starttime).as_secs()));
        let open_fds = process.fd_count().ok().and_then(|it| it.try_into().ok());
        let max_fds = match process.limits().map(|it| it.max_open_files.soft_limit) {
            Ok(LimitValue::Value(limit)) => Some(limit),
            Ok(LimitValue::Unlimited) | Err(_) => None,
        };
        for (name, help, value) in [
            (
                "process_resident_memory_bytes",
                "Resident memory.",
                Some(stat.rss_bytes().get()),
            ),
            (
                "process_virtual_memory_bytes",
                "Virtual memory.",
                Some(stat.vsize),
            ),
            ("process_open_fds", "Open descriptors.", open_fds),
            ("process_max_fds", "The limit on open descriptors.", max_fds),
            (
                "process_start_time_seconds",
                "When the process started, since the Unix epoch.",
                started,
            ),
        ] {
            if let Some(value) = value {
                encoder
                    .encode_descriptor(name, help, None, MetricType::Gauge)?
                    .encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}

fn duration(ticks: u64) -> Duration {
    let milliseconds = ticks
        .saturating_mul(1000)
        .checked_div(procfs::ticks_per_second());
    Duration::from_millis(milliseconds.unwrap_or_default())
}
