//! Dials start, and end in a connection, a failure or an abort.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::Pool;
use super::fairness::Taking;
use crate::records::{DialFailure, Purpose, State};
use crate::signs::Standing;
use crate::{Action, Capacity, CloseReason, ConnectionId, IdleTerms, Opened, Types};

impl<T: Types> Pool<T> {
    /// A dial has finished. If it had been aborted, the connection is closed.
    ///
    /// Returns when to call [`handle_idle_timeout`](Self::handle_idle_timeout), if it is idle now.
    pub fn handle_dialed(
        &mut self,
        id: ConnectionId,
        opened: Opened<T::Handle>,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let Some(state) = self.connections.state(id) else {
            actions.push(Action::Close(opened.home, CloseReason::MadeRoom));
            return None;
        };
        let State::Connecting { .. } = state else { return None };
        self.connections.set_opened(id.key, opened, self.waiters.last_serial(), now);
        self.watch_age(id.key, actions);
        let record = &self.connections[id.key];
        let (key, began) = (record.route, record.since);
        let took = now.saturating_duration_since(began);

        self.abort_stuck_dials(key, began, actions);
        self.dial_time = self.dial_time - self.dial_time / 8 + took / 8;
        let route = &mut self.routes[key];
        route.reach.handle_success(began, now);
        route.capacity = Capacity::of(opened.capacity);
        route.width = if opened.capacity == 1 { 1 } else { opened.width };
        actions.extend(route.failure.take().map(|failure| Action::DropError(failure.error)));
        let life = route.idle_life.unwrap_or(opened.idle_life);
        self.offer(id.key, IdleTerms { life, nearly_spent: false }, now, actions)
    }

    /// A dial has failed. Waiters fail with it only if the route has nothing open to wait for.
    pub fn handle_dial_failed(
        &mut self,
        id: ConnectionId,
        error: T::Error,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let Some((key, began)) = self.end_failed_dial(id, error, false, now, actions) else {
            return;
        };
        let patience = self.patience(key);
        let route = &mut self.routes[key];
        // Where one dial stands for many waiters, a single mishap must not fail them all.
        let deserves_second_dial = route.capacity != Capacity::Single
            && route.hopeless() > 1
            && route.reach.standing() != Standing::Doubted;
        route.reach.handle_failure(began, false, now);
        // A probe that renewed this dial is no reason to wait, or the wait would never end.
        let is_last = route.holdings.dials().front().is_none_or(|next| {
            self.connections[next].since.saturating_duration_since(began) >= patience
        });
        let doomed = match (deserves_second_dial, is_last) {
            (true, _) => 0,
            (false, true) => route.hopeless(),
            (false, false) => 1,
        };
        self.doom(key, doomed);
        self.reconcile(key, now, actions);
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
        let Some((key, began)) = self.end_failed_dial(id, error, true, now, actions) else {
            return;
        };
        let route = &mut self.routes[key];
        route.reach.handle_failure(began, true, now);
        // The last dial of a burst acts for all, so that one descriptor is freed at a time.
        let is_last = route.holdings.dials().is_empty() && route.queue.waiting() > 0;
        let may_dial = self.has_slot_on(key);
        let idle = self.oldest_unprotected().filter(|_| is_last && may_dial);
        let doomed = if is_last && idle.is_none() { self.routes[key].hopeless() } else { 0 };
        self.doom(key, doomed);
        if let Some(idle) = idle {
            let taking = Taking::Connection { key: idle, is_turn: false };
            self.take(taking, key, Purpose::Dial, now, actions);
        }
        self.reconcile(key, now, actions);
    }

    /// The caller must review the route afterwards.
    pub(super) fn dial(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        // Those before the newest waiter have most often had their dials.
        let newest = self.routes[key].queue.ordinary().newest();
        self.dial_avoiding(key, newest.and_then(|it| self.waiters[it].avoid()), now, actions);
    }

    /// As `dial`, to another address than `avoid` if there is one.
    pub(super) fn dial_avoiding(
        &mut self,
        key: usize,
        avoid: Option<SocketAddr>,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        // A caller that has waited long can wait as long again, so a host whose handshakes are
        // slow gets longer and longer chances, also in a crowd of dead ones.
        let first = self.routes[key].queue.first().map(|waiter| self.waiters[waiter].since);
        let waited = first.map_or(Duration::ZERO, |since| now.saturating_duration_since(since));
        let chance_ends = now + self.patience(key).max(waited);
        let (state, aim) =
            (State::Connecting { chance_ends, is_scout: false }, self.aim(key, avoid, now));
        let connection = self.connections.add_dial(&mut self.routes, key, state, now);
        self.count(key, |count| count.dials += 1);
        let route = &mut self.routes[key];
        route.reach.handle_dial(now);
        route.replacements = route.replacements.saturating_sub(1);
        actions.push(Action::Dial(self.connections.id(connection), route.name.clone(), aim));
        // A further claim goes to the back, so that routes take turns.
        self.claims.file(key, None);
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

    /// A dial that `began` has succeeded. Those that began long before it are stuck, and would hold
    /// their waiters up. So may be the probes that renewed it, which were sent into the outage.
    fn abort_stuck_dials(&mut self, key: usize, began: Instant, actions: &mut Vec<Action<T>>) {
        let patience = self.patience(key);
        while let Some(oldest) = self.routes[key].holdings.dials().front()
            && began.saturating_duration_since(self.connections[oldest].since) >= patience
        {
            self.abort(oldest, actions);
        }
        while self.routes[key].reach.standing() == Standing::Doubted
            && let Some(newest) = self.routes[key].holdings.dials().back()
            && self.connections[newest].since.saturating_duration_since(began) >= patience
        {
            self.abort(newest, actions);
        }
    }

    /// Returns the dial's route and when it began, unless its id is stale or it is a scout.
    fn end_failed_dial(
        &mut self,
        id: ConnectionId,
        error: T::Error,
        is_ours: bool,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<(usize, Instant)> {
        let Some(State::Connecting { is_scout, .. }) = self.connections.state(id) else {
            actions.push(Action::DropError(error));
            return None;
        };
        let record = self.connections.remove(&mut self.routes, id.key);
        if is_scout {
            self.count(record.route, |count| count.aborted_dials += 1);
            actions.push(Action::DropError(error));
            if !is_ours {
                self.blame_scouted(record.route, now);
            }
            self.reconcile(record.route, now, actions);
            return None;
        }
        self.count(record.route, |count| count.failed_dials += 1);
        let route = &mut self.routes[record.route];
        route.replacements = 0;
        match &mut route.failure {
            Some(last) => {
                actions.push(Action::DropError(std::mem::replace(&mut last.error, error)))
            }
            None => route.failure = Some(DialFailure { error, doomed: 0, doomed_warm_ups: 0 }),
        }
        Some((record.route, record.since))
    }

    /// Has the next review tell the dial's error to `count` more waiters, and to every warm-up.
    fn doom(&mut self, key: usize, count: usize) {
        let route = &mut self.routes[key];
        if let Some(failure) = &mut route.failure {
            failure.doomed += count;
            failure.doomed_warm_ups = route.queue.warm_ups().len();
        }
    }
}
