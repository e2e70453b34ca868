//! Has a short volume measured as soon as the kernel announces its disk's new size. An announcement
//! can be lost, and many disks make none, so the reconciler polls as well.

use std::io;
use std::sync::Arc;

use nix::libc::ENOBUFS;
use tokio::net::UnixDatagram;
use tokio_util::task::AbortOnDropHandle;

use super::metrics::Metrics;
use super::status::VolumeStatusCache;
use crate::claim::State;
use crate::stack::lvm_name;
use crate::sys::uevent;

pub(super) fn start(statuses: VolumeStatusCache, metrics: Arc<Metrics>) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        if let Err(error) = follow(&statuses, &metrics).await {
            tracing::warn!(%error, "cannot listen to the kernel; a late disk is found by polling alone");
        }
    }))
}

async fn follow(statuses: &VolumeStatusCache, metrics: &Metrics) -> io::Result<()> {
    let listener = UnixDatagram::from_std(uevent::listen()?)?;
    let mut message = Vec::with_capacity(uevent::LONGEST_MESSAGE);
    loop {
        message.clear();
        let resized = match listener.recv_buf(&mut message).await {
            // Some messages were lost.
            Err(error) if error.raw_os_error() == Some(ENOBUFS) => None,
            received => received.map(|_| uevent::resized(&message))?,
        };
        let Some(device) = resized else { continue };
        let names = [lvm_name(&device.name), device.name];
        for entry in statuses.live_entries() {
            let mut layers = entry.findings.report.layers.iter();
            if entry.findings.state != State::Ok && layers.any(|it| names.contains(&it.name)) {
                metrics.count_uevent();
                entry.sampler.wake.notify_one();
            }
        }
    }
}
