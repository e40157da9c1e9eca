//! A non-blocking byte stream: TCP or a Unix socket, plain at first and with TLS on request.

use std::fmt;
use std::io::{self, IoSlice, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;

use mio::event::{Event, Source};
use mio::net::{TcpStream, UnixStream};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, HandshakeKind};
use socket2::SockRef;

use crate::{Connected, send_queue};

/// A socket of an IO reactor. It remembers readiness, so that callers make no call in vain.
///
/// A TLS failure is an [`io::Error`] around a [`rustls::Error`].
#[derive(Debug)]
pub struct Transport {
    socket: Socket,
    tls: Option<Box<Tls>>,
}

#[derive(Debug)]
struct Tls {
    session: ClientConnection,
    has_answered_certificate_request: bool,
}

/// The result of a read.
#[derive(Debug)]
pub enum Input<'a> {
    /// What has come. It may be nothing: a TLS record need not hold data.
    Bytes(&'a [u8]),
    /// The peer has ended the stream cleanly. Under TLS, an end without `close_notify` is the error
    /// `UnexpectedEof` instead.
    End,
}

impl Transport {
    pub(crate) fn new(connected: Connected) -> Self {
        let stream = match connected.peer() {
            Some(_) => Stream::Tcp(TcpStream::from_std(connected.socket.into())),
            None => Stream::Unix(UnixStream::from_std(connected.socket.into())),
        };
        Self {
            socket: Socket { stream, readable: false, writable: true, ending: false, traffic: 0 },
            tls: None,
        }
    }

    /// Begins a TLS handshake. [`flush`](Self::flush) and [`read`](Self::read) carry it on.
    pub fn start_tls(
        &mut self,
        config: Arc<ClientConfig>,
        host: &str,
        alpn: Vec<Vec<u8>>,
    ) -> io::Result<()> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        let session = ClientConnection::new_with_alpn(config, name, alpn).map_err(tls_error)?;
        self.tls = Some(Box::new(Tls { session, has_answered_certificate_request: false }));
        Ok(())
    }

    /// Whether a TLS handshake has begun and not finished.
    pub fn is_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.session.is_handshaking())
    }

    /// Whether a TLS session was resumed.
    pub fn is_resumed(&self) -> bool {
        let kind = self.tls.as_ref().and_then(|tls| tls.session.handshake_kind());
        kind == Some(HandshakeKind::Resumed)
    }

    /// Whether a TLS 1.3 server has asked for our certificate, and shown no sign yet that it accepts
    /// the answer. A session ticket is such a sign.
    pub fn awaits_verdict(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| {
            tls.has_answered_certificate_request && tls.session.tls13_tickets_received() == 0
        })
    }

    /// Whether an alert has come in place of that verdict.
    pub fn is_refused(&mut self) -> bool {
        // rustls repeats its error when it is asked again.
        let error = |tls: &mut Box<Tls>| tls.session.process_new_packets().err();
        self.awaits_verdict()
            && matches!(self.tls.as_mut().and_then(error), Some(rustls::Error::AlertReceived(_)))
    }

    /// Whether a read may yield something. While it is true, no further event is certain to come.
    #[inline]
    pub fn is_readable(&self) -> bool {
        self.socket.readable
    }

    /// Whether the peer is known to have ended the stream, perhaps behind data that is still unread.
    #[inline]
    pub fn is_ending(&self) -> bool {
        self.socket.ending
    }

    /// Whether a write may take something.
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.socket.writable
    }

    /// A number that changes whenever bytes have crossed the socket, in either direction.
    #[inline]
    pub fn traffic(&self) -> u32 {
        self.socket.traffic
    }

    /// How much of what was written the peer has yet to take, in a unit that is only fit to be
    /// compared with itself and with zero. It is a system call, which only Linux answers.
    pub fn send_queue_length(&self) -> io::Result<usize> {
        send_queue::length(self.socket.borrow().as_fd())
    }

    /// Tells the peer that nothing more will be written. Under TLS there is no `close_notify`, which
    /// would vouch for what was sent. A failure shows on the next read.
    pub fn end_writing(&mut self) {
        _ = self.socket.borrow().shutdown(Shutdown::Write);
    }

    /// Reads the socket once, whatever [`is_readable`](Self::is_readable) says. TLS keeps no data
    /// back, so a caller that stops reading leaves everything in the kernel.
    #[inline]
    pub fn read<'a>(&mut self, buffer: &'a mut ReadBuffer) -> io::Result<Input<'a>> {
        let Some(tls) = &mut self.tls else {
            return Ok(match self.socket.receive(&mut buffer.wire)? {
                Some(0) => Input::End,
                length => Input::Bytes(&buffer.wire[..length.unwrap_or(0)]),
            });
        };
        read_tls(tls, &mut self.socket, buffer)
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
        self.tls.as_mut().map_or(Ok(true), |tls| flush_tls(&mut tls.session, &mut self.socket))
    }

    /// Tries once to send `close_notify`, without which a server may not resume the session.
    pub(crate) fn say_goodbye(&mut self) {
        if let Some(tls) = self.tls.as_mut().filter(|tls| !tls.session.is_handshaking()) {
            tls.session.send_close_notify();
            _ = flush_tls(&mut tls.session, &mut self.socket);
        }
    }

    pub(crate) fn source(&mut self) -> &mut dyn Source {
        match &mut self.socket.stream {
            Stream::Tcp(stream) => stream,
            Stream::Unix(stream) => stream,
        }
    }

    /// The close and error flags are hints. They lead to a call, whose result is what counts.
    #[inline]
    pub(crate) fn note(&mut self, event: &Event) {
        let socket = &mut self.socket;
        socket.ending |= event.is_read_closed() || event.is_error();
        socket.readable |= event.is_readable() || socket.ending;
        socket.writable |= event.is_writable() || event.is_write_closed() || event.is_error();
    }
}

/// The memory that reads go to. A reactor has one for all its sockets.
pub struct ReadBuffer {
    wire: Box<[u8]>,
    plaintext: Vec<u8>,
}

impl Default for ReadBuffer {
    fn default() -> Self {
        Self { wire: vec![0; READ_BYTES].into(), plaintext: Vec::new() }
    }
}

impl fmt::Debug for ReadBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadBuffer").finish_non_exhaustive()
    }
}

fn read_tls<'a>(
    tls: &mut Tls,
    socket: &mut Socket,
    buffer: &'a mut ReadBuffer,
) -> io::Result<Input<'a>> {
    let ReadBuffer { wire, plaintext } = buffer;
    plaintext.clear();
    // The end of a TLS stream can come behind data, and is then reported by the following call.
    if socket.ending && decrypt(&mut tls.session, &[], plaintext)? {
        return Ok(Input::End);
    }
    let received = match socket.receive(wire)? {
        Some(0) => {
            let message = "the peer closed the connection without ending TLS (no close_notify)";
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
        }
        length => &wire[..length.unwrap_or(0)],
    };
    let was_handshaking = tls.session.is_handshaking();
    let ended = decrypt(&mut tls.session, received, plaintext);
    if was_handshaking && !tls.session.is_handshaking() {
        tls.has_answered_certificate_request = last_flight_has_certificate(&mut tls.session);
    }
    // Handshake replies, key updates and alerts. A failure shows again on the next read or write.
    _ = flush_tls(&mut tls.session, socket);
    if !matches!(ended, Ok(false)) {
        (socket.ending, socket.readable) = (true, true);
        if plaintext.is_empty() {
            return ended.map(|_| Input::End);
        }
    }
    Ok(Input::Bytes(plaintext))
}

/// rustls does not tell whether the server asked for a certificate, but our unsent last flight of
/// TLS 1.3 does. Without the request it is a `Finished` and at most a `ChangeCipherSpec`, which is
/// shorter than even an empty `Certificate` (RFC 8446 4.4).
fn last_flight_has_certificate(session: &mut ClientConnection) -> bool {
    const CHANGE_CIPHER_SPEC: usize = 6;
    /// The record's header, the message's header, the content type and the tag.
    const AROUND_FINISHED: usize = 5 + 4 + 1 + 16;
    let Some(suite) = session.negotiated_cipher_suite().and_then(|suite| suite.tls13()) else {
        return false;
    };
    let finished = AROUND_FINISHED + suite.common.hash_provider.output_len();
    let unsent = session.process_new_packets().map_or(0, |state| state.tls_bytes_to_write());
    unsent > CHANGE_CIPHER_SPEC + finished
}

/// Returns whether the peer has sent `close_notify`. rustls repeats that, and any error, when it is
/// asked again.
fn decrypt(
    tls: &mut ClientConnection,
    mut received: &[u8],
    plaintext: &mut Vec<u8>,
) -> io::Result<bool> {
    loop {
        // To rustls an empty read is the end of the stream.
        if !received.is_empty() {
            tls.read_tls(&mut received)?;
        }
        let state = tls.process_new_packets();
        let mut reader = tls.reader();
        while let Ok(chunk @ [_, ..]) = io::BufRead::fill_buf(&mut reader) {
            plaintext.extend_from_slice(chunk);
            let length = chunk.len();
            io::BufRead::consume(&mut reader, length);
        }
        let closed = state.map_err(tls_error)?.peer_has_closed();
        if closed || received.is_empty() {
            return Ok(closed);
        }
    }
}

fn flush_tls(tls: &mut ClientConnection, socket: &mut Socket) -> io::Result<bool> {
    while tls.wants_write() {
        if !socket.writable || unless_blocked(tls.write_tls(socket))?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn tls_error(error: rustls::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

#[inline]
fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

#[derive(Debug)]
struct Socket {
    stream: Stream,
    readable: bool,
    writable: bool,
    /// The end of the stream is queued behind any data, and will raise no further event.
    ending: bool,
    traffic: u32,
}

#[derive(Debug)]
enum Stream {
    Tcp(TcpStream),
    Unix(UnixStream),
}

impl Socket {
    #[inline]
    fn borrow(&self) -> SockRef<'_> {
        match &self.stream {
            Stream::Tcp(stream) => stream.into(),
            Stream::Unix(stream) => stream.into(),
        }
    }

    #[inline]
    fn count(&mut self, has_moved_bytes: bool) {
        self.traffic = self.traffic.wrapping_add(has_moved_bytes.into());
    }

    /// Returns `None` if nothing has come. A socket that never blocks is never interrupted.
    #[inline]
    fn receive(&mut self, into: &mut [u8]) -> io::Result<Option<usize>> {
        let length = unless_blocked(match &mut self.stream {
            Stream::Tcp(stream) => stream.read(into),
            Stream::Unix(stream) => stream.read(into),
        })?;
        // A short read has emptied the socket, which saves the read that would say so.
        self.readable = length.is_some_and(|length| length == into.len() || self.ending);
        self.count(matches!(length, Some(1..)));
        Ok(length)
    }
}

/// std's vectored write can raise SIGPIPE, which kills a host that has not set it aside.
impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    #[inline]
    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let socket = self.borrow();
        let result = match parts {
            [only] => socket.send_with_flags(only, libc::MSG_NOSIGNAL),
            _ => socket.send_vectored_with_flags(parts, libc::MSG_NOSIGNAL),
        };
        self.writable = !matches!(&result, Err(error) if error.kind() == io::ErrorKind::WouldBlock);
        self.count(result.is_ok());
        result
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Large enough that a bulk transfer costs few calls, and small enough to stay in the L2 cache.
const READ_BYTES: usize = 256 * 1024;
