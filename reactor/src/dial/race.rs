//! One dial's attempts, which overlap until one connects ("happy eyeballs", RFC 8305).

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use socket2::{SockAddr, Socket};

use super::addresses::AddressBook;
use super::socket::has_connected;
use super::{Connected, DialError, SocketOptions};

#[derive(Debug)]
pub(super) struct Race {
    untried: VecDeque<SockAddr>,
    /// In the order in which they began.
    attempts: Vec<Attempt>,
    next_start: Instant,
    error: Option<(Option<SocketAddr>, io::Error)>,
}

/// What a race needs from its reactor.
pub(super) struct Track<'a> {
    pub(super) registry: &'a Registry,
    pub(super) token: Token,
    pub(super) options: &'a SocketOptions,
    pub(super) book: &'a mut AddressBook,
    pub(super) now: Instant,
}

#[derive(Debug)]
struct Attempt {
    socket: Socket,
    peer: Option<SocketAddr>,
}

impl Race {
    pub(super) fn new(addresses: impl IntoIterator<Item = SockAddr>, now: Instant) -> Self {
        let untried = addresses.into_iter().collect();
        Self { untried, attempts: Vec::new(), next_start: now, error: None }
    }

    /// When to call `advance` although no event has come.
    pub(super) fn next_start(&self) -> Option<Instant> {
        (!self.untried.is_empty()).then_some(self.next_start)
    }

    /// Returns the result once there is one.
    pub(super) fn advance(
        &mut self,
        track: &mut Track<'_>,
    ) -> Option<Result<Connected, DialError>> {
        let mut index = 0;
        while let Some(attempt) = self.attempts.get(index) {
            match has_connected(&attempt.socket) {
                Ok(true) => return Some(Ok(self.win(index, track))),
                Ok(false) => index += 1,
                Err(error) => {
                    let peer = self.attempts.remove(index).withdraw(track.registry).peer;
                    self.note_failure(peer, error, track);
                }
            }
        }
        while self.next_start <= track.now
            && let Some(address) = self.untried.pop_front()
        {
            self.start(address, track);
        }
        (self.attempts.is_empty() && self.untried.is_empty()).then(|| {
            let (peer, error) = self.error.take().unwrap_or_else(|| {
                let message = "the host has no address in the IP family of `local_address`";
                (None, io::Error::new(io::ErrorKind::AddrNotAvailable, message))
            });
            Err(DialError::Connect { peer, error })
        })
    }

    /// Ends a race that is out of time.
    pub(super) fn time_out(&mut self, track: &mut Track<'_>) -> DialError {
        let peer = self.attempts.first().and_then(|attempt| attempt.peer);
        self.give_up_first(self.attempts.len(), track);
        DialError::TimedOut { peer }
    }

    /// Ends a race that nobody wants any more.
    pub(super) fn cancel(self, registry: &Registry) {
        for attempt in self.attempts {
            attempt.withdraw(registry);
        }
    }

    fn start(&mut self, address: SockAddr, track: &mut Track<'_>) {
        let peer = address.as_socket();
        // Only the descriptor is registered: a mio stream would belong to this `Poll` for life.
        let started = track.options.connect(&address).and_then(|socket| {
            let mut source = SourceFd(&socket.as_raw_fd());
            track.registry.register(&mut source, track.token, Interest::WRITABLE)?;
            Ok(socket)
        });
        match started {
            Ok(socket) => {
                self.attempts.push(Attempt { socket, peer });
                self.next_start = track.now + ATTEMPT_DELAY;
            }
            // A Unix listener's backlog is full. Unlike TCP, the kernel does not try again itself.
            Err(error) if address.is_unix() && error.kind() == io::ErrorKind::WouldBlock => {
                self.untried.push_back(address);
                self.next_start = track.now + BACKLOG_RETRY;
            }
            Err(error) => self.note_failure(peer, error, track),
        }
    }

    fn win(&mut self, index: usize, track: &mut Track<'_>) -> Connected {
        // Those that began earlier have lost despite their lead. The later ones are not to blame.
        self.give_up_first(index, track);
        let Attempt { socket, peer } = self.attempts.remove(0).withdraw(track.registry);
        for later in self.attempts.drain(..) {
            later.withdraw(track.registry);
        }
        if let Some(peer) = peer {
            track.book.mark_alive(peer);
        }
        Connected { socket, peer }
    }

    fn give_up_first(&mut self, count: usize, track: &mut Track<'_>) {
        for attempt in self.attempts.drain(..count) {
            if let Some(peer) = attempt.withdraw(track.registry).peer {
                track.book.mark_dead(peer, track.now);
            }
        }
    }

    fn note_failure(&mut self, peer: Option<SocketAddr>, error: io::Error, track: &mut Track<'_>) {
        if let Some(peer) = peer {
            track.book.mark_dead(peer, track.now);
        }
        // That this machine has no IPv6 says less than what any other address answered.
        let says_little = |error: &io::Error| {
            let code = error.raw_os_error();
            matches!(code, Some(libc::ENETUNREACH | libc::EADDRNOTAVAIL | libc::EAFNOSUPPORT))
        };
        if self.error.as_ref().is_none_or(|(_, earlier)| says_little(earlier)) {
            self.error = Some((peer, error));
        }
        self.next_start = track.now;
    }
}

impl Attempt {
    fn withdraw(self, registry: &Registry) -> Self {
        if let Err(error) = registry.deregister(&mut SourceFd(&self.socket.as_raw_fd())) {
            log::warn!("cannot deregister a socket: {error}");
        }
        self
    }
}

/// RFC 8305 5.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
const BACKLOG_RETRY: Duration = Duration::from_millis(5);
