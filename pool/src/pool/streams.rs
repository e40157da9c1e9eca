//! Leases share a connection.
//!
//! A stream needs room on a connection and a free slot. A demand that finds both has its lease at
//! once. For those that wait, the route files a claim as it would for a dial, so that one set of
//! rules shares out the slots.

use std::time::Instant;

use super::Pool;
use crate::records::{Need, Outlook, State, Takers, Vacancy};
use crate::{Action, Capacity, CloseReason, ConnectionId, Demand, Types};

/// A connection that has room, and the waiters that could have it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Opening {
    connection: usize,
    takers: Takers,
}

impl<T: Types> Pool<T> {
    /// An open connection can carry `capacity` leases from now on. Those that it has go on.
    ///
    /// Zero is a pause. The route's waiters then wait for a connection that is open, and get no
    /// dial until the pause ends, or the connection is retired or expires.
    pub fn set_capacity(
        &mut self,
        id: ConnectionId,
        capacity: u32,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let Some(State::Leased { .. } | State::Idle { .. }) = self.connections.state(id) else {
            return;
        };
        let was_paused = self.connections[id.key].vacancy() == Some(Vacancy::Paused);
        self.connections.set_capacity(&mut self.routes, id.key, capacity);
        self.watch_age(id.key, actions);
        let record = &self.connections[id.key];
        let route = record.route;
        // A peer that is leaving may wind a connection down, which says nothing of the next.
        if !record.is_retired() {
            self.routes[route].capacity = Capacity::of(capacity);
        }
        if was_paused {
            self.offer_again(id.key, now, actions);
        }
        self.reconcile(route, now, actions);
    }

    /// The connection on which a demand that has just come can have a stream, if it need not wait.
    pub(super) fn stream_at_once(
        &mut self,
        route: usize,
        demand: &Demand<T::Tag>,
        now: Instant,
    ) -> Option<usize> {
        if !self.may_stream_at_once(route, demand) {
            return None;
        }
        self.find_shared(route, demand.tag.as_ref(), demand.near, now)
    }

    #[inline]
    pub(super) fn may_stream_at_once(&self, route: usize, demand: &Demand<T::Tag>) -> bool {
        // The route's next slot is for those that wait already.
        let is_claimed =
            || self.claims.of(route).is_some_and(|it| matches!(it.need, Need::Waiter(_)));
        !demand.exclusive && self.has_slot_on(route) && !is_claimed()
    }

    /// Uses a free slot for a waiter's stream, if there is still an opening. The route's claim
    /// keeps its age, as the slot is most often one that the route has just freed.
    pub(super) fn grant_stream(
        &mut self,
        route: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        if let Some(opening) = self.next_opening(route, now) {
            let waiter = self.choose(opening.takers, now);
            self.note_steered(opening.connection, now);
            self.serve(waiter, opening.connection, now, actions);
        }
    }

    /// The stream that the route's next slot should go to, if not to a dial.
    pub(super) fn next_opening(&mut self, key: usize, now: Instant) -> Option<Opening> {
        let route = &self.routes[key];
        if !route.holdings.has_shared() {
            return None;
        }
        let first = route.queue.first()?;
        if let Some(opening) = self.opening_for_replay(key, now) {
            return Some(opening);
        }
        loop {
            let opening = self.opening_for_ordinary(key, first, now)?;
            if self.retire_if_past_ttl(opening.connection, now) {
                continue;
            }
            // Streams for those behind the first waiter must not take the slot of its dial.
            let would_starve = opening.takers.first != first && self.is_due_a_first_dial(key, now);
            return (!would_starve).then_some(opening);
        }
    }

    /// Whether a connection that has been leased before is new enough for a replay. Replays come
    /// in crowds when a shared connection dies, and should not need a dial each.
    pub(super) fn suits_replay(&self, connection: usize, replay: usize) -> bool {
        let (record, replay) = (&self.connections[connection], &self.waiters[replay]);
        record.capacity > 1
            && replay.serial <= record.last_earlier_waiter
            && record.tag == replay.tag
    }

    /// Sets the timer for a connection's TTL, unless it carries one lease at a time.
    pub(super) fn watch_age(&mut self, key: usize, actions: &mut Vec<Action<T>>) {
        let record = &self.connections[key];
        if record.capacity != 1 {
            self.aging.set(key, record.ttl.map(|ttl| ttl.renews));
            self.arm_timer(actions);
        }
    }

    /// A connection that can be shared is near its TTL, or has reached it. The caller must serve
    /// the claims afterwards.
    pub(super) fn handle_aging(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let record = &self.connections[key];
        self.aging.set(key, record.ttl.map(|ttl| ttl.ends()).filter(|&ends| now < ends));
        if matches!(record.state, State::Leased { .. }) && !record.is_retired() {
            let route = record.route;
            self.replace_if_old(key, now);
            self.retire_if_past_ttl(key, now);
            self.review(route, now, actions);
        }
    }

    /// Retires a leased connection whose TTL has ended, and returns whether it did. The timer may
    /// be late, so this is also asked before each stream.
    pub(super) fn retire_if_past_ttl(&mut self, key: usize, now: Instant) -> bool {
        let is_past = self.connections[key].is_past_ttl(now);
        if is_past {
            self.connections.set_outlook(&mut self.routes, key, Outlook::Retired(CloseReason::Ttl));
        }
        is_past
    }

    fn find_shared(
        &mut self,
        route: usize,
        tag: Option<&T::Tag>,
        near: Option<usize>,
        now: Instant,
    ) -> Option<usize> {
        loop {
            let key = self.routes[route].holdings.best_shared(&self.connections, tag, near)?;
            if !self.retire_if_past_ttl(key, now) {
                return Some(key);
            }
        }
    }

    fn opening_for_replay(&self, key: usize, now: Instant) -> Option<Opening> {
        let route = &self.routes[key];
        let replay = route.queue.replays().first().filter(|&it| !self.waiters[it].is_exclusive)?;
        let connection = self
            .connections
            .all_shared(&route.holdings, self.waiters[replay].tag.as_ref())
            .find(|&it| self.suits_replay(it, replay) && !self.connections[it].is_past_ttl(now))?;
        Some(Opening { connection, takers: Takers { first: replay, newest: replay } })
    }

    /// The opening of the route's `first` waiter, or else of the one that has waited longest.
    fn opening_for_ordinary(&self, key: usize, first: usize, now: Instant) -> Option<Opening> {
        let route = &self.routes[key];
        let tags = std::iter::once(None).chain(route.holdings.shared_tags().map(Some));
        let openings = tags.filter_map(|tag| {
            let mut takers = route.queue.takers_of_stream(tag)?;
            if self.waiters[takers.first].is_exclusive {
                return None;
            }
            if self.waiters[takers.newest].is_exclusive {
                takers.newest = takers.first;
            }
            let connection = match tag {
                None if route.is_steered() => self.steered_stream(takers.first, now)?,
                _ => route.holdings.best_shared(&self.connections, tag, None)?,
            };
            Some(Opening { connection, takers })
        });
        openings.min_by_key(|opening| {
            let waiter = &self.waiters[opening.takers.first];
            (opening.takers.first != first, waiter.since, waiter.serial)
        })
    }
}
