//! The server's end of one connection.

mod http2;

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rustix::net::{RecvFlags, recv};
use rustls::{ServerConfig, ServerConnection};
use socket2::Socket;

use self::http2::Http2;
use super::Shared;
use super::message::{Request, Session};
use super::reply::{Answer, Reply, http1_chunk, http1_interim, http2_interim, ok, status_code};
use crate::{Gate, Protocol, ms};

/// The server's end of one connection. Reads and writes block, and go through TLS once it has
/// started.
///
/// Dropping it closes the socket, with no TLS `close_notify`. The kernel turns that into a reset if
/// bytes are unread in HTTP/1. Every wait ends with an error when the server is dropped.
///
/// In HTTP/2 it allows one stream, and [`Read`] yields the body of the latest request. When the
/// client resets that stream, the next read, send or wait fails. If the handler then returns, the
/// connection stays open, and the handler is called again for the next request.
#[derive(Debug)]
pub struct Peer {
    stream: BufReader<Stream>,
    from: Option<SocketAddr>,
    index: usize,
    served: usize,
    /// Where the latest request stands in the server's record.
    recorded_at: usize,
    /// Whether the latest [`Reply`] stated its length.
    has_length: bool,
    /// `None` until the preface has come.
    http2: Option<Http2>,
    server: Arc<Shared>,
    successors: mpsc::Sender<Self>,
}

impl Peer {
    pub(super) fn new(
        socket: Arc<Socket>,
        from: Option<SocketAddr>,
        index: usize,
        server: Arc<Shared>,
        successors: mpsc::Sender<Self>,
    ) -> Self {
        // A Unix socket has no such option.
        let _ = socket.set_tcp_nodelay(true);
        let stream = BufReader::with_capacity(64 << 10, Stream { socket, tls: None });
        Self {
            stream,
            from,
            index,
            served: 0,
            recorded_at: 0,
            has_length: true,
            http2: None,
            server,
            successors,
        }
    }

    /// Which of the server's connections this is, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Reads a whole request. Fails if the client closes instead.
    pub fn request(&mut self) -> io::Result<Request> {
        let mut request = self.head()?;
        self.read_body(&mut request)?;
        Ok(request)
    }

    /// Reads the head of a request, and leaves its body unread.
    pub fn head(&mut self) -> io::Result<Request> {
        let protocol = self.server.protocol;
        let head = match protocol {
            Protocol::Http1 => Request::read_head(&mut self.stream)?,
            Protocol::Http2 if self.begin_http2()? => self.http2_head()?,
            Protocol::Http2 => {
                let head = Request::read_head(&mut self.stream)?;
                assert_eq!(head.method, "CONNECT", "a request came in HTTP/1");
                head
            }
        };
        let tls = self.stream.get_ref().tls.as_ref().and_then(Session::of);
        let request =
            Request { connection: self.index, earlier: self.served, from: self.from, tls, ..head };
        self.served += 1;
        if let Some(requests) = &self.server.requests {
            let mut requests = requests.lock();
            self.recorded_at = requests.len();
            requests.push(request.clone());
        }
        Ok(request)
    }

    /// Reads the body that follows the latest [`head`](Self::head) into `request`, and into the
    /// server's record.
    pub fn read_body(&mut self, request: &mut Request) -> io::Result<()> {
        let mut body = Vec::new();
        self.copy_body(request, &mut body)?;
        request.body = body.into();
        if let Some(requests) = &self.server.requests {
            requests.lock()[self.recorded_at].body = request.body.clone();
        }
        Ok(())
    }

    /// Copies the body that follows the latest [`head`](Self::head) to `sink` as it arrives, and
    /// returns its length.
    pub fn copy_body(&mut self, request: &Request, sink: &mut impl Write) -> io::Result<u64> {
        match self.protocol() {
            Protocol::Http1 => request.copy_body(&mut self.stream, sink),
            Protocol::Http2 => io::copy(self, sink),
        }
    }

    /// Sends a [`Reply`], or raw bytes.
    pub fn send(&mut self, answer: impl Answer) -> io::Result<()> {
        answer.write_to(self)?;
        self.flush()
    }

    /// Sends more of the body of the latest [`Reply`].
    pub fn more(&mut self, data: impl AsRef<[u8]>) -> io::Result<()> {
        match self.protocol() {
            Protocol::Http2 => self.send_http2_data(data.as_ref()),
            Protocol::Http1 if self.has_length => self.send(data),
            Protocol::Http1 => self.send(http1_chunk(data.as_ref())),
        }
    }

    /// Sends an interim response.
    pub fn interim(&mut self, status: u16) -> io::Result<()> {
        match self.protocol() {
            Protocol::Http1 => self.send(http1_interim(status_code(status))),
            Protocol::Http2 => self.send_parts([http2_interim(status_code(status))]),
        }
    }

    pub(super) fn write_reply(&mut self, reply: &Reply) -> io::Result<()> {
        self.has_length = reply.length.is_some();
        match self.protocol() {
            Protocol::Http1 => self.write_all(&reply.http1()),
            Protocol::Http2 => self.send_http2_reply(reply),
        }
    }

    /// Sends raw bytes one at a time, with `gap` after each.
    pub fn drip(&mut self, bytes: impl AsRef<[u8]>, gap: Duration) -> io::Result<()> {
        bytes.as_ref().iter().try_for_each(|&byte| self.send([byte]).and_then(|()| self.delay(gap)))
    }

    /// Sends a `200 OK` that carries `body`.
    pub fn ok(&mut self, body: impl AsRef<[u8]>) -> io::Result<()> {
        self.send(ok(body))
    }

    /// Answers each further request with what `reply` returns, until the client closes.
    pub fn serve<R: Answer>(mut self, reply: impl Fn(&Request) -> R) -> io::Result<()> {
        loop {
            let request = self.request()?;
            self.send(reply(&request))?;
        }
    }

    /// Does the server's part of a TLS handshake.
    ///
    /// Its last flight, which in TLS 1.3 is the session tickets, goes out with the next read, write
    /// or flush.
    pub fn start_tls(&mut self, config: &Arc<ServerConfig>) -> io::Result<()> {
        if self.http2.is_some() {
            // An earlier call of the handler has done it.
            return Ok(());
        }
        let mut config = ServerConfig::clone(config);
        if self.server.protocol == Protocol::Http2 && config.alpn_protocols.is_empty() {
            config.alpn_protocols.push(b"h2".into());
        }
        assert!(self.stream.buffer().is_empty(), "the client sent bytes ahead of its turn");
        let Stream { socket, tls } = self.stream.get_mut();
        let tls = tls.insert(ServerConnection::new(config.into()).map_err(io::Error::other)?);
        while tls.is_handshaking() {
            while tls.wants_write() {
                tls.write_tls(&mut &**socket)?;
            }
            if tls.read_tls(&mut &**socket)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if let Err(error) = tls.process_new_packets() {
                // The alert tells the client why.
                tls.write_tls(&mut &**socket)?;
                return Err(io::Error::other(error));
            }
        }
        Ok(())
    }

    /// Waits for the client's next byte, and tells whether it begins a TLS handshake.
    pub(super) fn is_tls_next(&mut self) -> io::Result<bool> {
        let mut first = [0];
        recv(self.socket(), &mut first, RecvFlags::PEEK)?;
        Ok(first == [22])
    }

    /// The TLS state. Panics on a plain connection.
    pub fn tls(&mut self) -> &mut ServerConnection {
        self.stream.get_mut().tls.as_mut().expect("a TLS connection")
    }

    /// The socket itself, beneath TLS and the read buffer.
    pub fn socket(&self) -> &Socket {
        &self.stream.get_ref().socket
    }

    /// Closes in good order: with a `close_notify` if TLS has started.
    pub fn close(mut self) -> io::Result<()> {
        self.http2 = None;
        if let Some(tls) = &mut self.stream.get_mut().tls {
            tls.send_close_notify();
        }
        self.flush()
    }

    /// Closes with a FIN and no `close_notify`, as dropping does.
    pub fn cut(mut self) -> io::Result<()> {
        self.http2 = None;
        self.flush()
    }

    /// Closes with a reset.
    pub fn reset(mut self) -> io::Result<()> {
        self.http2 = None;
        self.socket().set_linger(Some(Duration::ZERO))
    }

    /// Sends a FIN, and can go on reading.
    pub fn half_close(&mut self) -> io::Result<()> {
        self.socket().shutdown(Shutdown::Write)
    }

    /// Discards whatever arrives until the client closes or resets. Fails if the server is dropped
    /// first.
    pub fn wait_for_close(&mut self) -> io::Result<()> {
        match self.protocol() {
            Protocol::Http1 => _ = io::copy(&mut self.stream, &mut io::sink()),
            Protocol::Http2 => self.discard_http2_input()?,
        }
        self.check_running()
    }

    /// Waits until `gate` is open.
    pub fn wait_for(&mut self, gate: &Gate) -> io::Result<()> {
        while !gate.opens_within(GLANCE) {
            self.check_running()?;
            self.attend()?;
        }
        Ok(())
    }

    /// Does nothing for `time`, as a server that is slow on purpose.
    pub fn delay(&mut self, time: Duration) -> io::Result<()> {
        let start = Instant::now();
        while let Some(left) = time.checked_sub(start.elapsed()) {
            self.attend()?;
            self.sleep(left.min(GLANCE))?;
        }
        Ok(())
    }

    /// Keeps the connection open, and neither reads nor writes, until the server is dropped.
    pub fn stall(self) -> io::Result<()> {
        self.sleep(Duration::MAX)
    }

    fn check_running(&self) -> io::Result<()> {
        self.sleep(Duration::ZERO)
    }

    fn sleep(&self, time: Duration) -> io::Result<()> {
        if self.server.stopped.opens_within(time) {
            Err(io::Error::other("the server has stopped"))
        } else {
            Ok(())
        }
    }

    /// What it speaks now. A tunnel is asked for in HTTP/1, whatever goes through it.
    fn protocol(&self) -> Protocol {
        if self.http2.is_some() { Protocol::Http2 } else { Protocol::Http1 }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Some(successor) = self.take_successor() {
            let _ = self.successors.send(successor);
        }
    }
}

impl Read for Peer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.protocol() {
            Protocol::Http1 => self.stream.read(buffer),
            Protocol::Http2 => self.read_http2_body(buffer),
        }
    }
}

impl Write for Peer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.get_mut().with(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.get_mut().with(|stream| stream.flush())
    }
}

#[derive(Debug)]
struct Stream {
    socket: Arc<Socket>,
    tls: Option<ServerConnection>,
}

impl Stream {
    /// Applies `operation` to the topmost layer.
    fn with<T>(&mut self, operation: impl FnOnce(&mut dyn Duplex) -> T) -> T {
        let mut socket = &*self.socket;
        match &mut self.tls {
            Some(tls) => operation(&mut rustls::Stream::new(tls, &mut socket)),
            None => operation(&mut socket),
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.with(|stream| stream.read(buffer))
    }
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

/// How often a waiting peer looks up.
const GLANCE: Duration = ms(10);
