//! One or two layers of TLS over a socket.
//!
//! ```text
//! caller <-> session <-> socket               one layer
//! caller <-> session <-> outer <-> socket     two: to an origin, through an https:// proxy
//! ```

use std::io::{self, BufRead};
use std::mem;

use bytes::BytesMut;
use rustls::ClientConnection;

use super::client_auth::ClientAuth;
use super::socket::{Socket, unless_blocked};
use super::{Input, ReadBuffer};

#[derive(Debug)]
pub(super) struct Tls {
    /// The innermost layer, which carries the caller's bytes.
    pub(super) session: ClientConnection,
    /// The layer that carries the records of `session`, if the socket does not.
    outer: Option<Box<ClientConnection>>,
}

/// Whether a layer's peer has sent `close_notify`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Peer {
    Open,
    Closed,
}

impl Tls {
    pub(super) fn new(session: ClientConnection) -> Self {
        Self { session, outer: None }
    }

    /// Puts `session` inside the present layer.
    pub(super) fn stack(&mut self, session: ClientConnection) -> io::Result<()> {
        if self.outer.is_some() || self.session.is_handshaking() {
            let message = "TLS can be started only inside a single layer whose handshake has ended";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let mut outer = Box::new(mem::replace(&mut self.session, session));
        // The inner layer's limit bounds both, as `flush` hands records down only to an empty outer
        // layer. A second limit would cut a small write off the end of each batch.
        outer.set_buffer_limit(None);
        self.outer = Some(outer);
        Ok(())
    }

    /// Reads the socket once. If that ends a handshake, `client_auth` is set.
    pub(super) fn read<'a>(
        &mut self,
        socket: &mut Socket,
        buffer: &'a mut ReadBuffer,
        client_auth: &mut ClientAuth,
    ) -> io::Result<Input<'a>> {
        let ReadBuffer { wire, inner_records, plaintext } = buffer;
        let (wire, plaintext) = (wire.buffer(), plaintext.buffer());
        plaintext.clear();
        // An end or a failure that came behind data is reported by the following call.
        if socket.is_ending() && self.decrypt(&[], inner_records, plaintext)? == Peer::Closed {
            return Ok(Input::End);
        }
        let Input::Bytes(received) = socket.receive(wire)? else { return Err(truncated()) };

        let was_handshaking = self.session.is_handshaking();
        let peer = self.decrypt(received, inner_records, plaintext);
        if was_handshaking && !self.session.is_handshaking() {
            *client_auth = ClientAuth::from_last_flight(&mut self.session);
        }
        // This sends handshake replies, key updates and alerts. A failure to send them shows again
        // on the next read or write.
        _ = self.flush(socket);

        if !matches!(peer, Ok(Peer::Open)) {
            socket.handle_end_of_tls();
            if plaintext.is_empty() {
                return peer.map(|_| Input::End);
            }
        }
        Ok(Input::Bytes(plaintext))
    }

    /// Returns whether every layer has sent all that it had.
    pub(super) fn flush(&mut self, socket: &mut Socket) -> io::Result<bool> {
        let Some(outer) = &mut self.outer else { return send(&mut self.session, socket) };
        while send(outer, socket)? {
            if !self.session.wants_write() {
                return Ok(true);
            }
            hand_down(&mut self.session, outer)?;
        }
        Ok(false)
    }

    /// Tries once to send `close_notify` on each layer whose handshake has ended, the inner first.
    pub(super) fn close(&mut self, socket: &mut Socket) -> io::Result<()> {
        if !self.session.is_handshaking() {
            self.session.send_close_notify();
        } else if self.outer.is_none() {
            return Ok(());
        }
        if let Some(outer) = &mut self.outer {
            while self.session.wants_write() {
                hand_down(&mut self.session, outer)?;
            }
            outer.send_close_notify();
        }
        self.flush(socket).map(drop)
    }

    /// Passes `received` through every layer, and appends what comes out to `plaintext`. A later
    /// call repeats an end or an error, because rustls does.
    fn decrypt(
        &mut self,
        received: &[u8],
        inner_records: &mut BytesMut,
        plaintext: &mut BytesMut,
    ) -> io::Result<Peer> {
        let Some(outer) = &mut self.outer else {
            return decrypt_layer(&mut self.session, received, plaintext);
        };
        inner_records.clear();
        let outer_peer = decrypt_layer(outer, received, inner_records);
        // What the outer layer gave came before its own end or failure, and so is judged first.
        if decrypt_layer(&mut self.session, inner_records, plaintext)? == Peer::Closed {
            return Ok(Peer::Closed);
        }
        match outer_peer? {
            Peer::Open => Ok(Peer::Open),
            // A proxy cannot vouch that the origin had finished.
            Peer::Closed => Err(truncated()),
        }
    }
}

fn decrypt_layer(
    layer: &mut ClientConnection,
    mut records: &[u8],
    plaintext: &mut BytesMut,
) -> io::Result<Peer> {
    loop {
        // To rustls an empty read is the end of the stream.
        if !records.is_empty() {
            layer.read_tls(&mut records)?;
        }
        let state = layer.process_new_packets();
        let mut reader = layer.reader();
        while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
            plaintext.extend_from_slice(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
        if state.map_err(tls_error)?.peer_has_closed() {
            return Ok(Peer::Closed);
        }
        if records.is_empty() {
            return Ok(Peer::Open);
        }
    }
}

/// Writes the layer's records to the socket. Returns whether none is left.
fn send(layer: &mut ClientConnection, socket: &mut Socket) -> io::Result<bool> {
    while layer.wants_write() {
        if !socket.is_writable() || unless_blocked(layer.write_tls(socket))?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Has `outer` encrypt a batch of the records of `inner`.
fn hand_down(inner: &mut ClientConnection, outer: &mut ClientConnection) -> io::Result<()> {
    if inner.write_tls(&mut outer.writer())? == 0 {
        let message = "the outer layer of TLS takes no more data";
        return Err(io::Error::new(io::ErrorKind::WriteZero, message));
    }
    Ok(())
}

fn truncated() -> io::Error {
    let message = "the peer closed the connection without ending TLS (no close_notify)";
    io::Error::new(io::ErrorKind::UnexpectedEof, message)
}

pub(super) fn tls_error(error: rustls::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}
