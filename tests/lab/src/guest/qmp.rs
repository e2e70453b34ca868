//! QEMU's control socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::host::lock;
use crate::wait::TIMEOUT;

pub(crate) struct Qmp(Mutex<BufReader<UnixStream>>);

impl Qmp {
    pub(super) fn new(socket: UnixStream) -> Self {
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        let qmp = Self(Mutex::new(BufReader::new(socket)));
        qmp.call("qmp_capabilities", json!({}));
        qmp
    }

    #[track_caller]
    pub(crate) fn call(&self, command: &str, arguments: Value) -> Value {
        self.try_call(command, &arguments)
            .unwrap_or_else(|error| panic!("QEMU refused {command} {arguments}: {error}"))
    }

    pub(crate) fn try_call(&self, command: &str, arguments: &Value) -> Result<Value, String> {
        let mut socket = lock(&self.0);
        let request = json!({"execute": command, "arguments": arguments}).to_string();
        socket
            .get_mut()
            .write_all(request.as_bytes())
            .map_err(|error| error.to_string())?;
        for line in socket.by_ref().lines() {
            let line = line.map_err(|error| error.to_string())?;
            let reply: Value = serde_json::from_str(&line).map_err(|error| error.to_string())?;
            if let Some(value) = reply.get("return") {
                return Ok(value.clone());
            }
            if let Some(error) = reply.get("error") {
                return Err(error["desc"].to_string());
            }
        }
        Err("QEMU has exited".into())
    }
}
