//! Dials start, and end in a connection, a failure or an abort.

use std::time::{Duration, Instant};

use super::Pool;
use super::sharing::Taking;
use crate::records::{State, Ttl, lead};
use crate::{Action, CloseReason, ConnectionId, Home, IdleTerms, Types};

impl<T: Types> Pool<T> {
    /// A dial has finished. The connection may live for `ttl`, and stay idle for `idle_life` unless
    /// a release on its route has said otherwise. If the dial was aborted, the connection is closed.
    ///
    /// Returns when to call [`handle_idle_timeout`](Self::handle_idle_timeout), if it is idle now.
    pub fn handle_dialed(
        &mut self,
        id: ConnectionId,
        home: Home<T::Handle>,
        ttl: Duration,
        idle_life: Duration,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let Some(state) = self.connections.state(id) else {
            actions.push(Action::Close(home, CloseReason::MadeRoom));
            return None;
        };
        let State::Connecting { .. } = state else { return None };
        let record = &mut self.connections[id.key];
        record.home = Some(home);
        record.ttl = now.checked_add(ttl).map(|ends| Ttl {
            ends,
            renews: ends - lead(ttl),
            replaced: false,
        });
        let (key, began) = (record.route, record.since);
        let took = now.saturating_duration_since(began);

        // Dials that this one has overtaken by so much are stuck, and would hold their waiters up.
        let patience = self.patience(key);
        while let Some(oldest) = self.routes[key].connecting.front()
            && began.saturating_duration_since(self.connections[oldest].since) >= patience
        {
            self.abort(oldest, actions);
        }
        self.dial_time = self.dial_time - self.dial_time / 8 + took / 8;
        let route = &mut self.routes[key];
        route.reach.handle_success(began, now);
        actions.extend(route.dial_error.take().map(Action::DropError));
        let life = route.idle_life.unwrap_or(idle_life);
        self.offer(id, IdleTerms { life, nearly_spent: false }, now, actions)
    }

    /// A dial has failed. Waiters fail with it only if the route has nothing open to wait for.
    pub fn handle_dial_failed(
        &mut self,
        id: ConnectionId,
        error: T::Error,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let Some((key, began)) = self.end_failed_dial(id, error, actions) else { return };
        let patience = self.patience(key);
        let route = &mut self.routes[key];
        route.reach.handle_failure(began, false, now);
        // A probe that renewed this dial is no reason to wait, or the wait would never end.
        let is_last = route.connecting.front().is_none_or(|next| {
            self.connections[next].since.saturating_duration_since(began) >= patience
        });
        route.doomed = if is_last { route.hopeless() } else { route.doomed + 1 };
        route.doomed_warm_ups = route.warm_ups.len();
        self.settle(key, now, actions);
    }

    /// A dial has failed because the process has no descriptor left. If a waiter has no other hope,
    /// an idle connection is closed and the dial is tried again.
    pub fn handle_dial_starved(
        &mut self,
        id: ConnectionId,
        error: T::Error,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let Some((key, began)) = self.end_failed_dial(id, error, actions) else { return };
        let route = &mut self.routes[key];
        route.reach.handle_failure(began, true, now);
        route.doomed_warm_ups = route.warm_ups.len();
        // The last dial of a burst acts for all, so that one descriptor is freed at a time.
        if route.connecting.is_empty() && route.waiting() > 0 {
            let may_dial = route.held() < route.limit(&self.limits) && self.has_room();
            let idle = self.connections.all_idle().next().filter(|_| may_dial);
            match idle {
                Some(idle) => {
                    self.take(Taking::Connection { key: idle, is_turn: false }, key, now, actions)
                }
                None => self.routes[key].doomed = self.routes[key].hopeless(),
            }
        }
        self.settle(key, now, actions);
    }

    /// The caller must review the route afterwards.
    pub(super) fn dial(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        // A caller that has waited long can wait as long again, so a host whose handshakes are
        // slow gets longer and longer chances, also in a crowd of dead ones.
        let first = self.routes[key].first_waiter().map(|waiter| self.waiters[waiter].since);
        let waited = first.map_or(Duration::ZERO, |since| now.saturating_duration_since(since));
        let chance_ends = now + self.patience(key).max(waited);
        let connection = self.connections.add(&mut self.routes, key, chance_ends, now);
        self.count(key, |count| count.dials += 1);
        let route = &mut self.routes[key];
        route.reach.handle_dial(now);
        route.replacements = route.replacements.saturating_sub(1);
        actions.push(Action::Dial(self.connections.id(connection), route.name.clone()));
        // A further claim goes to the back, so that routes take turns.
        self.claims.file(key, &mut route.claim, None);
    }

    /// The caller must review the dial's route afterwards.
    pub(super) fn abort(&mut self, dial: usize, actions: &mut Vec<Action<T>>) {
        actions.push(Action::Abort(self.connections.id(dial)));
        let route = self.connections.remove(&mut self.routes, dial).route;
        self.count(route, |count| count.aborted_dials += 1);
    }

    /// How long a dial of `route` may take before it is overdue.
    pub(super) fn patience(&self, route: usize) -> Duration {
        self.routes[route].reach.patience(self.dial_time)
    }

    /// Returns the dial's route and when it began, unless its id is stale.
    fn end_failed_dial(
        &mut self,
        id: ConnectionId,
        error: T::Error,
        actions: &mut Vec<Action<T>>,
    ) -> Option<(usize, Instant)> {
        let Some(State::Connecting { .. }) = self.connections.state(id) else {
            actions.push(Action::DropError(error));
            return None;
        };
        let record = self.connections.remove(&mut self.routes, id.key);
        self.count(record.route, |count| count.failed_dials += 1);
        let route = &mut self.routes[record.route];
        route.replacements = 0;
        actions.extend(route.dial_error.replace(error).map(Action::DropError));
        Some((record.route, record.since))
    }
}
