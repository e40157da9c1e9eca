//! The pool's state. Its methods are split by subject:
//!
//! - `leasing`: waiters come in, and leave by cancel or timeout;
//! - `connections`: connections are released, offered to waiters, expired and removed;
//! - `dialing`: dials start and end;
//! - `review`: what one route needs next, which ends every change;
//! - `sharing`: which route gets a slot at `max_total`, and which gives one up;
//! - `silence`: callers give up, and connections turn out to be dead;
//! - `admin`: limits, reports and closing.

mod admin;
mod connections;
mod dialing;
mod leasing;
mod review;
mod sharing;
mod silence;

use std::time::{Duration, Instant};

use self::sharing::Turns;
use crate::heap::Heap;
use crate::records::{Claims, Connections, Dialers, Routes, Waiters};
use crate::{Action, Counters, Limits, ReuseOrder, Types, earliest};

/// A connection pool, as a state machine. See the [crate's documentation](crate).
///
/// Methods that take `actions` append to it, and leave what is there.
#[derive(Debug)]
pub struct Pool<T: Types> {
    limits: Limits,
    order: ReuseOrder,
    routes: Routes<T>,
    connections: Connections<T>,
    waiters: Waiters<T>,
    claims: Claims,
    dialers: Dialers,
    turns: Turns,
    /// Routes, by when something of theirs falls due.
    reviews: Heap<Instant>,
    /// When a claim that stands may be able to take a slot.
    next_taking: Option<Instant>,
    /// How long dials have lately taken, over all routes.
    dial_time: Duration,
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
            routes: Routes::default(),
            connections: Connections::default(),
            waiters: Waiters::default(),
            claims: Claims::default(),
            dialers: Dialers::default(),
            turns: Turns::default(),
            reviews: Heap::default(),
            next_taking: None,
            dial_time: Duration::ZERO,
            counters: Counters::default(),
            timer: None,
            closed: false,
        }
    }

    /// Counts an event for the route and for the whole pool.
    #[inline]
    fn count(&mut self, route: usize, event: impl Fn(&mut Counters)) {
        event(&mut self.counters);
        event(&mut self.routes[route].counters);
    }

    fn has_room(&self) -> bool {
        self.connections.len() < self.limits.max_total
    }

    /// The timer only ever moves earlier. If it fires early, `handle_timeout` sets it again.
    fn arm_timer(&mut self, actions: &mut Vec<Action<T>>) {
        let next = earliest(self.waiters.next_timeout(), self.reviews.peek()).map(|(at, _)| at);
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
