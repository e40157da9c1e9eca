//! An event-driven server of canned answers, over HTTP and HTTPS.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, net};

use anyhow::{Context, Result, bail};
use bytes::{Buf, Bytes};
use mio::event::Event;
use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection};
use slab::Slab;
use socket2::SockRef;

use super::capacity::Workers;
use super::{CERTIFICATE, Census, KEY, Replicas};
use crate::payload::Resource;
use crate::wire::Wire;

pub(super) struct Server {
    poll: Poll,
    listeners: Vec<(Port, TcpListener)>,
    tls: Arc<ServerConfig>,
    connections: Slab<Connection>,
    scratch: Vec<u8>,
    small: Bytes,
    large: Bytes,
    closing: Bytes,
    unavailable: Bytes,
    replicas: Replicas,
    /// Connections that are owed the small answer, and when.
    owed: BinaryHeap<Reverse<(Instant, Id)>>,
    gathered: Vec<Id>,
    workers: Workers<Id>,
    accepted: u64,
    censuses: u64,
    sometimes_late_requests: u64,
}

impl Server {
    pub(super) fn new(listeners: Vec<(Port, net::TcpListener)>, directory: &Path) -> Result<Self> {
        let poll = Poll::new()?;
        let watch = |(index, (port, listener)): (usize, (Port, net::TcpListener))| {
            listener.set_nonblocking(true)?;
            let (mut listener, token) =
                (TcpListener::from_std(listener), Token(FIRST_LISTENER + index));
            poll.registry().register(&mut listener, token, Interest::READABLE)?;
            Ok((port, listener))
        };
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_file(directory.join(CERTIFICATE))?],
                PrivateKeyDer::from_pem_file(directory.join(KEY))?,
            )?;
        Ok(Self {
            listeners: listeners.into_iter().enumerate().map(watch).collect::<Result<_>>()?,
            poll,
            tls: Arc::new(tls),
            connections: Slab::new(),
            scratch: vec![0; 16 * 1024],
            small: response(&Resource::Small.body(), "keep-alive"),
            large: response(&Resource::Large.body(), "keep-alive"),
            closing: response(&Resource::Closing.body(), "close"),
            unavailable: Bytes::from_static(UNAVAILABLE),
            replicas: Replicas::new(),
            owed: BinaryHeap::new(),
            gathered: Vec::new(),
            workers: Workers::new(),
            accepted: 0,
            censuses: 0,
            sometimes_late_requests: 0,
        })
    }

    pub(super) fn run(mut self) -> Result<()> {
        let mut events = Events::with_capacity(256);
        loop {
            let timeout = self.pay_debts();
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &events {
                match event.token() {
                    Token(key @ FIRST_LISTENER..) => self.accept(key - FIRST_LISTENER)?,
                    Token(key) if self.serve(key, event).is_err() => self.close(key),
                    Token(_) => {}
                }
            }
        }
    }

    fn accept(&mut self, index: usize) -> Result<()> {
        let (port, ref listener) = self.listeners[index];
        loop {
            let socket = match listener.accept() {
                Ok((socket, _)) => socket,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
                Err(error) => return Err(error.into()),
            };
            self.accepted += 1;
            let tls = (port == Port::Https).then(|| ServerConnection::new(self.tls.clone()));
            let slot = self.connections.vacant_entry();
            let (registry, token) = (self.poll.registry(), Token(slot.key()));
            let wire = Wire::new(socket, tls.transpose()?.map(Into::into), registry, token)?;
            let serial = self.accepted;
            slot.insert(Connection {
                wire,
                port,
                serial,
                request: Vec::new(),
                unsent: Bytes::new(),
            });
        }
    }

    fn serve(&mut self, key: usize, event: &Event) -> Result<()> {
        let connection = self.connections.get_mut(key).context("already closed")?;
        if event.is_read_closed() || event.is_error() {
            bail!("the client has left");
        }
        let mut request = mem::take(&mut connection.request);
        if event.is_readable() {
            connection.wire.receive(&mut self.scratch, |bytes| {
                request.extend_from_slice(bytes);
                Ok(())
            })?;
        }

        let id = Id { key, serial: connection.serial };
        let mut answer = None;
        if request.ends_with(b"\r\n\r\n") {
            let target = request.split(|&byte| byte == b' ').nth(1).context("no target")?;
            answer = self.route(id, str::from_utf8(target)?)?;
            request.clear();
        }
        let connection = &mut self.connections[key];
        connection.request = request;
        connection.send(answer)
    }

    /// Returns the answer, unless it is to be sent later.
    fn route(&mut self, id: Id, target: &str) -> Result<Option<Bytes>> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if path == Census::PATH {
            return self.census(query).map(Some);
        }
        if let Port::Replica(replica) = self.connections[id.key].port {
            let Some(time) = self.replicas.handle_request(replica) else {
                return Ok(Some(self.unavailable.clone()));
            };
            self.owed.push(Reverse((Instant::now() + time, id)));
            return Ok(None);
        }

        let resource = Resource::ALL.into_iter().find(|resource| resource.path() == path);
        match resource.context("unknown path")? {
            Resource::Small => return Ok(Some(self.small.clone())),
            Resource::Large => return Ok(Some(self.large.clone())),
            Resource::Closing => return Ok(Some(self.closing.clone())),
            Resource::Delayed => self.owed.push(Reverse((Instant::now() + DELAY, id))),
            Resource::SometimesLate => {
                self.sometimes_late_requests += 1;
                if !self.sometimes_late_requests.is_multiple_of(100) {
                    return Ok(Some(self.small.clone()));
                }
                self.owed.push(Reverse((Instant::now() + LATENESS, id)));
            }
            Resource::Limited => self.workers.enqueue(id, Instant::now()),
            Resource::Huge | Resource::Receipt => bail!("only nghttpd serves {path}"),
            Resource::Gathered => {
                self.gathered.push(id);
                if self.gathered.len() >= query.parse()? {
                    let now = Instant::now();
                    self.owed.extend(self.gathered.drain(..).map(|id| Reverse((now, id))));
                }
            }
        }
        Ok(None)
    }

    fn census(&mut self, query: &str) -> Result<Bytes> {
        self.censuses += 1;
        if !query.is_empty() {
            let (trouble, seed) = Census::parse_trouble(query)?;
            self.replicas.set_trouble(trouble, seed);
        }
        let accepted = self.accepted - self.censuses;
        let closed = accepted.saturating_sub(self.connections.len() as u64 - 1);
        let census = Census { accepted, closed, replica_requests: self.replicas.requests };
        Ok(response(&serde_json::to_vec(&census)?, "close"))
    }

    /// Sends the answers that are due, and returns the time until the next one.
    fn pay_debts(&mut self) -> Option<Duration> {
        let now = Instant::now();
        // A worker comes free when its answer is due, so the queue needs no timer of its own.
        let is_open = |id: &Id| self.connections.get(id.key).is_some_and(|c| c.serial == id.serial);
        while let Some(debt) = self.workers.start_next(now, is_open) {
            self.owed.push(Reverse(debt));
        }
        loop {
            let Reverse((due, id)) = *self.owed.peek()?;
            if due > now {
                return Some(due.saturating_duration_since(Instant::now()));
            }
            self.owed.pop();
            if let Some(connection) = self.connections.get_mut(id.key)
                && connection.serial == id.serial
                && connection.send(Some(self.small.clone())).is_err()
            {
                self.close(id.key);
            }
        }
    }

    /// Clients close first and get a reset in return. That leaves nothing in TIME_WAIT to slow
    /// down the next contestant's search for a free port.
    fn close(&mut self, key: usize) {
        if let Some(connection) = self.connections.try_remove(key) {
            let _ = SockRef::from(&connection.wire.socket).set_linger(Some(Duration::ZERO));
        }
    }
}

/// What a listener is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Port {
    Http,
    Https,
    /// One of the addresses of [`Replicas`], whatever the path.
    Replica(usize),
}

struct Connection {
    wire: Wire,
    port: Port,
    serial: u64,
    request: Vec<u8>,
    unsent: Bytes,
}

impl Connection {
    /// Starts on a new answer, or goes on with the last. No contestant pipelines.
    fn send(&mut self, answer: Option<Bytes>) -> Result<()> {
        if let Some(answer) = answer {
            self.unsent = answer;
        }
        let sent = self.wire.send(&self.unsent)?;
        self.unsent.advance(sent);
        Ok(())
    }
}

/// Slab keys are reused, so the serial number tells a connection from its successor.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Id {
    key: usize,
    serial: u64,
}

/// Has the five fields that nginx sends, so that clients have as much to parse.
fn response(body: &[u8], connection: &str) -> Bytes {
    let head = format!(
        "HTTP/1.1 200 OK\r\nServer: moorline-bench\r\nDate: Thu, 01 Jan 1970 00:00:00 GMT\r\n\
         Content-Type: text/plain\r\nContent-Length: {}\r\nConnection: {connection}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat().into()
}

/// Tokens below this are connections.
const FIRST_LISTENER: usize = usize::MAX / 2;
const UNAVAILABLE: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";
const DELAY: Duration = Duration::from_millis(20);
const LATENESS: Duration = Duration::from_millis(50);
