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
use moorline_reactor::{Deadline, DialSender, Order, Outcome, Preference, Purpose, Token};
use parking_lot::Mutex;

use super::destinations::Destinations;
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
    destinations: Destinations,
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
    /// The origin's address that the proxy is asked for, if an earlier one has failed, and since when.
    pub(super) detour: Option<(SocketAddr, Instant)>,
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
        let destinations = match route.proxy() {
            Some(proxy) if proxy.needs_address() => Destinations::Awaited,
            _ => Destinations::NotNeeded,
        };
        let record = DialRecord { route, aim, marks, openings: Vec::new(), detour: None };
        let dial =
            Dial { record, deadline: Deadline::new(now, timeout), destinations, setback: None };
        self.in_flight.lock().insert(id, dial);
    }

    pub(in crate::engine) fn start(&self, id: ConnectionId) {
        let now = Instant::now();
        // The order leaves under the lock, so that a `cancel` cannot overtake it.
        let waker = self.edit(id, |dial| self.dialer.dial(id, dial.next_order(now)));
        if let Some(waker) = waker {
            wake_after_callbacks(waker);
        }
    }

    /// The lookup of the origin has ended, so the dial can go on to its proxy.
    pub(super) fn set_destinations(&self, id: ConnectionId, addresses: Vec<SocketAddr>) {
        self.edit(id, |dial| dial.destinations = Destinations::Known(addresses.into()));
        self.start(id);
    }

    pub(super) fn awaits_destinations(&self, id: ConnectionId) -> bool {
        self.edit(id, |dial| matches!(dial.destinations, Destinations::Awaited)) == Some(true)
    }

    /// The address of the origin that the proxy is to be asked for, if it is given one.
    pub(in crate::engine) fn destination(&self, id: ConnectionId) -> Option<SocketAddr> {
        self.edit(id, |dial| dial.destinations.current())?
    }

    /// Starts the dial again, if the origin has another address and there is time for it.
    pub(super) fn try_next_destination(&self, id: ConnectionId, now: Instant) -> bool {
        let goes_on = self.edit(id, |Dial { record, deadline, destinations, .. }| {
            let goes_on = !deadline.has_passed(now) && destinations.move_on();
            if goes_on {
                record.detour = destinations.current().map(|address| (address, now));
            } else if destinations.current().is_some() {
                self.dialer.doubt(record.route.host());
            }
            goes_on
        });
        if goes_on == Some(true) {
            self.start(id);
        }
        goes_on == Some(true)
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

impl Dial {
    fn next_order(&self, now: Instant) -> Order {
        let DialRecord { route, aim, .. } = &self.record;
        let (target, purpose) = match self.destinations {
            Destinations::Awaited => (route.origin(), Purpose::LookUp),
            _ if route.plan().is_empty() => (route.first_hop(), Purpose::Connect),
            _ => (route.first_hop(), Purpose::Open),
        };
        let preference = match aim {
            Aim::AnyBefore(last) => Preference::Last(last.clone()),
            Aim::Only(peer) => Preference::Only(*peer),
        };
        let deadline = self.destinations.share_of(self.deadline, now);
        Order { target, preference, deadline, purpose }
    }
}

/// How much an opening's error tells: silence little, then a lost connection, and a reason most.
fn detail(error: &Error) -> u8 {
    // A SOCKS proxy's reason is of one of the origin's addresses, and another may have come further.
    #[cfg(feature = "socks")]
    if let Some(cause) = error.socks_error() {
        return if cause.may_be_of_ip_family() { 0 } else { 3 };
    }
    match error.source() {
        _ if error.is_timeout() => 1,
        Some(source) if source.is::<io::Error>() => 2,
        _ => 4,
    }
}
