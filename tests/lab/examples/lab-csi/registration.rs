//! Kubelet's plugin registration, in bare HTTP/2 frames.
//!
//! Kubelet gives this socket's path as the `:authority`, which the h2 crate refuses. The headers
//! are not needed: of the two calls, only GetInfo has an empty request.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use prost::Message;

use crate::grpc::{PREFIX, prefixed};
use crate::messages::PluginInfo;

const PREFACE: usize = 24;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;

const ACK: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

/// In HPACK: `:status: 200` from the static table, and literals with their lengths.
const RESPONSE: &[u8] = b"\x88\x00\x0ccontent-type\x10application/grpc";
const TRAILERS: &[u8] = b"\x00\x0bgrpc-status\x010";

pub fn serve(mut socket: &UnixStream, info: &PluginInfo) -> io::Result<()> {
    socket.read_exact(&mut [0; PREFACE])?;
    send(socket, SETTINGS, 0, [0; 4], &[])?;
    let mut request_length = 0;
    loop {
        let mut head = [0; 9];
        socket.read_exact(&mut head)?;
        let [high, middle, low, kind, flags, stream @ ..] = head;
        let mut payload = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
        socket.read_exact(&mut payload)?;
        match kind {
            SETTINGS if flags & ACK == 0 => send(socket, SETTINGS, ACK, stream, &[])?,
            PING if flags & ACK == 0 => send(socket, PING, ACK, stream, &payload)?,
            DATA => request_length += payload.len(),
            _ => {}
        }
        if kind == DATA && flags & END_STREAM != 0 {
            let asks_for_info = std::mem::take(&mut request_length) == PREFIX;
            let reply = if asks_for_info {
                info.encode_to_vec()
            } else {
                Vec::new()
            };
            send(socket, HEADERS, END_HEADERS, stream, RESPONSE)?;
            send(socket, DATA, 0, stream, &prefixed(&reply))?;
            send(socket, HEADERS, END_HEADERS | END_STREAM, stream, TRAILERS)?;
        }
    }
}

fn send(
    mut socket: &UnixStream,
    kind: u8,
    flags: u8,
    stream: [u8; 4],
    payload: &[u8],
) -> io::Result<()> {
    let length = (payload.len() as u32).to_be_bytes();
    socket.write_all(&[&length[1..], &[kind, flags], &stream, payload].concat())
}
