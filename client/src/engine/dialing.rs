//! Follows each dial from the pool's order to an open connection, across three threads.

use std::collections::HashMap;
use std::error::Error as _;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_pool::{ConnectionId, Home};
use moorline_reactor::{Connected, Deadline, DialError, DialHandler, Order, Outcome, Token};
use parking_lot::Mutex;

use super::mail::Mail;
use super::{Engine, contain};
use crate::message::{Error, ErrorKind, Phase};
use crate::policy::route::{Route, Security, Via};

/// The dials in flight. A request that times out while it waits for one reads how far it had come.
///
/// Whoever takes a dial out of the log decides how it ends: open, failed or given up.
#[derive(Default)]
pub(super) struct DialLog(Mutex<HashMap<ConnectionId, Dial>>);

struct Dial {
    route: Arc<Route>,
    deadline: Deadline,
    marks: DialMarks,
    /// Its sockets that an IO reactor has adopted.
    openings: Vec<Home<Token>>,
    /// The most telling error of the openings that have failed, and its address.
    setback: Option<(Option<SocketAddr>, Error)>,
}

#[derive(Clone, Debug)]
pub(super) struct DialMarks {
    /// When each phase began. There is always one.
    pub(super) phases: Vec<(Phase, Instant)>,
    pub(super) peer: Option<SocketAddr>,
}

#[derive(Clone, Debug)]
pub(super) struct DialFailure {
    pub(super) error: Error,
    pub(super) marks: Arc<DialMarks>,
}

impl DialLog {
    pub(super) fn add(&self, id: ConnectionId, route: Arc<Route>, timeout: Duration) {
        let now = Instant::now();
        let marks = DialMarks { phases: vec![(Phase::Dns, now)], peer: None };
        let deadline = Deadline::new(now, timeout);
        let dial = Dial { route, deadline, marks, openings: Vec::new(), setback: None };
        self.0.lock().insert(id, dial);
    }

    pub(super) fn route(&self, id: ConnectionId) -> Option<Arc<Route>> {
        self.edit(id, |dial| dial.route.clone())
    }

    /// Returns false if the dial has ended, so that nobody else will close the socket.
    pub(super) fn add_opening(&self, id: ConnectionId, home: Home<Token>) -> bool {
        self.edit(id, |dial| dial.openings.push(home)).is_some()
    }

    /// A phase begins when the first of the dial's sockets comes to it.
    pub(super) fn mark(&self, id: ConnectionId, phase: Phase, now: Instant) {
        self.edit(id, |Dial { marks, .. }| {
            if marks.phases.iter().all(|&(begun, _)| begun != phase) {
                marks.phases.push((phase, now));
            }
        });
    }

    pub(super) fn marks(&self, id: ConnectionId) -> Option<DialMarks> {
        self.0.lock().get(&id).map(|dial| dial.marks.clone())
    }

    pub(super) fn ids(&self) -> Vec<ConnectionId> {
        self.0.lock().keys().copied().collect()
    }

    fn take(&self, id: ConnectionId) -> Option<Dial> {
        let mut dials = self.0.lock();
        let dial = dials.remove(&id);
        if dials.is_empty() {
            dials.shrink_to_fit();
        }
        dial
    }

    fn edit<R>(&self, id: ConnectionId, change: impl FnOnce(&mut Dial) -> R) -> Option<R> {
        self.0.lock().get_mut(&id).map(change)
    }
}

impl Engine {
    pub(super) fn start_dial(&self, id: ConnectionId) {
        // The order leaves under the log's lock, so that an abort cannot overtake it.
        self.dials.edit(id, |Dial { route, deadline, .. }| {
            let (target, needs_opening) = (route.first_hop(), route.security != Security::Plain);
            self.dialer.dial(id, Order { target, deadline: *deadline, needs_opening });
        });
    }

    /// The socket at `winner` is open. Returns `None` if the dial has ended without it.
    pub(super) fn finish_dial(
        &self,
        id: ConnectionId,
        winner: Home<Token>,
        peer: Option<SocketAddr>,
    ) -> Option<DialMarks> {
        let Dial { route, marks, openings, .. } = self.dials.take(id)?;
        if route.security != Security::Plain {
            self.dialer.report(id, peer, Outcome::Opened);
        }
        self.discard(openings.into_iter().filter(|&home| home != winner));
        Some(DialMarks { peer, ..marks })
    }

    /// One of the dial's openings has failed. The dial goes on while it has another address.
    pub(super) fn set_dial_back(
        &self,
        id: ConnectionId,
        peer: Option<SocketAddr>,
        outcome: Outcome,
        error: Error,
    ) {
        let is_current = self.dials.edit(id, |dial| {
            if dial.setback.as_ref().is_none_or(|(_, known)| detail(known) < detail(&error)) {
                dial.setback = Some((peer, error));
            }
        });
        if is_current.is_some() {
            self.dialer.report(id, peer, outcome);
        }
    }

    /// Drops a dial that the pool has given up, at whatever stage it is. The pool hears no more of
    /// it, unless it has just finished.
    pub(super) fn abort_dial(&self, id: ConnectionId) {
        let Some(Dial { route, openings, .. }) = self.dials.take(id) else { return };
        self.dialer.cancel(id);
        self.discard(openings);
        log::debug!("connection {id} to {route} was given up before it was open");
    }

    pub(super) fn fail_dial(&self, id: ConnectionId, error: Error) {
        let Some(Dial { route, marks, openings, .. }) = self.dials.take(id) else { return };
        self.dialer.cancel(id);
        self.discard(openings);
        self.report_failed_dial(id, DialFailure { error: error.clone(), marks: Arc::new(marks) });
        log::debug!("connection {id} to {route} could not be opened: {error}");
        self.meters.dial_failed(&route, error.kind());
    }

    pub(super) fn connect_timeout(&self) -> Error {
        let message = format!("no connection was open after {:?}", self.config.connect_timeout);
        Error::new(ErrorKind::ConnectTimeout, message).with_setting("connect_timeout")
    }

    fn discard(&self, openings: impl IntoIterator<Item = Home<Token>>) {
        for home in openings {
            self.post(home.owner, Mail::Discard(home.handle));
        }
    }
}

/// How much an opening's error tells: silence least, then a lost connection, and a reason most.
fn detail(error: &Error) -> u8 {
    match error.source() {
        _ if error.is_timeout() => 0,
        Some(source) if source.is::<io::Error>() => 1,
        _ => 2,
    }
}

/// The engine's part on the connecting reactor.
pub(super) struct DialReporter(pub(super) Arc<Engine>);

impl DialHandler for DialReporter {
    type Id = ConnectionId;

    fn handle_resolved(&mut self, id: ConnectionId, now: Instant) {
        self.0.dials.mark(id, Phase::Connect, now);
    }

    fn handle_connected(&mut self, id: ConnectionId, socket: Connected, reactor: usize) {
        self.0.dials.edit(id, |dial| dial.marks.peer = socket.peer());
        self.0.post(reactor, Mail::Adopt(id, Box::new(socket)));
    }

    fn handle_failed(&mut self, id: ConnectionId, error: DialError) {
        let engine = &self.0;
        let Some(route) = engine.dials.route(id) else { return };
        let target = match &route.via {
            Via::Direct => "the host".to_owned(),
            Via::Proxy(server) => format!("the proxy {server:?}"),
            Via::Unix(path) => format!("the socket {path:?}"),
        };
        let (peer, error) = match error {
            DialError::Resolve(cause) => (
                None,
                Error::from_shared_io(
                    ErrorKind::Resolve,
                    format!("cannot resolve {target}"),
                    cause,
                ),
            ),
            DialError::Connect { peer, error } => {
                let at = peer.map(|peer| format!(" at {peer}")).unwrap_or_default();
                let what = format!("cannot connect to {target}{at}");
                (peer, Error::from_io(ErrorKind::Connect, what, error))
            }
            DialError::Opening => match engine.dials.edit(id, |dial| dial.setback.take()) {
                Some(Some(setback)) => setback,
                _ => return,
            },
            DialError::TimedOut { peer } => (peer, engine.connect_timeout()),
        };
        engine.dials.edit(id, |dial| dial.marks.peer = peer);
        contain("reporting a failed dial", || engine.fail_dial(id, error));
    }

    fn handle_timer(&mut self, now: Instant) {
        contain("the pool's timer", || self.0.handle_pool_timer(now));
        self.0.readers.start_supervisor();
    }
}
