//! A connection gets no lease while its peer is asked whether it is alive.
//!
//! A live peer answers in one round trip, which is sooner than a dial ends. So waiters hope for that
//! answer at first, and a timeout on a sound connection costs no dial.

use std::time::Instant;

use super::Pool;
use crate::{Action, ConnectionId, LeaseId, Types, earliest};

impl<T: Types> Pool<T> {
    /// The holder of a lease is giving up, and the driver has asked the silent peer for a sign of
    /// life. Call this before [`handle_give_up`](Self::handle_give_up). The driver must later call
    /// [`handle_probe_answered`](Self::handle_probe_answered), or retire or remove the connection.
    pub fn handle_probe(&mut self, id: LeaseId, now: Instant, actions: &mut Vec<Action<T>>) {
        let Some(&lease) = self.connections.leases().find(id) else { return };
        let route = self.connections[lease.connection].route;
        // A caller that leaves before an answer is due casts no doubt, and must not delay the next.
        if self.routes[route].load.is_ample(now.saturating_duration_since(lease.since)) {
            self.connections.set_withheld(&mut self.routes, lease.connection, true);
            self.routes[route].last_withheld = Some(now);
            self.reconcile(route, now, actions);
        }
    }

    /// The peer of a connection that was probed has shown life.
    pub fn handle_probe_answered(
        &mut self,
        id: ConnectionId,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let Some(record) = self.connections.find(id).filter(|it| it.is_withheld) else { return };
        let route = record.route;
        self.connections.set_withheld(&mut self.routes, id.key, false);
        self.offer_again(id.key, now, actions);
        self.reconcile(route, now, actions);
    }

    /// Until when the route starts no dial, as a connection that is withheld may come back.
    pub(super) fn hopes_for_withheld_until(&self, key: usize) -> Option<Instant> {
        let route = &self.routes[key];
        // A replay takes only a new connection.
        if !route.holdings.has_withheld() || route.queue.replays().len() > 0 {
            return None;
        }
        let patience = self.patience(key);
        let of_waiter = route.queue.first().map(|first| {
            let (since, deadline) = (self.waiters[first].since, self.waiters[first].deadline);
            let spare = deadline.map(|it| it.saturating_duration_since(since) / SPARE_ONE_IN);
            since + spare.map_or(patience, |spare| spare.min(patience))
        });
        earliest(route.last_withheld.map(|since| since + patience), of_waiter)
    }
}

/// A waiter spends at most this part of its time on hope, and keeps the rest for a dial and an answer.
const SPARE_ONE_IN: u32 = 4;
