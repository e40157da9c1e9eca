//! A mock server: one thread and one call of a closure for each connection.

use std::net::{Shutdown, SocketAddr};
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::{io, iter, panic};

use parking_lot::Mutex;
use rustls::ServerConfig;
use socket2::{Domain, SockAddr, Socket, Type};

use self::message::Request;
use self::peer::Peer;
use crate::address::{bind, loopback};
use crate::{Answer, Gate, MIB, Protocol, eventually, ms};

pub(crate) mod backend;
pub(crate) mod http2;
pub(crate) mod message;
pub(crate) mod peer;
pub(crate) mod reply;
pub(crate) mod stock;

/// A running mock server.
///
/// Dropping it ends every connection and joins every thread. If a handler panicked, the drop
/// panics, so handlers may assert. An error that a handler returns only ends its connection:
/// clients are free to go away.
#[derive(Debug)]
pub struct Server {
    address: SockAddr,
    scheme: &'static str,
    listener: Weak<Socket>,
    acceptor: Option<JoinHandle<Vec<Connection>>>,
    shared: Arc<Shared>,
}

impl Server {
    /// Plain TCP on a free port of 127.0.0.1; see [`ServerBuilder::start`].
    pub fn start(handler: impl Fn(Peer) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self::builder().start(handler)
    }

    /// Plain TCP on a free port of 127.0.0.1; see [`ServerBuilder::replying`].
    pub fn replying<R: Answer>(reply: impl Fn(&Request) -> R + Send + Sync + 'static) -> Self {
        Self::builder().replying(reply)
    }

    /// A server with other settings. It speaks the [`Protocol`] under test.
    pub fn builder() -> ServerBuilder {
        Protocol::under_test().server()
    }

    /// Where it listens. Panics for a Unix socket.
    pub fn address(&self) -> SocketAddr {
        self.address.as_socket().expect("a TCP server")
    }

    /// The port of its [`address`](Self::address).
    pub fn port(&self) -> u16 {
        self.address().port()
    }

    /// The URL of `path`, with the server's IP address as the host.
    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address())
    }

    /// The URL of `path`, with `host` in place of the IP address.
    pub fn url_at(&self, host: &str, path: &str) -> String {
        format!("{}://{host}:{}{path}", self.scheme, self.port())
    }

    /// How many connections it has accepted.
    pub fn accepts(&self) -> usize {
        self.shared.accepts.load(SeqCst)
    }

    /// How many connections have a handler that is still running.
    pub fn open(&self) -> usize {
        self.shared.open.load(SeqCst)
    }

    /// How many HTTP/2 streams it has seen the client reset.
    pub fn resets(&self) -> usize {
        self.shared.resets.load(SeqCst)
    }

    /// Waits until the client has broken off its one request: in HTTP/1 by a close, and in HTTP/2
    /// by a reset that keeps the connection.
    #[track_caller]
    pub fn wait_for_break(&self) {
        match self.shared.protocol {
            Protocol::Http1 => eventually(|| self.open() == 0),
            Protocol::Http2 => eventually(|| (self.resets(), self.open()) == (1, 1)),
        }
    }

    /// Every request whose head has been read, in that order.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.as_ref().expect("a server that records").lock().clone()
    }

    /// The targets of the [`requests`](Self::requests).
    pub fn targets(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.target).collect()
    }

    /// Refuses new connections from now on, and goes on serving the open ones.
    pub fn stop_listening(&self) {
        self.shared.deaf.open();
        shut_down(&self.listener);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop_listening();
        let Some(Ok(connections)) = self.acceptor.take().map(JoinHandle::join) else { return };
        self.shared.stopped.open();
        connections.iter().for_each(|connection| shut_down(&connection.socket));
        connections.into_iter().for_each(|connection| connection.join(&self.shared));
        if let Some(payload) = self.shared.panic.lock().take().filter(|_| !thread::panicking()) {
            panic::resume_unwind(payload);
        }
    }
}

/// The settings of a [`Server`].
#[derive(Debug)]
#[must_use]
pub struct ServerBuilder {
    protocol: Protocol,
    address: SockAddr,
    tls: Option<Arc<ServerConfig>>,
    receive_buffer: Option<usize>,
    recording: bool,
}

impl ServerBuilder {
    pub(crate) fn new(protocol: Protocol) -> Self {
        let address = loopback(1, 0).into();
        Self { protocol, address, tls: None, receive_buffer: None, recording: true }
    }

    /// Listens at a loopback address, such as one from [`loopback`].
    pub fn at(self, address: SocketAddr) -> Self {
        Self { address: address.into(), ..self }
    }

    /// Listens on a new Unix socket at `path`.
    pub fn unix(self, path: impl AsRef<Path>) -> Self {
        Self { address: SockAddr::unix(path).expect("a short path"), ..self }
    }

    /// Completes a TLS handshake before each call of the handler. A connection whose handshake
    /// fails is only counted.
    pub fn tls(self, config: Arc<ServerConfig>) -> Self {
        Self { tls: Some(config), ..self }
    }

    /// Fixes the size of the receive buffer, so that the kernel cannot absorb an upload that the
    /// handler leaves unread. In HTTP/2 it is the size of a stream's window too.
    pub fn receive_buffer(self, bytes: usize) -> Self {
        Self { receive_buffer: Some(bytes), ..self }
    }

    /// Keeps no record of requests, for a test that sends very many.
    pub fn unrecorded(self) -> Self {
        Self { recording: false, ..self }
    }

    /// Starts a keep-alive server that answers each request with what `reply` returns.
    pub fn replying<R: Answer>(
        self,
        reply: impl Fn(&Request) -> R + Send + Sync + 'static,
    ) -> Server {
        self.start(move |peer| peer.serve(&reply))
    }

    /// Starts a server that calls `handler` for each connection, on a thread of its own.
    pub fn start(self, handler: impl Fn(Peer) -> io::Result<()> + Send + Sync + 'static) -> Server {
        let listener = Arc::new(self.listen().expect("a listening socket"));
        let shared = Arc::new(Shared {
            protocol: self.protocol,
            upload_window: self.receive_buffer.unwrap_or(MIB) as u32,
            requests: self.recording.then(Mutex::default),
            ..Shared::default()
        });
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let handler = Arc::new(move |mut peer: Peer| {
            if let Some(config) = &self.tls {
                peer.start_tls(config)?;
                io::Write::flush(&mut peer)?;
            }
            handler(peer)
        });
        Server {
            address: listener.local_addr().expect("a bound socket"),
            scheme,
            listener: Arc::downgrade(&listener),
            shared: shared.clone(),
            acceptor: Some(spawn("mock-accept", move || accept(&listener, &shared, handler))),
        }
    }

    fn listen(&self) -> io::Result<Socket> {
        let socket = match self.address.as_socket() {
            Some(address) => bind(address),
            None => {
                let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
                socket.bind(&self.address)?;
                socket
            }
        };
        if let Some(bytes) = self.receive_buffer {
            socket.set_recv_buffer_size(bytes)?;
        }
        socket.listen(1024)?;
        Ok(socket)
    }
}

/// What a server and its peers both see.
#[derive(Debug, Default)]
struct Shared {
    protocol: Protocol,
    upload_window: u32,
    accepts: AtomicUsize,
    resets: AtomicUsize,
    open: AtomicUsize,
    requests: Option<Mutex<Vec<Request>>>,
    /// What a handler panicked with.
    panic: Mutex<Option<Box<dyn std::any::Any + Send>>>,
    /// Opens when the server stops listening.
    deaf: Gate,
    /// Opens when the server is dropped.
    stopped: Gate,
}

#[derive(Debug)]
struct Connection {
    /// Weak, so that the socket closes when its peer is dropped.
    socket: Weak<Socket>,
    thread: JoinHandle<()>,
}

impl Connection {
    fn join(self, shared: &Shared) {
        if let Err(payload) = self.thread.join() {
            shared.panic.lock().get_or_insert(payload);
        }
    }
}

type Handler = Arc<dyn Fn(Peer) -> io::Result<()> + Send + Sync>;

/// Accepts until the server stops listening, and returns the connections that may still be open.
fn accept(listener: &Socket, shared: &Arc<Shared>, handler: Handler) -> Vec<Connection> {
    let mut connections: Vec<Connection> = Vec::new();
    loop {
        let (socket, from) = match listener.accept() {
            Ok((socket, from)) => (Arc::new(socket), from.as_socket()),
            Err(_) if shared.deaf.opens_within(ms(1)) => return connections,
            Err(_) => continue,
        };
        connections
            .extract_if(.., |connection| connection.thread.is_finished())
            .for_each(|done| done.join(shared));

        shared.open.fetch_add(1, SeqCst);
        let weak = Arc::downgrade(&socket);
        let kept = (shared.protocol == Protocol::Http2).then(|| socket.clone());
        let (index, (sender, successors)) = (shared.accepts.fetch_add(1, SeqCst), mpsc::channel());
        let peer = Peer::new(socket, from, index, shared.clone(), sender);
        let (handler, shared) = (handler.clone(), shared.clone());
        let thread = spawn("mock-peer", move || {
            for peer in iter::once(peer).chain(successors.try_iter()) {
                let _ = handler(peer);
            }
            let lingering = kept.filter(|socket| begin_lingering(socket));
            shared.open.fetch_sub(1, SeqCst);
            if let Some(socket) = lingering {
                let _ = io::copy(&mut &*socket, &mut io::sink());
            }
        });
        connections.push(Connection { socket: weak, thread });
    }
}

/// Sends a FIN, unless the handler has asked for a reset.
///
/// An HTTP/2 client writes while it reads. On a closed socket that would bring a reset, and what the
/// kernel had not sent would be lost. So, like a real server, this one reads on until the client closes.
fn begin_lingering(socket: &Socket) -> bool {
    matches!(socket.linger(), Ok(None)) && socket.shutdown(Shutdown::Write).is_ok()
}

/// Wakes the thread that is blocked on `socket`, if it is still open.
fn shut_down(socket: &Weak<Socket>) {
    if let Some(socket) = socket.upgrade() {
        let _ = socket.shutdown(Shutdown::Both);
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    thread::Builder::new().name(name.to_owned()).spawn(work).expect("a thread")
}
