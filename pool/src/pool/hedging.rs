//! A copy of a late request gets a second lease, if that costs no other request anything.
//!
//! A copy is no waiter. It has its lease at once or not at all, and its driver asks again later.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::Pool;
use super::needs::Permission;
use super::steering::{Pick, Takes, Wish};
use crate::records::{Lease, Need};
use crate::{Action, Grant, HedgeTerms, LeaseId, Types};

impl<T: Types> Pool<T> {
    /// Grants a lease for a copy of the request on `original`, on another connection of its route,
    /// and takes that out of the route's budget.
    ///
    /// There is none while the route has a waiter. If all that is missing is a connection, one is
    /// opened as far as `terms` allow. It is free for any demand, so the driver must ask again.
    pub fn lease_for_hedge(
        &mut self,
        original: LeaseId,
        terms: HedgeTerms,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Grant<T::Handle>> {
        let original = *self.connections.leases().find(original)?;
        let key = self.connections[original.connection].route;
        let route = &mut self.routes[key];
        let tariff = if terms.spares_retries { self.tariff.sparing_retries() } else { self.tariff };
        if self.closed || route.queue.waiting() > 0 || !route.budget.covers(tariff, now) {
            return None;
        }
        let grant = loop {
            let Some(connection) = self.place_for_copy(&original, now) else { break None };
            if let Some(idle_for) = self.check_age(connection, now, actions) {
                break Some(self.grant_copy(&original, connection, idle_for, now));
            }
        };
        if grant.is_none() && terms.may_dial && self.may_dial_for_copy(key, now) {
            self.dial_avoiding(key, self.peer_of(original.connection), now, actions);
            self.review(key, now, actions);
        }
        self.reconcile(key, now, actions);
        grant
    }

    /// The copy on `lease` has answered, and the caller gets that answer.
    pub fn handle_hedge_won(&mut self, lease: LeaseId) {
        if let Some(lease) = self.connections.leases().find(lease) {
            self.count(self.connections[lease.connection].route, |count| count.hedges_won += 1);
        }
    }

    /// The request on `lease` has lost its race. Returns whether the lease may go on until the answer
    /// has come, which saves the connection.
    ///
    /// Some answers never come, so losers are kept below half of each limit, though one is
    /// always allowed.
    pub fn let_loser_linger(&mut self, lease: LeaseId) -> bool {
        let connections = &self.connections;
        let route_of = |id| Some(connections[connections.leases().find(id)?.connection].route);
        let Some(route) = route_of(lease) else { return false };
        self.losers.retain(|&loser| route_of(loser).is_some());
        let on_route = self.losers.iter().filter(|&&loser| route_of(loser) == Some(route)).count();
        let share = |limit: usize| (limit.saturating_sub(1) / 2).clamp(1, MOST_LOSERS);
        let may_linger = on_route < share(self.routes[route].limit(&self.limits))
            && self.losers.len() < share(self.limits.max_total);
        if may_linger {
            self.losers.push(lease);
        }
        may_linger
    }

    fn grant_copy(
        &mut self,
        original: &Lease,
        connection: usize,
        idle_for: Duration,
        now: Instant,
    ) -> Grant<T::Handle> {
        let route = self.connections[connection].route;
        self.routes[route].budget.spend(self.tariff, now);
        self.count(route, |count| count.hedges += 1);
        self.note_steered(connection, now);
        let lease = Lease::new(connection, now, Some(idle_for), Duration::ZERO);
        self.grant(lease, self.connections[original.connection].tag.clone(), false)
    }

    /// The best connection for a copy, unless a dial can be expected to bring a better one.
    fn place_for_copy(&self, original: &Lease, now: Instant) -> Option<usize> {
        let Pick { connection, is_second_best } = self.best_for_copy(original.connection, now)?;
        let record = &self.connections[connection];
        // If a dial has led here, another would most likely do the same.
        let is_fresh = record.uses == 0 && record.since >= original.since;
        let waits = is_second_best && !is_fresh && self.expects_dial(record.route, now);
        (!waits).then_some(connection)
    }

    fn best_for_copy(&self, busy: usize, now: Instant) -> Option<Pick> {
        let record = &self.connections[busy];
        let (tag, near) = (record.tag.as_ref(), record.home.map(|home| home.owner));
        let (route, may_stream) = (&self.routes[record.route], self.has_spare_slot(record.route));
        let pick = |connection| Pick { connection, is_second_best: false };
        let best = if route.is_steered() && !route.holdings.has_idle_with(tag) {
            let takes = if may_stream && tag.is_none() { Takes::Either } else { Takes::Idle };
            let wish =
                Wish { near, avoid: self.peer_of(busy), not_on: Some(busy), ..Wish::new(takes) };
            self.best_steered(record.route, &wish, now)
        } else {
            route.holdings.best_idle(&self.connections, tag, near, self.order).map(pick)
        };
        best.or_else(|| {
            let mut shared = self.connections.all_shared(&route.holdings, tag);
            shared.find(|&other| may_stream && other != busy).map(pick)
        })
    }

    /// Before a route is steered, all its connections go to one address.
    fn peer_of(&self, connection: usize) -> Option<SocketAddr> {
        let record = &self.connections[connection];
        let route = &self.routes[record.route];
        route.addresses().map_or(route.peer, |all| Some(all[usize::from(record.address)].peer))
    }

    fn expects_dial(&self, key: usize, now: Instant) -> bool {
        match self.routes[key].holdings.dials().front() {
            Some(dial) => now < self.connections[dial].since + self.patience(key),
            None => self.may_dial_for_copy(key, now),
        }
    }

    /// Whether the route has a free slot that no route wants.
    fn has_spare_slot(&self, key: usize) -> bool {
        self.has_slot_on(key) && self.claims.is_empty()
    }

    /// One dial at a time, so that a stall which makes many requests late does not double the pool.
    fn may_dial_for_copy(&self, key: usize, now: Instant) -> bool {
        self.routes[key].holdings.dials().is_empty()
            && self.has_spare_slot(key)
            && self.permission(key, Need::Standby, now) == Permission::Now
    }
}

/// Bounds the work of a look through them.
const MOST_LOSERS: usize = 512;
