//! Leases end, and a connection that has none is offered to the waiters.

use std::time::{Duration, Instant};

use super::Pool;
use super::fairness::Taking;
use crate::records::{Claim, Outlook, State};
use crate::{Action, CloseReason, IdleTerms, LeaseId, Types};

/// What becomes of a connection that is free to be leased afresh.
enum Fate {
    Serve(usize),
    Idle,
    /// Its slot goes to this route's claim.
    Yield(usize, Claim, Taking),
    Close(CloseReason),
}

impl<T: Types> Pool<T> {
    /// A lease has ended, and its connection can serve another.
    ///
    /// Returns when to call [`handle_idle_timeout`](Self::handle_idle_timeout), if the connection
    /// is idle now.
    pub fn release(
        &mut self,
        id: LeaseId,
        terms: IdleTerms,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let key = self.connections.leases().find(id)?.connection;
        self.routes[self.connections[key].route].idle_life = Some(terms.life);
        self.note_answer(id.key, now);
        self.give_back(id.key, terms, now, actions)
    }

    /// As [`release`](Self::release), for a connection that was last used `quiet_for` ago. The
    /// peer's clock has been running since then, so only the rest of its idle life is left.
    pub fn hand_back(
        &mut self,
        id: LeaseId,
        terms: IdleTerms,
        quiet_for: Duration,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let key = self.connections.leases().find(id)?.connection;
        let route = self.connections[key].route;
        let whole = self.routes[route].idle_life.map_or(terms.life, |life| life.min(terms.life));
        let life = whole.saturating_sub(quiet_for);
        if life.is_zero() && self.connections[key].leases.len() == 1 {
            self.close_connection(key, CloseReason::IdleTimeout, now, actions);
            self.reconcile(route, now, actions);
            return None;
        }
        self.give_back(id.key, IdleTerms { life, ..terms }, now, actions)
    }

    /// A lease is meant to last, so its end is also counted apart from those of ordinary ones.
    pub fn mark_long_lived(&mut self, id: LeaseId) {
        self.connections.mark_long_lived(id);
    }

    fn give_back(
        &mut self,
        lease: usize,
        terms: IdleTerms,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let key = self.connections.leases()[lease].connection;
        self.replace_if_old(key, now);
        if self.connections[key].leases.len() == 1 {
            return self.offer(key, terms, now, actions);
        }
        // The connection goes on without this slot, which is free for the best claim.
        let route = self.connections[key].route;
        self.end_lease(lease, now);
        self.widen_for_surge(route, now, actions);
        self.reconcile(route, now, actions);
        None
    }

    /// A connection that is leased this close to its end will be missed when it has gone.
    pub(super) fn replace_if_old(&mut self, key: usize, now: Instant) {
        let record = &self.connections[key];
        let is_old = record.ttl.is_some_and(|ttl| ttl.renews <= now && now < ttl.ends());
        if is_old && record.outlook == Outlook::Sound {
            self.routes[record.route].replacements += 1;
            self.connections.set_outlook(&mut self.routes, key, Outlook::Replaced);
        }
    }

    /// Ends every lease of a connection.
    pub(super) fn end_leases(&mut self, key: usize, now: Instant) {
        while let Some(lease) = self.connections[key].leases.front() {
            self.end_lease(lease, now);
        }
    }

    fn end_lease(&mut self, key: usize, now: Instant) {
        let lease = &self.connections.leases()[key];
        let route = self.connections[lease.connection].route;
        let held = now.saturating_duration_since(lease.since);
        let is_long_lived = lease.is_long_lived;
        self.connections.remove_lease(&mut self.routes, key);
        self.routes[route].rhythm.handle_release(now);
        self.turns.handle_release(&self.routes[route], now);
        self.count(route, |count| {
            count.releases += 1;
            count.lease_time = count.lease_time.saturating_add(held);
            if is_long_lived {
                count.long_lived_releases += 1;
                count.long_lived_time = count.long_lived_time.saturating_add(held);
            }
        });
    }

    /// Decides what becomes of a connection that has just opened, whose last lease is ending, or
    /// that is idle and serves again. Returns when to check it, if it is idle then.
    pub(super) fn offer(
        &mut self,
        key: usize,
        terms: IdleTerms,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let (id, route) = (self.connections.id(key), self.connections[key].route);
        match self.fate(key, now) {
            Fate::Close(reason) => self.close_connection(key, reason, now, actions),
            Fate::Yield(heir, claim, taking) => {
                self.take(taking, heir, claim.purpose, now, actions)
            }
            Fate::Serve(waiter) => {
                self.end_leases(key, now);
                self.serve(waiter, key, now, actions);
            }
            Fate::Idle if matches!(self.connections[key].state, State::Idle { .. }) => {}
            Fate::Idle => {
                self.end_leases(key, now);
                self.connections.set_idle(&mut self.routes, key, terms.life, now);
                if terms.nearly_spent {
                    self.connections.set_expiring(&mut self.routes, key);
                }
            }
        }
        self.reconcile(route, now, actions);
        self.connections.find(id)?.next_check()
    }

    /// Offers a connection whose pause or probe may have ended, if it is idle.
    pub(super) fn offer_again(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let record = &self.connections[key];
        let State::Idle { life, .. } = record.state else { return };
        match record.expiry(now.saturating_duration_since(record.since), now) {
            Some(reason) => self.close_connection(key, reason, now, actions),
            // If the connection stays idle, the timer that it has is still right.
            None => _ = self.offer(key, IdleTerms { life, nearly_spent: false }, now, actions),
        }
    }

    fn fate(&mut self, key: usize, now: Instant) -> Fate {
        let record = &self.connections[key];
        let (route, queue) = (record.route, &self.routes[record.route].queue);
        let is_new = matches!(record.state, State::Connecting { .. });
        if self.closed {
            return Fate::Close(CloseReason::Shutdown);
        }
        if let Outlook::Retired(reason) = record.outlook {
            return Fate::Close(reason);
        }
        if self.is_over_a_limit(route) {
            return Fate::Close(CloseReason::OverLimit);
        }
        if self.owes_a_slot(route) {
            return Fate::Close(CloseReason::MadeRoom);
        }
        if queue.len() == 0 && self.routes[route].lane.settings.has_ended {
            return Fate::Close(CloseReason::OnDemand);
        }
        if !is_new && record.is_past_ttl(now) {
            return Fate::Close(CloseReason::Ttl);
        }
        if queue.waiting() == 0 || !record.is_serving() {
            return Fate::Idle;
        }
        if let Some(replay) = queue.replays().first()
            && (is_new || self.suits_replay(key, replay))
        {
            return Fate::Serve(replay);
        }
        let Some(takers) = queue.takers_of_whole(record.tag.as_ref()) else { return Fate::Idle };
        // The route's first waiter cannot use this one and has no dial, as no slot is free. Serving
        // those behind it would starve it.
        if queue.first() != Some(takers.first) && self.lacks_a_slot(route, now) {
            return Fate::Close(CloseReason::MadeRoom);
        }
        if !is_new && let Some((heir, claim, taking)) = self.heir(key, now) {
            return Fate::Yield(heir, claim, taking);
        }
        if self.routes[route].is_steered() {
            // A new connection is where its dial could get to, or is a scout's and wanted there.
            if !is_new && self.yields_to_scout(key) {
                return Fate::Close(CloseReason::MadeRoom);
            }
            if !is_new && self.is_passed_over(key, takers.first) {
                return Fate::Idle;
            }
            self.note_steered(key, now);
        }
        Fate::Serve(self.choose(takers, now))
    }
}
