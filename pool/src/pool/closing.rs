//! Connections expire, are retired and are removed.

use std::time::{Duration, Instant};

use super::Pool;
use crate::records::{Connection, Outlook, State};
use crate::{Action, CloseReason, ConnectionId, Types};

impl<T: Types> Pool<T> {
    /// The driver has closed an open connection, which ends all its leases. A grant for it may be
    /// on its way: the driver must notice, and bring that waiter back as
    /// [`Entry::Requeue`](crate::Entry::Requeue).
    pub fn remove(
        &mut self,
        id: ConnectionId,
        reason: CloseReason,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let Some(State::Leased { .. } | State::Idle { .. }) = self.connections.state(id) else {
            return;
        };
        // One connection is one piece of evidence, however many leases it had.
        if let Some(lease) = self.connections[id.key].leases.front() {
            match reason {
                CloseReason::FoundDead => self.note_silence(lease, now, actions),
                CloseReason::ServerDeclined
                | CloseReason::UseLimit
                | CloseReason::Upgraded
                | CloseReason::ClientDeclined => self.note_answer(lease, now),
                _ => {}
            }
        }
        self.back_off_if_unused(id.key, STILLBORN_WITHIN, now);
        let route = self.forget(id.key, reason, now).route;
        self.reconcile(route, now, actions);
    }

    /// An open connection is to get no further lease. An [`Action::Close`] with the first reason
    /// given follows when it has none, which may be at once.
    pub fn retire(
        &mut self,
        id: ConnectionId,
        reason: CloseReason,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let Some(record) = self.connections.find(id).filter(|it| !it.is_retired()) else { return };
        let route = record.route;
        match record.state {
            State::Connecting { .. } => return,
            State::Leased { .. } => {
                self.back_off_if_paused(id.key, now);
                self.connections.set_outlook(&mut self.routes, id.key, Outlook::Retired(reason));
            }
            State::Idle { .. } => {
                self.back_off_if_unused(id.key, STILLBORN_WITHIN, now);
                self.close_connection(id.key, reason, now, actions);
            }
        }
        self.reconcile(route, now, actions);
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
        } else if record.next_check().is_some_and(|renews| renews <= now) {
            self.connections.set_expiring(&mut self.routes, id.key);
        }
        self.reconcile(route, now, actions);
        self.connections.find(id)?.next_check()
    }

    /// The connection must be idle, new, or at the end of its last lease. The caller must
    /// reconcile the route afterwards.
    pub(super) fn close_connection(
        &mut self,
        key: usize,
        reason: CloseReason,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        if matches!(reason, CloseReason::IdleTimeout | CloseReason::Ttl) {
            self.back_off_if_unused(key, SHORTEST_USEFUL_LIFE, now);
        }
        let record = self.forget(key, reason, now);
        actions.extend(record.home.map(|home| Action::Close(home, reason)));
    }

    /// Connections that end young and unused must not make `min_idle` dial in a loop.
    fn back_off_if_unused(&mut self, key: usize, within: Duration, now: Instant) {
        let record = &self.connections[key];
        if record.went_unused_within(within, now) {
            self.routes[record.route].reach.back_off(now);
        }
    }

    /// Connections that end while they are paused must not make waiters dial in a loop.
    fn back_off_if_paused(&mut self, key: usize, now: Instant) {
        let record = &self.connections[key];
        if record.capacity == 0 && !record.is_retired() {
            self.routes[record.route].reach.back_off(now);
        }
    }

    fn forget(&mut self, key: usize, reason: CloseReason, now: Instant) -> Connection<T> {
        let oldest_lease = self.connections[key].leases.front();
        let idle_before = oldest_lease.and_then(|it| self.connections.leases()[it].idle_before);
        self.back_off_if_paused(key, now);
        self.end_leases(key, now);
        self.aging.set(key, None);
        let record = self.connections.remove(&mut self.routes, key);
        self.settle_reserve(record.route);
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
        if route.slots() == 0 && is_in_use && !is_given_up && !self.claims.is_empty() {
            route.replacements = 1;
        }
        self.count(record.route, |count| {
            count.closes.add(reason);
            if reason == CloseReason::FoundDead {
                count.idle_before_found_dead += idle_before.unwrap_or_default();
            }
        });
        record
    }
}

/// A route whose requests follow one another this closely is in use.
const IN_USE_WITHIN: Duration = Duration::from_secs(5);
/// An unused connection that ends this soon counts like a failed dial.
const STILLBORN_WITHIN: Duration = Duration::from_secs(1);
/// So does an unused connection that expires this soon. That is well under the
/// shortest `Keep-Alive: timeout`.
const SHORTEST_USEFUL_LIFE: Duration = Duration::from_millis(100);
