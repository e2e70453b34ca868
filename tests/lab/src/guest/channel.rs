//! Concurrent requests to `lab-guest serve`, over one virtio serial port.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use crate::host::{Output, lock, next_number};
use crate::wire::{Action, Request, Response};

pub(super) struct Channel {
    socket: Mutex<UnixStream>,
    waiting: Arc<Mutex<HashMap<u64, mpsc::Sender<Output>>>>,
}

impl Channel {
    /// Waits for the guest's greeting: what is sent before it opens the port may be lost.
    pub(super) fn open(socket: UnixStream, limit: Duration) -> Option<Self> {
        let mut lines = BufReader::new(socket.try_clone().ok()?).lines();
        socket.set_read_timeout(Some(limit)).ok()?;
        lines.next()?.ok()?;
        socket.set_read_timeout(None).ok()?;

        let channel = Self {
            socket: Mutex::new(socket),
            waiting: Arc::default(),
        };
        let waiting = Arc::clone(&channel.waiting);
        std::thread::spawn(move || {
            let responses = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
            for Response { id, output } in responses {
                if let Some(caller) = lock(&waiting).remove(&id) {
                    let _ = caller.send(output);
                }
            }
            lock(&waiting).clear();
        });
        Some(channel)
    }

    /// `None` if the guest is gone or does not answer in time.
    pub(super) fn call(&self, action: Action, limit: Duration) -> Option<Output> {
        let id = next_number();
        let (sender, receiver) = mpsc::channel();
        lock(&self.waiting).insert(id, sender);
        let line = serde_json::to_string(&Request { id, action }).ok()? + "\n";
        lock(&self.socket).write_all(line.as_bytes()).ok()?;
        receiver.recv_timeout(limit).ok()
    }
}
