//! The dials in flight, and the way to the connecting reactor.
//!
//! Whoever takes a dial out of the table decides how it ends: open, failed or given up.

use std::collections::HashMap;
use std::error::Error as _;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_pool::{Aim, ConnectionId, Home};
use moorline_reactor::{Deadline, DialSender, Order, Outcome, Preference, Token};
use parking_lot::Mutex;

use crate::message::{Error, Phase};
use crate::policy::route::Route;
use crate::request::DialMarks;
use crate::sync::wake_after_callbacks;

pub(in crate::engine) struct Dials {
    in_flight: Mutex<HashMap<ConnectionId, Dial>>,
    dialer: DialSender<ConnectionId>,
}

struct Dial {
    record: DialRecord,
    deadline: Deadline,
    /// The most telling error of the openings that have failed, and its address.
    setback: Option<(Option<SocketAddr>, Error)>,
}

/// What is left of a dial that has ended.
pub(super) struct DialRecord {
    pub(super) route: Arc<Route>,
    pub(super) aim: Aim,
    pub(super) marks: DialMarks,
    /// Its sockets that an IO reactor has adopted.
    pub(super) openings: Vec<Home<Token>>,
}

#[derive(Clone, Debug)]
pub(in crate::engine) struct DialFailure {
    pub(super) error: Error,
    pub(super) marks: Arc<DialMarks>,
}

impl Dials {
    pub(super) fn new(dialer: DialSender<ConnectionId>) -> Self {
        Self { in_flight: Mutex::default(), dialer }
    }

    /// The dial's `timeout` runs from now, although nothing happens before `start`.
    pub(super) fn add(&self, id: ConnectionId, route: Arc<Route>, aim: Aim, timeout: Duration) {
        let now = Instant::now();
        let marks = DialMarks { phases: vec![(Phase::Dns, now)], peer: None };
        let record = DialRecord { route, aim, marks, openings: Vec::new() };
        let dial = Dial { record, deadline: Deadline::new(now, timeout), setback: None };
        self.in_flight.lock().insert(id, dial);
    }

    pub(in crate::engine) fn start(&self, id: ConnectionId) {
        // The order leaves under the lock, so that a `cancel` cannot overtake it.
        let waker = self.edit(id, |Dial { record, deadline, .. }| {
            let (target, needs_opening) =
                (record.route.first_hop(), !record.route.plan().is_empty());
            let preference = match &record.aim {
                Aim::AnyBefore(last) => Preference::Last(last.clone()),
                Aim::Only(peer) => Preference::Only(*peer),
            };
            self.dialer.dial(id, Order { target, preference, deadline: *deadline, needs_opening })
        });
        if let Some(waker) = waker {
            wake_after_callbacks(waker);
        }
    }

    pub(in crate::engine) fn route(&self, id: ConnectionId) -> Option<Arc<Route>> {
        self.edit(id, |dial| dial.record.route.clone())
    }

    /// Returns false if the dial has ended, so that nobody else will close the socket.
    pub(in crate::engine) fn add_opening(&self, id: ConnectionId, home: Home<Token>) -> bool {
        self.edit(id, |dial| dial.record.openings.push(home)).is_some()
    }

    /// A phase begins when the first of the dial's sockets comes to it.
    pub(in crate::engine) fn mark(&self, id: ConnectionId, phase: Phase, now: Instant) {
        self.edit(id, |dial| {
            let phases = &mut dial.record.marks.phases;
            if phases.iter().all(|&(begun, _)| begun != phase) {
                phases.push((phase, now));
            }
        });
    }

    pub(super) fn set_peer(&self, id: ConnectionId, peer: Option<SocketAddr>) {
        self.edit(id, |dial| dial.record.marks.peer = peer);
    }

    /// How far the dial has come, for a request that times out while it waits for it.
    pub(super) fn marks(&self, id: ConnectionId) -> Option<DialMarks> {
        self.edit(id, |dial| dial.record.marks.clone())
    }

    /// One of the dial's openings has failed. The dial goes on while it has another address.
    pub(in crate::engine) fn set_back(
        &self,
        id: ConnectionId,
        peer: Option<SocketAddr>,
        outcome: Outcome,
        error: Error,
    ) {
        let is_current = self.edit(id, |dial| {
            if dial.setback.as_ref().is_none_or(|(_, known)| detail(known) < detail(&error)) {
                dial.setback = Some((peer, error));
            }
        });
        if is_current.is_some() {
            self.dialer.report(id, peer, outcome);
        }
    }

    pub(super) fn take_setback(&self, id: ConnectionId) -> Option<(Option<SocketAddr>, Error)> {
        self.edit(id, |dial| dial.setback.take())?
    }

    /// The dial has reached `peer`. Returns `None` if it had ended before.
    pub(super) fn finish(&self, id: ConnectionId, peer: Option<SocketAddr>) -> Option<DialRecord> {
        let mut record = self.take(id)?;
        if !record.route.plan().is_empty() {
            self.dialer.report(id, peer, Outcome::Opened);
        }
        record.marks.peer = peer;
        Some(record)
    }

    /// Ends the dial at whatever stage it is. Returns `None` if it had ended before.
    pub(super) fn cancel(&self, id: ConnectionId) -> Option<DialRecord> {
        let record = self.take(id)?;
        self.dialer.cancel(id);
        Some(record)
    }

    pub(super) fn ids(&self) -> Vec<ConnectionId> {
        self.in_flight.lock().keys().copied().collect()
    }

    /// The connecting reactor holds the engine's one timer that belongs to no socket.
    pub(super) fn timer_by(&self, time: Instant) {
        self.dialer.timer_by(time);
    }

    pub(super) fn stop(&self) {
        self.dialer.stop();
    }

    fn take(&self, id: ConnectionId) -> Option<DialRecord> {
        let mut dials = self.in_flight.lock();
        let dial = dials.remove(&id);
        if dials.is_empty() {
            dials.shrink_to_fit();
        }
        drop(dials);
        dial.map(|dial| dial.record)
    }

    fn edit<R>(&self, id: ConnectionId, change: impl FnOnce(&mut Dial) -> R) -> Option<R> {
        self.in_flight.lock().get_mut(&id).map(change)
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
