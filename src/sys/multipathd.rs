//! multipathd's control socket.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;
use std::time::Duration;

use super::{fields, malformed};

const SOCKET_FILE: &str = "run/multipathd.socket";
/// All that multipathd offers before 0.12. Only the host's network namespace has it.
const ABSTRACT_SOCKET: &str = "/org/kernel/linux/storage/multipathd";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_LENGTH: usize = 4096;

pub(crate) fn connect(host_root: Option<&Path>) -> io::Result<UnixStream> {
    let mut roots = std::iter::once(Path::new("/")).chain(host_root);
    match roots.find_map(|root| UnixStream::connect(root.join(SOCKET_FILE)).ok()) {
        Some(socket) => Ok(socket),
        None => UnixStream::connect_addr(&SocketAddr::from_abstract_name(ABSTRACT_SOCKET)?),
    }
}

/// Sends one command and returns the reply. Each is a native length, then text ending in NUL.
pub(crate) fn request(mut socket: UnixStream, command: &str) -> io::Result<String> {
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    let text = format!("{command}\0");
    socket.write_all(&[&text.len().to_ne_bytes(), text.as_bytes()].concat())?;

    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    let mut reply = vec![0; usize::from_ne_bytes(length).min(MAX_REPLY_LENGTH)];
    socket.read_exact(&mut reply)?;
    let reply = fields::c_text(&reply).ok_or_else(|| malformed("reply from multipathd"))?;
    Ok(reply.trim().to_owned())
}
