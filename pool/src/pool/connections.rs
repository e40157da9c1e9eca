//! Connections are released, offered to waiters, expired and removed.

use std::time::{Duration, Instant};

use super::Pool;
use super::sharing::Taking;
use crate::records::{Connection, Lease, State, lead};
use crate::{Action, CloseReason, ConnectionId, Grant, IdleTerms, Types, earliest};

impl<T: Types> Pool<T> {
    /// A lease has ended, and the connection can serve another.
    ///
    /// Returns when to call [`handle_idle_timeout`](Self::handle_idle_timeout), if it is idle now.
    #[inline]
    pub fn release(
        &mut self,
        id: ConnectionId,
        terms: IdleTerms,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let Some(State::Leased(_)) = self.connections.state(id) else { return None };
        self.routes[self.connections[id.key].route].idle_life = Some(terms.life);
        self.note_answer(id.key, now);
        self.replace_if_old(id.key, now);
        self.offer(id, terms, now, actions)
    }

    /// As [`release`](Self::release), for a connection that was last used `quiet_for` ago. The
    /// peer's clock has been running since then, so only the rest of its idle life is left.
    pub fn hand_back(
        &mut self,
        id: ConnectionId,
        terms: IdleTerms,
        quiet_for: Duration,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let Some(State::Leased(_)) = self.connections.state(id) else { return None };
        let route = self.connections[id.key].route;
        let whole = self.routes[route].idle_life.map_or(terms.life, |life| life.min(terms.life));
        if quiet_for < whole {
            self.replace_if_old(id.key, now);
            return self.offer(id, IdleTerms { life: whole - quiet_for, ..terms }, now, actions);
        }
        self.close_connection(id.key, CloseReason::IdleTimeout, now, actions);
        self.settle(route, now, actions);
        None
    }

    /// The driver has closed an open connection, leased or idle. A grant for it may be on its way:
    /// the driver must notice, and bring that waiter back as [`Entry::Again`](crate::Entry::Again).
    pub fn remove(
        &mut self,
        id: ConnectionId,
        reason: CloseReason,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let Some(State::Leased(_) | State::Idle { .. }) = self.connections.state(id) else {
            return;
        };
        match reason {
            CloseReason::FoundDead => self.note_silence(id.key, now, actions),
            CloseReason::ServerDeclined | CloseReason::UseLimit | CloseReason::ClientDeclined => {
                self.note_answer(id.key, now);
            }
            _ => {}
        }
        let record = self.forget(id.key, reason, now);
        // A server that accepts and then closes must not make `min_idle` dial in a loop.
        if record.went_unused_within(STILLBORN_WITHIN, now) {
            self.routes[record.route].reach.back_off(now);
        }
        self.settle(record.route, now, actions);
    }

    /// Closes the connection if it is idle and has expired, or starts its replacement if it is
    /// about to. Returns when to call again.
    pub fn handle_idle_timeout(
        &mut self,
        id: ConnectionId,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let Some(State::Idle { .. }) = self.connections.state(id) else { return None };
        let record = &self.connections[id.key];
        let route = record.route;
        if let Some(reason) = record.expiry(now.saturating_duration_since(record.since), now) {
            self.close_connection(id.key, reason, now, actions);
        } else if next_check(record).is_some_and(|renews| renews <= now) {
            self.connections.mark_expiring(&mut self.routes, id.key);
        }
        self.settle(route, now, actions);
        self.connections.state(id).and_then(|_| next_check(&self.connections[id.key]))
    }

    #[inline]
    pub(super) fn grant(
        &mut self,
        key: usize,
        tag: Option<T::Tag>,
        lease: Lease,
        now: Instant,
    ) -> Grant<T::Handle> {
        let idle_for = lease.idle_before;
        self.connections.set_state(&mut self.routes, key, State::Leased(lease), now);
        let record = &mut self.connections[key];
        record.uses = record.uses.saturating_add(1);
        record.tag = tag;
        let (route, home) = (record.route, record.home.expect("its dial has finished"));
        self.count(route, |count| count.reuses += u64::from(idle_for.is_some()));
        Grant { connection: self.connections.id(key), home, idle_for }
    }

    /// The caller must settle the route afterwards.
    pub(super) fn close_connection(
        &mut self,
        key: usize,
        reason: CloseReason,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let record = self.forget(key, reason, now);
        // An idle life or a TTL of next to nothing must not make `min_idle` dial in a loop.
        if matches!(reason, CloseReason::IdleTimeout | CloseReason::Ttl)
            && record.went_unused_within(SHORTEST_USEFUL_LIFE, now)
        {
            self.routes[record.route].reach.back_off(now);
        }
        actions.extend(record.home.map(|home| Action::Close(home, reason)));
    }

    /// A connection that is leased this close to its end will be missed when it has gone.
    #[inline]
    fn replace_if_old(&mut self, key: usize, now: Instant) {
        let record = &mut self.connections[key];
        if let Some(ttl) = &mut record.ttl
            && (ttl.renews..ttl.ends).contains(&now)
            && !std::mem::replace(&mut ttl.replaced, true)
        {
            self.routes[record.route].replacements += 1;
        }
    }

    fn forget(&mut self, key: usize, reason: CloseReason, now: Instant) -> Connection<T> {
        self.count_end_of_lease(key, now);
        let is_crowded = self.claims.len() > 0;
        let record = self.connections.remove(&mut self.routes, key);
        // In a crowded pool a slot that is let go is hard to get back, so a route in use keeps its
        // last one.
        let route = &mut self.routes[record.route];
        let is_in_use =
            record.uses > 0 && route.rhythm.gap().is_some_and(|gap| gap < IN_USE_WITHIN);
        let is_given_up = matches!(
            reason,
            CloseReason::MadeRoom
                | CloseReason::OnDemand
                | CloseReason::IdleTimeout
                | CloseReason::OverLimit
        );
        if route.held() == 0 && is_in_use && !is_given_up && is_crowded {
            route.replacements = 1;
        }
        self.count(record.route, |count| {
            count.closes.add(reason);
            if let (CloseReason::FoundDead, State::Leased(lease)) = (reason, record.state()) {
                count.idle_before_found_dead += lease.idle_before.unwrap_or_default();
            }
        });
        record
    }

    #[inline]
    fn count_end_of_lease(&mut self, key: usize, now: Instant) {
        let record = &self.connections[key];
        if let State::Leased(_) = record.state() {
            let held = now.saturating_duration_since(record.since);
            self.routes[record.route].rhythm.handle_release(now);
            self.count(record.route, |count| {
                count.releases += 1;
                count.lease_time = count.lease_time.saturating_add(held);
            });
        }
    }

    /// Decides what becomes of a connection that was just opened or released.
    #[inline]
    pub(super) fn offer(
        &mut self,
        id: ConnectionId,
        terms: IdleTerms,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let (key, route) = (id.key, self.connections[id.key].route);
        let is_new = matches!(self.connections[key].state(), State::Connecting { .. });
        match self.fate(key, is_new, now) {
            Fate::Close(reason) => self.close_connection(key, reason, now, actions),
            Fate::Yield(heir, taking) => self.take(taking, heir, now, actions),
            Fate::Serve(waiter) => {
                self.count_end_of_lease(key, now);
                let waiter = self.waiters.remove(&mut self.routes, waiter);
                let lease = Lease {
                    idle_before: (!is_new).then_some(Duration::ZERO),
                    waited: now.saturating_duration_since(waiter.since),
                };
                let grant = self.grant(key, waiter.tag, lease, now);
                actions.push(Action::Grant(grant, waiter.payload));
            }
            Fate::Idle => {
                self.count_end_of_lease(key, now);
                let expiring = terms.nearly_spent || self.connections[key].is_replaced();
                let state = State::Idle { life: terms.life, expiring };
                self.connections.set_state(&mut self.routes, key, state, now);
            }
        }
        self.settle(route, now, actions);
        self.connections.state(id).and_then(|_| next_check(&self.connections[key]))
    }

    #[inline]
    fn fate(&mut self, key: usize, is_new: bool, now: Instant) -> Fate {
        let record = &self.connections[key];
        let (route_key, route) = (record.route, &self.routes[record.route]);
        if self.closed {
            return Fate::Close(CloseReason::Shutdown);
        }
        if self.is_over_a_limit(route_key) {
            return Fate::Close(CloseReason::OverLimit);
        }
        if let Some(replay) = route.replays.front().filter(|_| is_new) {
            return Fate::Serve(replay);
        }
        if !is_new && record.ttl.is_some_and(|ttl| now >= ttl.ends) {
            return Fate::Close(CloseReason::Ttl);
        }
        let takers = match &record.tag {
            Some(tag) => {
                route.waiters_by_tag.get(tag).and_then(|line| line.front().zip(line.back()))
            }
            None => route.first_ordinary_waiter().zip(route.newest_ordinary_waiter()),
        };
        let Some((first, newest)) = takers else { return Fate::Idle };
        // The route's first waiter cannot use this one and has no dial, as no slot is free. Serving
        // those behind it would starve it.
        if route.first_waiter() != Some(first) && self.lacks_a_slot(route_key, now) {
            return Fate::Close(CloseReason::MadeRoom);
        }
        if !is_new && let Some((heir, taking)) = self.heir(key, now) {
            return Fate::Yield(heir, taking);
        }
        let (waiter, load) = (&self.waiters[first], &mut self.routes[route_key].load);
        if first != newest && load.is_late(waiter.since, waiter.deadline, now) {
            load.handle_overtaking(now);
            return Fate::Serve(newest);
        }
        Fate::Serve(first)
    }
}

enum Fate {
    Serve(usize),
    Idle,
    /// Its slot goes to this route.
    Yield(usize, Taking),
    Close(CloseReason),
}

/// When an idle connection starts to expire or, once it has started, when it ends.
#[inline]
fn next_check<T: Types>(record: &Connection<T>) -> Option<Instant> {
    let State::Idle { life, expiring } = record.state() else { return None };
    let (idle, ttl) = match expiring {
        false => (life - lead(life), record.ttl.map(|ttl| ttl.renews)),
        true => (life, record.ttl.map(|ttl| ttl.ends)),
    };
    earliest(record.since.checked_add(idle), ttl)
}

/// A route whose requests follow one another this closely is in use.
const IN_USE_WITHIN: Duration = Duration::from_secs(5);
/// An unused connection that ends this soon counts like a failed dial.
const STILLBORN_WITHIN: Duration = Duration::from_secs(1);
/// So does one that expires this soon. It is well under the shortest `Keep-Alive: timeout`.
const SHORTEST_USEFUL_LIFE: Duration = Duration::from_millis(100);
