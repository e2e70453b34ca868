//! Keeps the usage of each filesystem current between its reconciler's measurements.

use std::time::Duration;

use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::volumes::{Pace, Volumes};
use crate::agent::reconciler::VolumeStatus;
use crate::model::LayerKind;
use crate::stack;

impl Pace {
    fn pause(self) -> Duration {
        match self {
            // Crossing 90% has to show within 30 s.
            Self::Slow => Duration::from_secs(15),
            Self::Fast => Duration::from_secs(1),
            // A rate takes three samples, and a fast writer leaves no three seconds.
            Self::Close => Duration::from_millis(100),
        }
    }
}

/// Several times the longest that a node waits before it reconnects.
const ABOUT_TO_FILL: Duration = Duration::from_mins(10);

/// Samples the volumes in passes: a hop between threads costs more than a `statfs`. `is_urgent`
/// says whether one of them is about to fill.
pub(crate) fn start(
    volumes: &Volumes,
    auto_grow: bool,
    is_urgent: &Sender<bool>,
) -> Vec<AbortOnDropHandle<()>> {
    let paces = [Some(Pace::Slow), auto_grow.then_some(Pace::Fast)];
    let start = |pace| tokio::spawn(repeat(pace, volumes.clone(), is_urgent.clone()));
    (paces
        .into_iter()
        .flatten()
        .map(start)
        .map(AbortOnDropHandle::new))
    .collect()
}

async fn repeat(pace: Pace, volumes: Volumes, is_urgent: Sender<bool>) {
    let run = async |of: Pace| {
        let (volumes, is_urgent) = (volumes.clone(), is_urgent.clone());
        let running = tokio::task::spawn_blocking(move || pass(&volumes, of, &is_urgent));
        // A pass that hangs on one volume is left behind, and the next skips that volume.
        let ended = tokio::time::timeout(pace.pause(), running).await.ok()?;
        ended
            .inspect_err(|error| tracing::error!(%error, "sampling stopped"))
            .ok()
    };
    sleep(pace.pause()).await;
    loop {
        let now = Instant::now();
        let next = now.checked_add(pace.pause()).unwrap_or(now);
        let mut is_alarmed = run(pace).await;
        while is_alarmed == Some(true) && next.duration_since(Instant::now()) > Pace::Close.pause()
        {
            sleep(Pace::Close.pause()).await;
            is_alarmed = run(Pace::Close).await;
        }
        sleep_until(next).await;
    }
}

/// Returns whether a volume is to be sampled closely.
fn pass(volumes: &Volumes, pace: Pace, is_urgent: &Sender<bool>) -> bool {
    let (mut is_alarmed, mut is_filling) = (false, false);
    for volume in volumes.all() {
        is_alarmed |= volume.refresh(pace) == Some(true);
        let Some(status) = volume.status() else {
            continue;
        };
        is_filling |= is_about_to_fill(&status);
        // The kernel announces nothing when a disk goes offline, and `statfs` answers from memory.
        let mut disks =
            (status.findings.report.layers.iter()).filter(|it| it.kind == LayerKind::Scsi);
        if pace == Pace::Slow && disks.any(|disk| stack::is_scsi_disk_offline(&disk.name)) {
            volume.wake.notify_one();
        }
    }
    is_urgent.send_replace(is_filling);
    is_alarmed
}

/// One that stays full, with nothing to grow it, is not: every node may have such a volume.
fn is_about_to_fill(status: &VolumeStatus) -> bool {
    let (report, rule) = (&status.findings.report, status.wake_on.rule);
    let can_grow = (report.auto.as_ref()).is_some_and(|it| it.reach > Some(report.target));
    status.sample.as_ref().is_some_and(|&(_, sample)| {
        sample.rate.unwrap_or_default().over(ABOUT_TO_FILL) > sample.stats.available
            || (can_grow && rule.is_some_and(|it| it.is_short(sample)))
    })
}
