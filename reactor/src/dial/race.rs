//! One dial's attempts, which overlap until one is open ("happy eyeballs", RFC 8305).
//!
//! An attempt connects here. If it needs an opening, that runs on an IO reactor, and the race goes
//! on until it hears the outcome.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use socket2::{SockAddr, Socket};

use super::addresses::{AddressBook, Candidates};
use super::pace::Pace;
use super::shortage::is_our_shortage;
use super::socket::has_connected;
use super::{Connected, Deadline, DialError, Findings, SocketOptions};

#[derive(Debug)]
pub(super) struct Race {
    untried: VecDeque<SockAddr>,
    /// In the order in which they began.
    tried: Vec<SocketAddr>,
    /// All of the host's addresses, although the dial may be meant for only one.
    all: BTreeSet<SocketAddr>,
    /// The attempts in progress, in the order in which they began.
    attempts: Vec<Attempt>,
    pace: Pace,
    deadline: Deadline,
    error: Option<DialError>,
}

/// What a race needs from its reactor.
pub(super) struct RaceContext<'a> {
    pub(super) registry: &'a Registry,
    pub(super) token: Token,
    pub(super) options: &'a SocketOptions,
    pub(super) book: &'a mut AddressBook,
    pub(super) now: Instant,
}

#[derive(Debug)]
struct Attempt {
    peer: Option<SocketAddr>,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    /// The socket may have connected, and then waits while another's opening has the lead.
    Connecting(Socket),
    /// The socket connected at once, and was never registered.
    Connected(Socket),
    Opening {
        since: Instant,
    },
}

impl Race {
    pub(super) fn new(
        addresses: impl IntoIterator<Item = SockAddr>,
        all: BTreeSet<SocketAddr>,
        deadline: Deadline,
        usual_opening: Duration,
        now: Instant,
    ) -> Self {
        Self {
            untried: addresses.into_iter().collect(),
            tried: Vec::new(),
            all,
            attempts: Vec::new(),
            pace: Pace::new(&deadline, usual_opening, now),
            deadline,
            error: None,
        }
    }

    /// A newer answer of the resolver has come. Attempts that have begun go on.
    pub(super) fn replace_addresses(&mut self, Candidates { order, all }: Candidates) {
        let untried = order.into_iter().filter(|peer| !self.tried.contains(peer));
        self.untried = untried.map(SockAddr::from).collect();
        self.all = all;
    }

    /// When to call `advance` although no event has come.
    pub(super) fn next_timeout(&self, now: Instant) -> Option<Instant> {
        let connect = (!self.untried.is_empty()).then(|| self.pace.next_connect());
        let times = [connect, Some(self.pace.next_opening()), self.deadline.end()];
        times.into_iter().flatten().filter(|&time| time > now).min()
    }

    /// Does what is due. Returns a socket that is to be opened, and must then be called again.
    pub(super) fn advance(&mut self, cx: &mut RaceContext<'_>) -> Option<Connected> {
        if let Some(index) = self.find_connected(cx) {
            return Some(self.hand_out(index, cx));
        }
        if !self.untried.is_empty() {
            self.allow_for_delay(cx.now);
        }
        if self.deadline.has_passed(cx.now) {
            self.time_out(cx);
        }
        while self.pace.next_connect() <= cx.now
            && let Some(address) = self.untried.pop_front()
        {
            self.start(address, cx);
            if let Some(Attempt { stage: Stage::Connected(_), .. }) = self.attempts.last()
                && self.pace.next_opening() <= cx.now
            {
                return Some(self.hand_out(self.attempts.len() - 1, cx));
            }
        }
        None
    }

    /// The attempt at `peer` has won. Those that began earlier have lost despite their lead, and
    /// the later ones are not to blame.
    pub(super) fn handle_opened(&self, peer: SocketAddr, cx: &mut RaceContext<'_>) {
        let Some(index) = self.position(Some(peer)) else { return };
        for overtaken in self.attempts[..index].iter().filter_map(|attempt| attempt.peer) {
            cx.book.mark_dead(overtaken, cx.now);
        }
        if let Stage::Opening { since } = self.attempts[index].stage {
            cx.book.mark_alive(peer, cx.now.saturating_duration_since(since), cx.now);
        }
    }

    pub(super) fn handle_opening_failed(&mut self, peer: Option<SocketAddr>, now: Instant) {
        let Some(index) = self.position(peer) else { return };
        self.attempts.remove(index);
        self.pace.handle_opening_failed(now);
        self.error = Some(DialError::Opening);
    }

    /// Whether every address has failed.
    pub(super) fn is_lost(&self) -> bool {
        self.attempts.is_empty() && self.untried.is_empty()
    }

    /// Why the race is lost.
    pub(super) fn take_error(&mut self) -> DialError {
        self.error.take().unwrap_or_else(|| {
            let message = "the host has no address in the IP family of `local_address`";
            let error = io::Error::new(io::ErrorKind::AddrNotAvailable, message);
            DialError::Connect { peer: None, error }
        })
    }

    /// Closes the sockets that are still here.
    pub(super) fn end(self, registry: &Registry) {
        self.attempts.iter().for_each(|attempt| attempt.stage.deregister(registry));
    }

    /// Looks at every socket, and drops those that have failed.
    fn find_connected(&mut self, cx: &mut RaceContext<'_>) -> Option<usize> {
        let mut index = 0;
        while let Some(Attempt { stage, .. }) = self.attempts.get(index) {
            let state = match stage {
                Stage::Connecting(socket) => has_connected(socket),
                Stage::Connected(_) => Ok(true),
                Stage::Opening { .. } => Ok(false),
            };
            match state {
                Ok(true) if self.pace.next_opening() <= cx.now => return Some(index),
                Ok(_) => index += 1,
                Err(error) => {
                    let Attempt { peer, stage } = self.attempts.remove(index);
                    stage.deregister(cx.registry);
                    self.note_failure(peer, error, cx);
                }
            }
        }
        None
    }

    fn hand_out(&mut self, index: usize, cx: &RaceContext<'_>) -> Connected {
        self.allow_for_delay(cx.now);
        let ahead = self.attempts.iter().filter(|attempt| !attempt.is_connecting()).count();
        let behind = self.untried.len() + self.attempts.len() - ahead - 1;
        self.pace.handle_opening_began(ahead, behind, cx.now);

        let Attempt { peer, stage } = &mut self.attempts[index];
        stage.deregister(cx.registry);
        let earlier =
            self.tried.iter().copied().take_while(|&tried| Some(tried) != *peer).collect();
        let findings = Findings { addresses: self.all.clone(), earlier };
        match std::mem::replace(stage, Stage::Opening { since: cx.now }) {
            Stage::Connecting(socket) | Stage::Connected(socket) => {
                Connected { socket: Some(socket), peer: *peer, findings, deadline: self.deadline }
            }
            Stage::Opening { .. } => unreachable!("`find_connected` skips openings"),
        }
    }

    fn start(&mut self, address: SockAddr, cx: &mut RaceContext<'_>) {
        let peer = address.as_socket();
        self.tried.extend(peer);
        let started = cx.options.connect(&address).and_then(|socket| {
            // A peer on this machine, such as a sidecar, has mostly answered within the call.
            if peer.is_none_or(|peer| peer.ip().is_loopback()) && has_connected(&socket)? {
                return Ok(Stage::Connected(socket));
            }
            // Only the descriptor is registered: a mio stream would belong to this `Poll` for life.
            let descriptor = socket.as_raw_fd();
            let mut source = SourceFd(&descriptor);
            cx.registry.register(&mut source, cx.token, Interest::WRITABLE)?;
            Ok(Stage::Connecting(socket))
        });
        match started {
            Ok(stage) => {
                self.attempts.push(Attempt { peer, stage });
                self.pace.handle_connect_began(self.untried.len(), cx.now);
            }
            // A Unix listener's backlog is full. Unlike TCP, the kernel does not try again itself.
            Err(error) if address.is_unix() && error.kind() == io::ErrorKind::WouldBlock => {
                self.untried.push_back(address);
                self.pace.allow_connect_at(cx.now + BACKLOG_RETRY);
            }
            Err(error) => self.note_failure(peer, error, cx),
        }
    }

    /// Openings stay: only their own reactors can look at their sockets, and they time them out.
    fn time_out(&mut self, cx: &mut RaceContext<'_>) {
        let mut first = self.untried.drain(..).next().map(|address| address.as_socket());
        let silent =
            Vec::from_iter(self.attempts.extract_if(.., |attempt| attempt.is_connecting()));
        for Attempt { peer, stage } in silent.into_iter().rev() {
            stage.deregister(cx.registry);
            if let Some(peer) = peer {
                cx.book.mark_dead(peer, cx.now);
            }
            first = Some(peer);
        }
        if let Some(peer) = first
            && !matches!(self.error, Some(DialError::Opening))
        {
            self.error = Some(DialError::TimedOut { peer });
        }
    }

    fn allow_for_delay(&mut self, now: Instant) {
        if self.deadline.allow_for_delay(now) {
            self.pace.fit(&self.deadline, now);
        }
    }

    fn note_failure(
        &mut self,
        peer: Option<SocketAddr>,
        error: io::Error,
        cx: &mut RaceContext<'_>,
    ) {
        if let Some(peer) = peer.filter(|_| !is_our_shortage(&error)) {
            cx.book.mark_dead(peer, cx.now);
        }
        let is_more_telling = match &self.error {
            Some(DialError::Connect { error: earlier, .. }) => says_little(earlier),
            Some(_) => false,
            None => true,
        };
        if is_more_telling {
            self.error = Some(DialError::Connect { peer, error });
        }
        self.pace.allow_connect_at(cx.now);
    }

    fn position(&self, peer: Option<SocketAddr>) -> Option<usize> {
        self.attempts.iter().position(|attempt| attempt.peer == peer)
    }
}

impl Attempt {
    fn is_connecting(&self) -> bool {
        !matches!(self.stage, Stage::Opening { .. })
    }
}

impl Stage {
    fn deregister(&self, registry: &Registry) {
        if let Self::Connecting(socket) = self
            && let Err(error) = registry.deregister(&mut SourceFd(&socket.as_raw_fd()))
        {
            log::warn!("cannot deregister a socket: {error}");
        }
    }
}

/// That this machine has no IPv6 says less than what any other address answered.
fn says_little(error: &io::Error) -> bool {
    let code = error.raw_os_error();
    matches!(code, Some(libc::ENETUNREACH | libc::EADDRNOTAVAIL | libc::EAFNOSUPPORT))
}

const BACKLOG_RETRY: Duration = Duration::from_millis(5);
