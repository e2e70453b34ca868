//! Keeps the usage of each filesystem current between its reconciler's measurements.

use std::time::Duration;

use tokio::sync::watch::Sender;
use tokio_util::task::AbortOnDropHandle;

use super::volumes::Volumes;
use crate::agent::reconciler::VolumeStatus;
use crate::model::LayerKind;
use crate::stack;

/// For a volume that grows automatically.
const FAST_SAMPLING: Duration = Duration::from_secs(1);
/// For the others. Crossing 90% has to show within 30 s.
const SLOW_SAMPLING: Duration = Duration::from_secs(15);
/// Several times the longest that a node waits before it reconnects.
const ABOUT_TO_FILL: Duration = Duration::from_mins(10);

/// Samples the volumes in passes: a hop between threads costs more than a `statfs`. `is_urgent`
/// says whether one of them is about to fill.
pub(crate) fn start(
    volumes: &Volumes,
    auto_grow: bool,
    is_urgent: &Sender<bool>,
) -> Vec<AbortOnDropHandle<()>> {
    let passes = [(FAST_SAMPLING, true), (SLOW_SAMPLING, false)].into_iter();
    let start = |(pause, is_fast)| {
        let (volumes, is_urgent) = (volumes.clone(), is_urgent.clone());
        let pass = move || {
            is_urgent.send_replace(pass(&volumes, is_fast));
        };
        AbortOnDropHandle::new(tokio::spawn(repeat(pause, pass)))
    };
    passes
        .filter(|&(_, is_fast)| auto_grow || !is_fast)
        .map(start)
        .collect()
}

async fn repeat(pause: Duration, pass: impl Fn() + Clone + Send + 'static) {
    let mut next = tokio::time::sleep(pause);
    loop {
        next.await;
        next = tokio::time::sleep(pause);
        // A pass that hangs on one volume is left behind, and the next skips that volume.
        let running = tokio::task::spawn_blocking(pass.clone());
        if let Ok(Err(error)) = tokio::time::timeout(pause, running).await {
            tracing::error!(%error, "sampling stopped");
        }
    }
}

/// Returns whether a volume is about to fill.
fn pass(volumes: &Volumes, is_fast: bool) -> bool {
    let mut is_urgent = false;
    for volume in volumes.all() {
        volume.refresh(|status| status.wake_on.threshold.is_some() == is_fast);
        let Some(status) = volume.status() else {
            continue;
        };
        is_urgent |= is_about_to_fill(&status);
        // The kernel announces nothing when a disk goes offline, and `statfs` answers from memory.
        let mut disks =
            (status.findings.report.layers.iter()).filter(|it| it.kind == LayerKind::Scsi);
        if !is_fast && disks.any(|disk| stack::is_scsi_disk_offline(&disk.name)) {
            volume.wake.notify_one();
        }
    }
    is_urgent
}

/// One that stays full, with nothing to grow it, is not: every node may have such a volume.
fn is_about_to_fill(status: &VolumeStatus) -> bool {
    let (report, threshold) = (&status.findings.report, status.wake_on.threshold);
    let can_grow = (report.auto.as_ref()).is_some_and(|it| it.reach > Some(report.target));
    status.sample.as_ref().is_some_and(|&(_, sample)| {
        sample.rate.unwrap_or_default().over(ABOUT_TO_FILL) > sample.stats.available
            || (can_grow && threshold.is_some_and(|it| it.is_crossed(sample)))
    })
}
