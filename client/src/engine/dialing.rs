//! Follows each dial from the pool's order to an open connection, across three threads.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_pool::{ConnectionId, Home};
use moorline_reactor::{Connected, DialError, DialHandler, Token};
use parking_lot::Mutex;

use super::mail::Mail;
use super::{Engine, contain};
use crate::policy::route::{Route, Via};
use crate::types::error::{Error, ErrorKind};
use crate::types::info::Phase;

/// The dials in flight. A request that times out while it waits for one reads how far it had come.
///
/// Whoever takes a dial out of the log decides how it ends: open, failed or given up.
#[derive(Default)]
pub(super) struct DialLog(Mutex<HashMap<ConnectionId, Dial>>);

struct Dial {
    route: Arc<Route>,
    deadline: Option<Instant>,
    marks: DialMarks,
    /// Its sockets that an IO reactor has adopted.
    openings: Vec<Home<Token>>,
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
        let dial = Dial { route, deadline: now.checked_add(timeout), marks, openings: Vec::new() };
        self.0.lock().insert(id, dial);
    }

    /// The route and the deadline.
    pub(super) fn order(&self, id: ConnectionId) -> Option<(Arc<Route>, Option<Instant>)> {
        self.0.lock().get(&id).map(|dial| (dial.route.clone(), dial.deadline))
    }

    /// Returns false if the dial has ended, so that nobody else will close the socket.
    pub(super) fn add_opening(&self, id: ConnectionId, home: Home<Token>) -> bool {
        self.0.lock().get_mut(&id).map(|dial| dial.openings.push(home)).is_some()
    }

    pub(super) fn mark(&self, id: ConnectionId, phase: Phase, now: Instant) {
        self.edit(id, |marks| marks.phases.push((phase, now)));
    }

    pub(super) fn marks(&self, id: ConnectionId) -> Option<DialMarks> {
        self.0.lock().get(&id).map(|dial| dial.marks.clone())
    }

    pub(super) fn finish(&self, id: ConnectionId) -> Option<DialMarks> {
        self.take(id).map(|dial| dial.marks)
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

    fn edit(&self, id: ConnectionId, change: impl FnOnce(&mut DialMarks)) {
        if let Some(dial) = self.0.lock().get_mut(&id) {
            change(&mut dial.marks);
        }
    }
}

impl Engine {
    pub(super) fn start_dial(&self, id: ConnectionId) {
        // The order leaves under the log's lock, so that an abort cannot overtake it.
        if let Some(dial) = self.dials.0.lock().get(&id) {
            self.dialer.dial(id, dial.route.first_hop(), dial.deadline);
        }
    }

    /// Drops a dial that the pool has given up, at whatever stage it is. The pool hears no more of
    /// it, unless it has just finished.
    #[expect(dead_code)]
    pub(super) fn abort_dial(&self, id: ConnectionId) {
        let Some(Dial { route, openings, .. }) = self.dials.take(id) else { return };
        self.dialer.cancel(id);
        for home in openings {
            self.post(home.owner, Mail::Discard(home.handle));
        }
        log::debug!("connection {id} to {route} was given up before it was open");
    }

    pub(super) fn fail_dial(&self, id: ConnectionId, error: Error) {
        let Some(Dial { route, marks, .. }) = self.dials.take(id) else { return };
        self.report_failed_dial(id, DialFailure { error: error.clone(), marks: Arc::new(marks) });
        log::debug!("connection {id} to {route} could not be opened: {error}");
        self.meters.dial_failed(&route, error.kind());
    }

    pub(super) fn connect_timeout(&self) -> Error {
        let message = format!("no connection was open after {:?}", self.config.connect_timeout);
        Error::new(ErrorKind::ConnectTimeout, message).with_setting("connect_timeout")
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
        self.0.dials.edit(id, |marks| marks.peer = socket.peer());
        self.0.post(reactor, Mail::Adopt(id, Box::new(socket)));
    }

    fn handle_failed(&mut self, id: ConnectionId, error: DialError) {
        let engine = &self.0;
        let Some((route, _)) = engine.dials.order(id) else { return };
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
            DialError::TimedOut { peer } => (peer, engine.connect_timeout()),
        };
        engine.dials.edit(id, |marks| marks.peer = peer);
        contain("reporting a failed dial", || engine.fail_dial(id, error));
    }

    fn handle_timer(&mut self, now: Instant) {
        contain("the pool's timer", || self.0.handle_pool_timer(now));
    }
}
