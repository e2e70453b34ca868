//! The lab's program inside the guest and its pods.

mod serve;
mod write;

use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", port] => serve::serve(Path::new(port)),
        ["write", target, status_dir, pause_ms] => {
            let pause = Duration::from_millis(pause_ms.parse().map_err(io::Error::other)?);
            write::write(Path::new(target), Path::new(status_dir), pause)
        }
        ["verify", target, done] => {
            write::verify(Path::new(target), done.parse().map_err(io::Error::other)?)
        }
        ["await-free", device] => {
            let open = || rustix::fs::open(device, OFlags::EXCL, Mode::empty());
            volgrow_lab::eventually("the device to be free", open);
            Ok(())
        }
        _ => Err(io::Error::other(
            "usage: lab-guest serve PORT | write TARGET STATUS_DIR PAUSE_MS | verify DIRECTORY WRITES_DONE | await-free DEVICE",
        )),
    }
}
