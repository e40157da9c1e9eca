//! Follows each dial from the pool's order to its end, across three threads.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use moorline_pool::{Aim, ConnectionId, Home};
use moorline_reactor::{Connected, DialError, DialHandler, Token};

use super::dials::{DialFailure, DialRecord};
use super::{Engine, Mail};
use crate::config::ProxyServer;
use crate::message::{Error, ErrorKind, Phase};
use crate::policy::route::{Route, Via};
use crate::request::DialMarks;
use crate::sync::contain;

impl Engine {
    /// If the dial takes the place of a connection that the reactor `after` is closing, it starts
    /// from there.
    pub(super) fn begin_dial(
        &self,
        id: ConnectionId,
        route: Arc<Route>,
        aim: Aim,
        after: Option<usize>,
    ) {
        let timeout = route.config(&self.config).connect_timeout;
        self.dials.add(id, route, aim, timeout);
        match after {
            // A shutdown has looked for dials already, or is about to.
            _ if self.lifecycle.has_stopped() => self.fail_dial(id, Error::shutdown()),
            #[cfg(feature = "testing")]
            _ if self.mock.is_some() => {
                self.mailboxes.post_to_any(Mail::Adopt(id, Box::new(Connected::detached())));
            }
            Some(reactor) => self.mailboxes.post(reactor, Mail::Dial(id)),
            None => self.dials.start(id),
        }
    }

    /// The socket at `winner` is open. Returns `None` if the dial has ended without it.
    pub(in crate::engine) fn finish_dial(
        &self,
        id: ConnectionId,
        winner: Home<Token>,
        peer: Option<SocketAddr>,
    ) -> Option<DialMarks> {
        let DialRecord { route, marks, openings, detour, .. } = self.dials.finish(id, peer)?;
        if let Some((address, since)) = detour {
            // In first place it has only half of the time, so it must have been well within that.
            let is_quick = since.elapsed() < route.config(&self.config).connect_timeout / 4;
            self.lessons.note(&route, |lesson| lesson.detour = is_quick.then_some(address));
        }
        self.discard(openings.into_iter().filter(|&home| home != winner));
        Some(marks)
    }

    /// Drops a dial that the pool has given up. The pool hears no more of it, unless it has just
    /// finished.
    pub(super) fn abort_dial(&self, id: ConnectionId) {
        let Some(DialRecord { route, openings, .. }) = self.dials.cancel(id) else { return };
        self.discard(openings);
        log::debug!("connection {id} to {route} was given up before it was open");
    }

    pub(in crate::engine) fn fail_dial(&self, id: ConnectionId, error: Error) {
        let Some(DialRecord { route, aim, marks, openings, detour }) = self.dials.cancel(id) else {
            return;
        };
        if detour.is_some() {
            self.lessons.note(&route, |lesson| lesson.detour = None);
        }
        self.discard(openings);
        let (failure, now) =
            (DialFailure { error: error.clone(), marks: Arc::new(marks) }, Instant::now());
        self.change_pool(|pool, actions| match error.kind() {
            ErrorKind::OutOfResources => pool.handle_dial_starved(id, failure, now, actions),
            _ => pool.handle_dial_failed(id, failure, now, actions),
        });
        log::debug!("connection {id} to {route} could not be opened: {error}");
        // That one address of several takes no connection is no failure of the route.
        if !matches!(aim, Aim::Only(_)) {
            self.meters.dial_failed(&route, error.kind());
        }
    }

    pub(in crate::engine) fn connect_timeout(&self, route: &Route) -> Error {
        let timeout = route.config(&self.config).connect_timeout;
        let message = format!("no connection was open after {timeout:?}");
        Error::new(ErrorKind::ConnectTimeout, message).with_setting("connect_timeout")
    }

    fn discard(&self, openings: impl IntoIterator<Item = Home<Token>>) {
        for home in openings {
            self.mailboxes.post(home.owner, Mail::Discard(home.handle));
        }
    }
}

/// The engine's part on the connecting reactor.
pub(in crate::engine) struct DialReporter {
    engine: Arc<Engine>,
    /// The IO reactors that have been dealt a socket in this batch.
    dealt_to: Vec<usize>,
}

impl DialReporter {
    pub(in crate::engine) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, dealt_to: Vec::new() }
    }
}

impl DialHandler for DialReporter {
    type Id = ConnectionId;

    fn handle_resolved(&mut self, id: ConnectionId, now: Instant) {
        self.engine.dials.mark(id, Phase::Connect, now);
    }

    fn handle_addresses(&mut self, id: ConnectionId, mut addresses: Vec<SocketAddr>) {
        let Engine { dials, lessons, .. } = &*self.engine;
        let Some(route) = dials.route(id) else { return };
        addresses.retain(|it| it.is_ipv4() || route.proxy().is_some_and(ProxyServer::takes_ipv6));
        if addresses.is_empty() {
            let message = "the host has only IPv6 addresses, which socks4:// cannot ask for";
            let error = Error::new(ErrorKind::Proxy, message).with_setting("proxy");
            contain("reporting a failed dial", || self.engine.fail_dial(id, error));
            return;
        }
        // Or each dial would wait again for an address that is silent.
        let detour = lessons.of(&route).detour;
        addresses.sort_by_key(|&address| Some(address) != detour);
        dials.set_destinations(id, addresses);
    }

    fn handle_connected(&mut self, id: ConnectionId, socket: Connected, reactor: usize) {
        self.engine.dials.set_peer(id, socket.peer());
        self.engine.mailboxes.post_quietly(reactor, Mail::Adopt(id, Box::new(socket)));
        self.dealt_to.push(reactor);
    }

    fn end_batch(&mut self) {
        for reactor in self.dealt_to.drain(..) {
            self.engine.mailboxes.wake(reactor);
        }
    }

    fn handle_failed(&mut self, id: ConnectionId, error: DialError) {
        let engine = &self.engine;
        let Some(route) = engine.dials.route(id) else { return };
        let is_of_lookup = engine.dials.awaits_destinations(id);
        if matches!(error, DialError::Opening | DialError::TimedOut { .. })
            && engine.dials.try_next_destination(id, Instant::now())
        {
            return;
        }
        let target = match &route.via {
            Via::Proxy(server) if !is_of_lookup => format!("the proxy {server:?}"),
            Via::Direct | Via::Proxy(_) => "the host".to_owned(),
            Via::Unix(path) => format!("the socket {path:?}"),
        };
        let (peer, error) = match error {
            DialError::Resolve(cause) => {
                let what = format!("cannot resolve {target}");
                (None, Error::from_shared_io(ErrorKind::Resolve, what, cause))
            }
            DialError::Connect { peer, error } => {
                let at = peer.map(|peer| format!(" at {peer}")).unwrap_or_default();
                let what = format!("cannot connect to {target}{at}");
                (peer, Error::from_io(ErrorKind::Connect, what, error))
            }
            DialError::Opening => match engine.dials.take_setback(id) {
                Some(setback) => setback,
                None => return,
            },
            DialError::TimedOut { peer } => (peer, engine.connect_timeout(&route)),
        };
        engine.dials.set_peer(id, peer);
        contain("reporting a failed dial", || engine.fail_dial(id, error));
    }

    fn handle_timer(&mut self, now: Instant) {
        let engine = &self.engine;
        contain("the pool's timer", || {
            engine.change_pool(|pool, actions| pool.handle_timeout(now, actions))
        });
        engine.readers.start_supervisor();
        contain("the end of a shutdown's grace", || engine.watch_grace(now));
    }
}

/// The connecting reactor drops its handler last.
impl Drop for DialReporter {
    fn drop(&mut self) {
        self.engine.note_reactor_ended();
    }
}
