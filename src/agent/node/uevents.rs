//! Has a short volume measured as soon as the kernel announces its disk's new size. An announcement
//! can be lost, and many disks make none, so the reconciler polls as well.

use std::io;

use nix::libc::ENOBUFS;
use prometheus_client::metrics::counter::Counter;
use tokio::net::UnixDatagram;
use tokio_util::task::AbortOnDropHandle;

use super::volumes::Volumes;
use crate::claim::State;
use crate::stack::lvm_name;
use crate::sys::uevent;

pub(crate) fn start(volumes: Volumes, count: Counter) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        if let Err(error) = follow(&volumes, &count).await {
            tracing::warn!(%error, "cannot listen to the kernel; a late disk is found by polling alone");
        }
    }))
}

async fn follow(volumes: &Volumes, count: &Counter) -> io::Result<()> {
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
        for volume in volumes.all() {
            let short = volume
                .status()
                .map(|it| it.findings)
                .filter(|it| it.state != State::Ok);
            if short.is_some_and(|it| it.report.layers.iter().any(|it| names.contains(&it.name))) {
                count.inc();
                volume.wake.notify_one();
            }
        }
    }
}
