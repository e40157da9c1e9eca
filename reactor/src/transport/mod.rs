//! A non-blocking byte stream: TCP or a Unix socket, plain at first and with TLS on request.

mod buffer;
mod client_auth;
mod socket;
mod tls;

use std::io::{self, IoSlice, Write};
use std::sync::Arc;

use bytes::Bytes;
use mio::Registry;
use mio::event::Event;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, HandshakeKind};

pub use self::buffer::ReadBuffer;
use self::client_auth::ClientAuth;
use self::socket::{Socket, unless_blocked};
use self::tls::{Tls, tls_error};
use crate::Connected;

/// A socket of an IO reactor. It remembers readiness, so that callers make no call in vain.
///
/// It can hold two layers of TLS, one inside the other. Reads, writes and questions about TLS then
/// concern the inner one. A TLS failure is an [`io::Error`] around a [`rustls::Error`].
#[derive(Debug)]
pub struct Transport {
    socket: Socket,
    tls: Option<Box<Tls>>,
    /// Kept here and not in `Tls`, because here it fits into padding.
    client_auth: ClientAuth,
}

/// The result of a read.
#[derive(Debug)]
pub enum Input<'a> {
    /// What has come. It may be nothing: a TLS record need not hold data.
    Bytes(&'a [u8]),
    /// The peer has ended the stream cleanly. Under TLS, an end without `close_notify` is the error
    /// `UnexpectedEof` instead. Of two layers, only the inner one's `close_notify` counts.
    End,
}

impl Transport {
    pub(crate) fn new(connected: Connected) -> Self {
        let socket = Socket::new(connected.socket);
        Self { socket, tls: None, client_auth: ClientAuth::NoVerdictDue }
    }

    /// Begins a TLS handshake. [`flush`](Self::flush) and [`read`](Self::read) carry it on.
    ///
    /// After that handshake has ended, a second call begins another inside it. A call before then,
    /// or a third, fails with `InvalidInput` and changes nothing.
    pub fn start_tls(
        &mut self,
        config: Arc<ClientConfig>,
        host: &str,
        alpn: Vec<Vec<u8>>,
    ) -> io::Result<()> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        let session = ClientConnection::new_with_alpn(config, name, alpn).map_err(tls_error)?;
        match &mut self.tls {
            Some(tls) => tls.stack(session)?,
            None => self.tls = Some(Box::new(Tls::new(session))),
        }
        self.client_auth = ClientAuth::NoVerdictDue;
        Ok(())
    }

    /// Whether a TLS handshake has begun and not finished.
    pub fn is_handshaking(&self) -> bool {
        self.session().is_some_and(|session| session.is_handshaking())
    }

    /// Whether a TLS session was resumed.
    pub fn is_resumed(&self) -> bool {
        self.session().and_then(|session| session.handshake_kind()) == Some(HandshakeKind::Resumed)
    }

    /// The protocol that the server chose from those given to [`start_tls`](Self::start_tls), if it
    /// chose one. The answer is final once the handshake has ended.
    pub fn alpn_protocol(&self) -> Option<&[u8]> {
        self.session()?.alpn_protocol()
    }

    /// The certificates that the server has sent, its own first. A resumed session has those of the
    /// handshake that began it.
    pub fn server_certificates(&self) -> Option<&[CertificateDer<'static>]> {
        self.session()?.peer_certificates()
    }

    /// Whether a TLS 1.3 server has asked for our certificate, and shown no sign yet that it accepts
    /// the answer. A session ticket is such a sign.
    pub fn awaits_verdict(&self) -> bool {
        self.session().is_some_and(|session| self.client_auth.awaits_verdict(session))
    }

    /// Whether the server has answered our certificate with an alert.
    pub fn is_refused(&mut self) -> bool {
        self.tls.as_mut().is_some_and(|tls| self.client_auth.is_refused(&mut tls.session))
    }

    /// Whether a read may yield something. While it is true, no further event is certain to come.
    #[inline]
    pub fn is_readable(&self) -> bool {
        self.socket.is_readable()
    }

    /// Whether the peer is known to have ended the stream, perhaps behind data that is still unread.
    #[inline]
    pub fn is_ending(&self) -> bool {
        self.socket.is_ending()
    }

    /// Whether a write may take something.
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.socket.is_writable()
    }

    /// A number that changes whenever bytes have crossed the socket, in either direction.
    #[inline]
    pub fn traffic(&self) -> u32 {
        self.socket.traffic()
    }

    /// How much of what was written the peer has yet to take, in a unit that is only fit to be
    /// compared with itself and with zero. It is a system call, which only Linux answers.
    pub fn send_queue_length(&self) -> io::Result<usize> {
        self.socket.send_queue_length()
    }

    /// Has the close throw the send queue away, which the kernel would otherwise go on sending. The
    /// peer gets a reset.
    pub fn reset_on_close(&self) {
        if let Err(error) = self.socket.reset_on_close() {
            log::trace!("cannot set SO_LINGER: {error}");
        }
    }

    /// Has the kernel take no more writes while it holds about `bytes` that it has not sent. Only TCP
    /// on Linux has such a limit.
    pub fn limit_unsent(&self, bytes: u32) {
        self.socket.limit_unsent(bytes);
    }

    /// Tells the peer that nothing more will be written. Under TLS there is no `close_notify`, which
    /// would vouch for what was sent. A failure shows on the next read.
    pub fn end_writing(&mut self) {
        _ = self.socket.end_writing();
    }

    /// Tells the peer that what was written is all, and goes on reading. A second call adds nothing.
    ///
    /// Under TLS that is a `close_notify`, which leaves with the next [`flush`](Self::flush). There is
    /// no FIN then, since many proxies would take it for the end of both directions.
    pub fn half_close(&mut self) {
        match &mut self.tls {
            Some(tls) => tls.session.send_close_notify(),
            None => self.end_writing(),
        }
    }

    /// Reads the socket once, whatever [`is_readable`](Self::is_readable) says. TLS keeps no data
    /// back, so a caller that stops reading leaves everything in the kernel.
    #[inline]
    pub fn read<'a>(&mut self, buffer: &'a mut ReadBuffer) -> io::Result<Input<'a>> {
        match &mut self.tls {
            Some(tls) => tls.read(&mut self.socket, buffer, &mut self.client_auth),
            None => self.socket.receive(buffer.wire.buffer()),
        }
    }

    /// What the last [`read`](Self::read) gave, whose length that was, in a form that can be kept.
    pub fn lend_input(&self, buffer: &mut ReadBuffer, length: usize) -> Bytes {
        if self.tls.is_some() { buffer.plaintext.lend(length) } else { buffer.wire.lend(length) }
    }

    /// Takes as much of `parts` as fits without blocking, and returns how much that was. Under TLS
    /// the bytes leave with the next [`flush`](Self::flush), and count as written either way.
    #[inline]
    pub fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => tls.session.writer().write_vectored(parts),
            None => Ok(unless_blocked(self.socket.write_vectored(parts))?.unwrap_or(0)),
        }
    }

    /// Sends what TLS has buffered. Returns whether nothing is left.
    #[inline]
    pub fn flush(&mut self) -> io::Result<bool> {
        match &mut self.tls {
            Some(tls) => tls.flush(&mut self.socket),
            None => Ok(true),
        }
    }

    /// Registers the socket for both directions.
    pub(crate) fn register(&self, registry: &Registry, token: mio::Token) -> io::Result<()> {
        self.socket.register(registry, token)
    }

    pub(crate) fn handle_event(&mut self, event: &Event) {
        self.socket.handle_event(event);
    }

    pub(crate) fn close(mut self, registry: &Registry) {
        // Without `close_notify` a server may refuse to resume the session.
        if let Some(tls) = &mut self.tls {
            _ = tls.close(&mut self.socket);
        }
        // Closing alone leaves the socket registered while a forked child holds the descriptor.
        if let Err(error) = self.socket.deregister(registry) {
            log::warn!("cannot deregister a socket: {error}");
        }
    }

    fn session(&self) -> Option<&ClientConnection> {
        self.tls.as_ref().map(|tls| &tls.session)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every idle connection pays for these.
    #[test]
    fn a_second_layer_takes_no_room_until_it_is_used() {
        assert!(size_of::<Transport>() <= 24);
        assert!(size_of::<Tls>() <= size_of::<ClientConnection>() + 8);
    }
}
