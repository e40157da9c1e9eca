//! An HTTP/2 server that a test drives frame by frame.
//!
//! By itself it acknowledges SETTINGS and PING, gives uploads their window back, and answers each
//! path that starts with `/auto`. The test does the rest, through a [`Stream`] or a [`Link`].

pub(crate) mod frame;
mod handles;
mod session;
mod sockets;

use std::collections::HashSet;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use moorline_tests::{AUTHORITY, PATIENCE, loopback};
use parking_lot::{Condvar, Mutex};
use rustls::ServerConfig;
use socket2::{SockAddr, Socket, Type};

pub(crate) use self::handles::{Link, Stream};
pub(crate) use self::session::{Fields, Record, Session};

/// How the server behaves. Each connection has a copy, which the test may change.
#[derive(Clone)]
pub(crate) struct Script {
    /// The first SETTINGS.
    pub(crate) settings: Vec<(u16, u32)>,
    pub(crate) refills_streams: bool,
    pub(crate) refills_connection: bool,
    /// The first connection writes nothing until it is told to.
    pub(crate) starts_mute: bool,
    pub(crate) writes_single_bytes: bool,
    /// It reads 8 KiB after each such pause, through a small receive buffer.
    pub(crate) read_pause: Option<Duration>,
    /// Runs when a request's head has come.
    pub(crate) on_request: OnRequest,
    /// A client that chooses `http/1.1` by ALPN gets its own bodies back in that version.
    pub(crate) tls: Option<Arc<ServerConfig>>,
    /// The first SETTINGS leave with the last flight of the handshake.
    pub(crate) speaks_early: bool,
}

pub(crate) type OnRequest = fn(&mut Session, u32);

impl Default for Script {
    fn default() -> Self {
        Self {
            settings: vec![(frame::MAX_STREAMS, 100)],
            refills_streams: true,
            refills_connection: true,
            starts_mute: false,
            writes_single_bytes: false,
            read_pause: None,
            on_request: |_, _| {},
            tls: None,
            speaks_early: false,
        }
    }
}

impl Script {
    pub(crate) fn with_setting(setting: u16, value: u32) -> Self {
        Self { settings: vec![(setting, value)], ..Self::default() }
    }

    pub(crate) fn on_request(on_request: OnRequest) -> Self {
        Self { on_request, ..Self::default() }
    }

    /// Under TLS, with both versions on offer.
    pub(crate) fn secure() -> Self {
        Self::offering(&["h2", "http/1.1"], AUTHORITY.server().tls())
    }

    pub(crate) fn offering(names: &[&str], tls: Arc<ServerConfig>) -> Self {
        let mut tls = Arc::unwrap_or_clone(tls);
        tls.alpn_protocols = names.iter().map(|name| name.as_bytes().to_vec()).collect();
        tls.send_half_rtt_data = true;
        Self { tls: Some(Arc::new(tls)), ..Self::default() }
    }
}

/// A running server. Its drop fails the test if the client broke a rule, or repeated a POST that
/// may have run.
pub(crate) struct Origin {
    shared: Arc<Shared>,
    listener: Arc<Socket>,
    scheme: &'static str,
    thread: Option<JoinHandle<()>>,
}

impl Origin {
    pub(crate) fn start(script: Script) -> Self {
        Self::at(&loopback(1, 0).into(), script)
    }

    /// On the same port of another loopback address.
    pub(crate) fn beside(&self, script: Script) -> Self {
        Self::at(&loopback(2, self.address().port()).into(), script)
    }

    pub(crate) fn unix(path: &Path, script: Script) -> Self {
        Self::at(&SockAddr::unix(path).unwrap(), script)
    }

    fn at(address: &SockAddr, script: Script) -> Self {
        let listener = Arc::new(Socket::new(address.domain(), Type::STREAM, None).unwrap());
        // Fixed, so that the kernel cannot absorb a flood.
        listener
            .set_recv_buffer_size(if script.read_pause.is_some() { 1 << 14 } else { 1 << 18 })
            .unwrap();
        listener.set_send_buffer_size(1 << 18).unwrap();
        listener.bind(address).unwrap();
        listener.listen(1024).unwrap();
        let scheme = if script.tls.is_some() { "https" } else { "http" };
        let shared = Arc::new(Shared::default());
        let (own_listener, own_shared) = (listener.clone(), shared.clone());
        let thread = thread::spawn(move || sockets::accept(&own_listener, &own_shared, &script));
        Self { shared, listener, scheme, thread: Some(thread) }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.listener.local_addr().unwrap().as_socket().expect("a TCP server")
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address())
    }

    /// How many connections it has accepted.
    pub(crate) fn accepts(&self) -> usize {
        self.shared.sessions.lock().len()
    }

    /// Waits for the connection with this index.
    #[track_caller]
    pub(crate) fn link(&self, index: usize) -> Link {
        self.shared.until(|sessions| sessions.get(index).map(drop));
        Link { shared: self.shared.clone(), index }
    }

    /// Waits for an arrival of `path` that the test has not had yet, and that was not turned away.
    #[track_caller]
    pub(crate) fn take(&self, path: &str) -> Stream {
        let (index, id) = self.shared.until(|sessions| {
            sessions.iter_mut().enumerate().find_map(|(index, session)| {
                let (&id, record) = (session.streams.iter_mut())
                    .find(|(_, it)| it.path() == path && !it.is_taken && !it.is_disowned)?;
                record.is_taken = true;
                Some((index, id))
            })
        });
        Stream { link: self.link(index), id }
    }

    /// Every arrival so far whose path starts with `prefix`.
    pub(crate) fn arrivals(&self, prefix: &str) -> Vec<Record> {
        let sessions = self.shared.sessions.lock();
        let records = sessions.iter().flat_map(|session| session.streams.values());
        records.filter(|record| record.path().starts_with(prefix)).cloned().collect()
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        _ = self.listener.shutdown(std::net::Shutdown::Both);
        let outcome = self.thread.take().expect("dropped once").join();
        if thread::panicking() {
            return;
        }
        assert!(outcome.is_ok(), "the client broke a rule");
        let mut posts = HashSet::new();
        for record in self.arrivals("") {
            let may_have_run = record.head.get(":method") == Some("POST") && !record.is_disowned;
            let path = record.path().to_owned();
            assert!(!may_have_run || posts.insert(path), "{} was repeated", record.path());
        }
    }
}

#[derive(Default)]
struct Shared {
    sessions: Mutex<Vec<Session>>,
    changed: Condvar,
}

impl Shared {
    fn change<T>(&self, change: impl FnOnce(&mut Vec<Session>) -> T) -> T {
        let result = change(&mut self.sessions.lock());
        self.changed.notify_all();
        result
    }

    #[track_caller]
    fn until<T>(&self, found: impl FnMut(&mut Vec<Session>) -> Option<T>) -> T {
        self.until_or(Some(Instant::now() + PATIENCE), found).expect("the server waited in vain")
    }

    fn until_or<T>(
        &self,
        deadline: Option<Instant>,
        mut found: impl FnMut(&mut Vec<Session>) -> Option<T>,
    ) -> Option<T> {
        let mut sessions = self.sessions.lock();
        loop {
            if let Some(found) = found(&mut sessions) {
                self.changed.notify_all();
                return Some(found);
            }
            match deadline {
                Some(deadline) if Instant::now() >= deadline => return None,
                Some(deadline) => _ = self.changed.wait_until(&mut sessions, deadline),
                None => self.changed.wait(&mut sessions),
            }
        }
    }
}
