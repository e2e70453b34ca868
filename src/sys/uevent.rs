//! The kernel's announcements of a new size. Listening needs no privilege, and works in any network
//! namespace.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use nix::sys::socket::{
    AddressFamily, NetlinkAddr, SockFlag, SockProtocol, SockType, bind, socket,
};

use super::Device;

/// The kernel's own messages, as opposed to udev's.
const KERNEL_GROUP: u32 = 1;
pub(crate) const LONGEST_MESSAGE: usize = 4096;

/// A netlink socket that never blocks. It is read as any datagram socket is.
pub(crate) fn listen() -> io::Result<UnixDatagram> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let listener = socket(
        AddressFamily::Netlink,
        SockType::Datagram,
        flags,
        SockProtocol::NetlinkKObjectUEvent,
    )?;
    bind(listener.as_raw_fd(), &NetlinkAddr::new(0, KERNEL_GROUP))?;
    Ok(listener.into())
}

/// The device whose size a message says has changed.
pub(crate) fn resized(message: &[u8]) -> Option<Device> {
    let sysfs = |path: &str| Path::new("/sys").join(path.trim_start_matches('/'));
    match parse(&String::from_utf8_lossy(message))? {
        Resized::Block(path) => Device::at(Path::new("/"), &sysfs(path)).ok(),
        Resized::Scsi(path) => Device::all_in(&sysfs(path).join("block")).ok()?.pop(),
    }
}

/// A path under sysfs.
#[derive(Debug, PartialEq, Eq)]
enum Resized<'a> {
    Block(&'a str),
    /// The disk has said so, and the kernel keeps the old size until a rescan.
    Scsi(&'a str),
}

fn parse(message: &str) -> Option<Resized<'_>> {
    let mut fields = message.split('\0');
    let path = fields.next()?.strip_prefix("change@")?;
    fields.find_map(|field| match field {
        "RESIZE=1" => Some(Resized::Block(path)),
        "SDEV_UA=CAPACITY_DATA_HAS_CHANGED" => Some(Resized::Scsi(path)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_size_counts() {
        for (message, found) in [
            (
                "change@/d/vdb\0ACTION=change\0RESIZE=1\0",
                Some(Resized::Block("/d/vdb")),
            ),
            (
                "change@/d/0:0:1:0\0SDEV_UA=CAPACITY_DATA_HAS_CHANGED",
                Some(Resized::Scsi("/d/0:0:1:0")),
            ),
            ("change@/d/vdb\0ACTION=change\0SYNTH_UUID=0\0", None),
            ("add@/d/vdb\0RESIZE=1\0", None),
            ("", None),
        ] {
            assert_eq!(parse(message), found, "{message}");
        }
    }
}
