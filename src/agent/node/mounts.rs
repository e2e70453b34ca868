//! Follows the mount table. The kernel says when it changes, so nothing polls.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::sync::watch::Sender;

use crate::agent::decide::location::KubeletMounts;
use crate::agent::settings::Args;
use crate::stack::MountTable;

/// A starting pod makes a burst of mounts; one reading serves them all.
const BETWEEN_READINGS: Duration = Duration::from_millis(200);

/// Runs until the table can no longer be read.
pub(crate) async fn follow(args: &Args, sender: Sender<Option<KubeletMounts>>) -> io::Result<()> {
    let (root, host_root) = (args.kubelet_root.clone(), args.host_root.clone());
    tokio::task::spawn_blocking(move || publish_changes(&root, host_root.as_deref(), &sender))
        .await?
}

fn publish_changes(
    root: &Path,
    host_root: Option<&Path>,
    sender: &Sender<Option<KubeletMounts>>,
) -> io::Result<()> {
    let changes = File::open("/proc/self/mountinfo")?;
    while !sender.is_closed() {
        let mounts = Some(KubeletMounts::new(
            &MountTable::read().map_err(io::Error::other)?,
            root,
            host_root,
        ));
        if *sender.borrow() != mounts {
            sender.send_replace(mounts);
        }
        std::thread::sleep(BETWEEN_READINGS);
        match poll(
            &mut [PollFd::new(changes.as_fd(), PollFlags::POLLPRI)],
            PollTimeout::NONE,
        ) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
