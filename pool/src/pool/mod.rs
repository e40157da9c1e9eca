//! The pool's state. Its methods are split by subject:
//!
//! - `leasing`: waiters come in, and leave by cancel or timeout;
//! - `releasing`: leases end, and a connection that has none is offered to the waiters;
//! - `retrying`: a retry is paid for, and sits out its backoff;
//! - `streams`: leases share a connection;
//! - `widening`: a sustained load is spread over more connections;
//! - `withholding`: a connection gets no lease while its peer is probed;
//! - `addresses`: a host's addresses, and their health, are learnt;
//! - `steering`: which of them a lease goes to;
//! - `scouting`: a dial goes to one that is short of connections;
//! - `closing`: connections expire, are retired and are removed;
//! - `dialing`: dials start and end;
//! - `review`: one route is brought up to date, which ends every change;
//! - `needs`: whether a route wants a slot, and may have one by its own record;
//! - `fairness`: which route gets a slot at `max_total`, and which gives one up;
//! - `lanes`: routes have a queue and limits apart, and slots that are reserved for them;
//! - `renewing`: all of a route's connections are replaced;
//! - `hedging`: a copy of a late request gets a lease;
//! - `silence`: callers give up, and connections turn out to be dead;
//! - `admin`: an operator changes limits, and closes connections or the pool;
//! - `reports`: what the pool says of itself.

mod addresses;
mod admin;
mod closing;
mod dialing;
mod fairness;
mod hedging;
mod lanes;
mod leasing;
mod needs;
mod releasing;
mod renewing;
mod reports;
mod retrying;
mod review;
mod scouting;
mod silence;
mod steering;
mod streams;
mod widening;
mod withholding;

use std::time::{Duration, Instant};

use self::fairness::Turns;
use crate::heap::Heap;
use crate::records::{Claims, Connections, Dialers, Parked, Reserve, Routes, Tariff, Waiters};
use crate::signs::Headroom;
use crate::{Action, BudgetSettings, Counters, LeaseId, Limits, ReuseOrder, Types, earliest};

/// A connection pool, as a state machine. See the [crate's documentation](crate).
///
/// Methods that take `actions` append to it, and leave what is there.
#[derive(Debug)]
pub struct Pool<T: Types> {
    limits: Limits,
    order: ReuseOrder,
    tariff: Tariff,
    routes: Routes<T>,
    connections: Connections<T>,
    waiters: Waiters<T>,
    parked: Parked<T>,
    claims: Claims,
    reserves: Reserve,
    dialers: Dialers,
    turns: Turns,
    headroom: Option<Headroom>,
    /// Routes, by when something of theirs falls due.
    reviews: Heap<Instant>,
    /// Connections that can be shared, by when their TTL next calls for something. They may never
    /// be idle, so the driver's idle timers cannot see to that.
    aging: Heap<Instant>,
    /// When a claim that stands may be able to take a slot.
    next_taking: Option<Instant>,
    /// How long dials have lately taken, over all routes.
    dial_time: Duration,
    /// The leases that wait for an answer which has lost its race. Some may have ended.
    losers: Vec<LeaseId>,
    counters: Counters,
    /// When the driver has been told to call `handle_timeout`.
    timer: Option<Instant>,
    closed: bool,
}

impl<T: Types> Pool<T> {
    /// An empty pool.
    pub fn new(limits: Limits, order: ReuseOrder) -> Self {
        Self {
            limits,
            order,
            tariff: BudgetSettings::default().into(),
            routes: Routes::default(),
            connections: Connections::default(),
            waiters: Waiters::default(),
            parked: Parked::default(),
            claims: Claims::default(),
            reserves: Reserve::default(),
            dialers: Dialers::default(),
            turns: Turns::default(),
            headroom: None,
            reviews: Heap::default(),
            aging: Heap::default(),
            next_taking: None,
            dial_time: Duration::ZERO,
            losers: Vec::new(),
            counters: Counters::default(),
            timer: None,
            closed: false,
        }
    }

    /// Counts an event for the route, its lane and the whole pool.
    fn count(&mut self, route: usize, event: impl Fn(&mut Counters)) {
        event(&mut self.counters);
        event(&mut self.routes[route].counters);
        if let lane @ Some(_) = self.routes[route].lane.id {
            event(&mut self.routes.lanes[lane].counters);
        }
    }

    /// Whether a slot is free, and in no reserve.
    fn has_room(&self) -> bool {
        self.connections.slots() + self.reserves.owed < self.limits.max_total
    }

    /// Whether `max_total` leaves `route` a free slot, which may be one of its reserve.
    fn has_room_on(&self, route: usize) -> bool {
        let is_owed = || self.routes[route].slots() < self.routes[route].reserve.size;
        self.has_room() || (is_owed() && self.connections.slots() < self.limits.max_total)
    }

    /// Whether both limits leave `route` a free slot.
    fn has_slot_on(&self, route: usize) -> bool {
        self.routes[route].has_room(&self.limits) && self.has_room_on(route)
    }

    /// The timer only ever moves earlier. If it fires early, `handle_timeout` sets it again.
    fn arm_timer(&mut self, actions: &mut Vec<Action<T>>) {
        let next = earliest(self.waiters.next_timeout(), self.reviews.peek());
        let next = earliest(next, self.parked.next_due());
        let next = earliest(next, self.aging.peek()).map(|(at, _)| at);
        if let Some(next) = earliest(next, self.next_taking)
            && self.timer.is_none_or(|armed| next < armed)
        {
            self.timer = Some(next);
            actions.push(Action::Timer(next));
        }
    }
}

/// Keeps the driver's lock short when a whole queue fails at once.
const FAILURES_PER_CALL: usize = 256;
