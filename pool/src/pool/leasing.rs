//! Waiters come in, and leave by cancel or timeout.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::{Duration, Instant};

use super::{FAILURES_PER_CALL, Pool};
use crate::records::{Kind, Lease, State, Takers};
use crate::signs::Test;
use crate::{Action, Bottleneck, Demand, Entry, Failure, Grant, Leased, Refusal, Types, WaiterId};

impl<T: Types> Pool<T> {
    /// Asks for a lease on `route`. If routes are shared pointers, it can be named by what
    /// they point to, so that a demand on a known route allocates nothing.
    pub fn lease<Name>(
        &mut self,
        route: &Name,
        demand: Demand<T::Tag>,
        waiter: T::Waiter,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Leased<T>
    where
        Name: Clone + Eq + Hash + Into<T::Route>,
        T::Route: Borrow<Name>,
    {
        if self.closed {
            return Leased::Refused(Refusal::Closed, waiter);
        }
        let (route, entry) = (self.routes.find_or_add(route, now), demand.entry);
        self.routes[route].handle_demand(now);
        let earns_budget = demand.earns_budget;
        let test = if entry == Entry::Replay { Some(Test::New) } else { self.poll_test(route) };
        let found = self.find_connection(route, &demand, test, now, actions);
        let outcome = if let Some((connection, idle_for)) = found {
            let idle_before = Some(idle_for);
            let lease = Lease::new(connection, now, idle_before, Duration::ZERO);
            let grant = self.grant(lease, demand.tag, demand.exclusive);
            self.widen_for_long_streams(route, now, actions);
            Leased::Granted(grant, waiter)
        } else if !matches!(entry, Entry::New | Entry::Retry) || self.admit(route, now, actions) {
            let kind = if test == Some(Test::New) { Kind::Replay } else { Kind::Ordinary };
            Leased::Queued(self.waiters.add(&mut self.routes, route, kind, demand, waiter, now))
        } else {
            Leased::Refused(Refusal::QueueFull(self.max_pending_of(route)), waiter)
        };
        match (&outcome, entry) {
            (_, Entry::Retry) => self.count(route, |count| count.retries += 1),
            (Leased::Refused(..), _) | (_, Entry::Requeue) => {}
            (_, Entry::New | Entry::FollowUp) => {
                self.count(route, |count| count.requests += 1);
                if earns_budget {
                    let under_way = self.routes[route].under_way();
                    self.routes[route].budget.handle_request(under_way, self.tariff);
                }
            }
            (_, Entry::Replay) => self.count(route, |count| count.replays += 1),
        }
        self.reconcile(route, now, actions);
        outcome
    }

    /// Asks to be told, by [`Action::Warm`], when `route` has `count` connections open.
    ///
    /// The first dial that fails ends the wait. No other route's connection is closed for it.
    pub fn warm_up(
        &mut self,
        route: &T::Route,
        count: usize,
        timeout: Duration,
        waiter: T::Waiter,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Leased<T> {
        if self.closed {
            return Leased::Refused(Refusal::Closed, waiter);
        }
        let route = self.routes.find_or_add(route, now);
        let limit = self.routes[route].limit(&self.limits);
        let outcome = if count > limit {
            Leased::Refused(Refusal::OverLimit(self.routes[route].bottleneck(&self.limits)), waiter)
        } else if count > self.limits.max_total {
            Leased::Refused(Refusal::OverLimit(Bottleneck::Total(self.limits.max_total)), waiter)
        } else if self.admit(route, now, actions) {
            let demand = Demand {
                tag: None,
                exclusive: false,
                near: None,
                avoid: None,
                entry: Entry::New,
                earns_budget: false,
                lease_timeout: timeout,
                deadline: None,
            };
            let kind = Kind::WarmUp(count);
            Leased::Queued(self.waiters.add(&mut self.routes, route, kind, demand, waiter, now))
        } else {
            Leased::Refused(Refusal::QueueFull(self.max_pending_of(route)), waiter)
        };
        self.reconcile(route, now, actions);
        outcome
    }

    /// The waiter, if it still waits.
    pub fn waiter(&self, id: WaiterId) -> Option<&T::Waiter> {
        self.waiters.find(id).map(|record| &record.payload).or_else(|| self.parked.find(id))
    }

    /// Takes the waiter out, if it still waits. A dial that was started for it goes on.
    pub fn cancel(
        &mut self,
        id: WaiterId,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<T::Waiter> {
        if self.parked.find(id).is_some() {
            return Some(self.unpark(id.key, now, actions));
        }
        self.waiters.find(id)?;
        let record = self.waiters.remove(&mut self.routes, id.key);
        self.note_lost_waiter(record.route, record.since, now);
        self.reconcile(record.route, now, actions);
        Some(record.payload)
    }

    /// Expires waiters, and does whatever else has fallen due. If more is due than one call should
    /// do, the [`Action::Timer`] that it yields is due at once.
    pub fn handle_timeout(&mut self, now: Instant, actions: &mut Vec<Action<T>>) {
        let due = |next: Option<(Instant, usize)>| next.filter(|&(at, _)| at <= now);
        let enough = actions.len() + FAILURES_PER_CALL;
        for _ in 0..FAILURES_PER_CALL {
            if actions.len() >= enough {
                break;
            } else if let Some((_, connection)) = due(self.aging.peek()) {
                self.handle_aging(connection, now, actions);
                // No slot is to be taken for a stream on a connection that is about to be retired.
                if due(self.aging.peek()).is_none() {
                    self.serve_claims(now, actions);
                }
            } else if let Some((_, route)) = due(self.reviews.peek()) {
                self.reconcile(route, now, actions);
            } else if let Some((_, waiter)) = due(self.waiters.next_timeout()) {
                self.expire(waiter, now, actions);
            } else if let Some((_, parked)) = due(self.parked.next_due()) {
                let waiter = self.unpark(parked, now, actions);
                actions.push(Action::Due(waiter));
            } else {
                break;
            }
        }
        self.timer = None;
        self.serve_claims(now, actions);
    }

    /// Takes a waiter out of the queue, with a lease on `connection`.
    pub(super) fn serve(
        &mut self,
        waiter: usize,
        connection: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let waiter = self.waiters.remove(&mut self.routes, waiter);
        let record = &self.connections[connection];
        let idle_before = match record.state {
            State::Connecting { .. } => None,
            State::Leased { .. } => Some(Duration::ZERO),
            State::Idle { .. } => Some(now.saturating_duration_since(record.since)),
        };
        let waited = now.saturating_duration_since(waiter.since);
        let lease = Lease::new(connection, now, idle_before, waited);
        let grant = self.grant(lease, waiter.tag, waiter.is_exclusive);
        actions.push(Action::Grant(grant, waiter.payload));
    }

    /// Which of `takers` is served: the first, or the newest while the first is late.
    pub(super) fn choose(&mut self, takers: Takers, now: Instant) -> usize {
        let first = &self.waiters[takers.first];
        let load = &mut self.routes[first.route].load;
        if takers.first != takers.newest && load.is_late(first.since, first.deadline, now) {
            load.handle_overtaking(now);
            return takers.newest;
        }
        takers.first
    }

    pub(super) fn fail(
        &mut self,
        waiter: usize,
        failure: Failure<T::Error>,
        actions: &mut Vec<Action<T>>,
    ) {
        actions.push(Action::Fail(failure, self.waiters.remove(&mut self.routes, waiter).payload));
    }

    pub(super) fn grant(
        &mut self,
        lease: Lease,
        tag: Option<T::Tag>,
        is_exclusive: bool,
    ) -> Grant<T::Handle> {
        let id = self.connections.add_lease(&mut self.routes, lease, tag, is_exclusive);
        let record = &self.connections[lease.connection];
        let (route, home) = (record.route, record.home.expect("its dial has finished"));
        self.count(route, |count| count.reuses += u64::from(lease.idle_before.is_some()));
        let connection = self.connections.id(lease.connection);
        let is_steered = self.routes[route].is_steered();
        Grant { lease: id, connection, home, idle_for: lease.idle_before, is_steered }
    }

    /// A connection that can serve `demand` at once, and how long it has been idle. An idle one is
    /// better than a shared one, since it has its slot already.
    fn find_connection(
        &mut self,
        route: usize,
        demand: &Demand<T::Tag>,
        test: Option<Test>,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<(usize, Duration)> {
        let tag = demand.tag.as_ref();
        match test {
            Some(Test::New) => return None,
            Some(Test::Suspect) => {
                if let Some(suspect) = self.oldest_suspect(route, tag, now) {
                    return Some(suspect);
                }
            }
            None => {}
        }
        if self.routes[route].is_steered() && !self.routes[route].holdings.has_idle_with(tag) {
            return self.find_steered(route, demand, now, actions);
        }
        while let Some(key) =
            self.routes[route].holdings.best_idle(&self.connections, tag, demand.near, self.order)
        {
            // The connection's timer may be late.
            let idle_for = now.saturating_duration_since(self.connections[key].since);
            match self.connections[key].expiry(idle_for, now) {
                Some(reason) => self.close_connection(key, reason, now, actions),
                None => return Some((key, idle_for)),
            }
        }
        self.stream_at_once(route, demand, now).map(|key| (key, Duration::ZERO))
    }

    /// Whether `route` may add a waiter. When its lane's queue is full, the route with the most
    /// waiters there gives up its newest, so that a dead route cannot keep the others out.
    fn admit(&mut self, route: usize, now: Instant, actions: &mut Vec<Action<T>>) -> bool {
        let (lane, max_pending) = (self.routes.lane_of(route), self.max_pending_of(route));
        if lane.pending < max_pending {
            return true;
        }
        let own = self.routes[route].queue.len();
        let longest = lane.longest_route();
        let longest = longest.filter(|&other| self.routes[other].queue.ordinary().len() > own + 1);
        self.count(longest.unwrap_or(route), |count| count.queue_full += 1);
        let Some(longest) = longest else { return false };
        let newest = self.routes[longest].queue.ordinary().newest();
        self.fail(newest.expect("it has waiters"), Failure::Displaced(max_pending), actions);
        self.review(longest, now, actions);
        true
    }

    fn expire(&mut self, waiter: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let route_key = self.waiters[waiter].route;
        let route = &self.routes[route_key];
        let covered = self.waiters[waiter].is_covered();
        let failure = if self.waiters[waiter].deadline.is_some_and(|deadline| deadline <= now) {
            let dial = route
                .holdings
                .dials()
                .front()
                .filter(|_| covered)
                .map(|key| self.connections.id(key));
            let dial_error = route.dial_error();
            self.note_lost_waiter(route_key, self.waiters[waiter].since, now);
            Failure::Deadline { dial, dial_error }
        } else if covered {
            return self.waiters.reprieve(waiter);
        } else {
            let bottleneck = if !route.has_room(&self.limits) {
                Some(route.bottleneck(&self.limits))
            } else if !self.has_room_on(route_key) || self.claims.of(route_key).is_some() {
                Some(Bottleneck::Total(self.limits.max_total))
            } else {
                None
            };
            let dial_error = route.dial_error();
            self.count(route_key, |count| count.lease_timeouts += 1);
            Failure::LeaseTimeout { bottleneck, dial_error }
        };
        self.fail(waiter, failure, actions);
        self.reconcile(route_key, now, actions);
    }

    /// A waiter that came at `since` leaves without a connection, at its deadline or by a cancel.
    fn note_lost_waiter(&mut self, key: usize, since: Instant, now: Instant) {
        let route = &mut self.routes[key];
        route.reach.handle_lost_waiter();
        let was_shed = route.load.handle_lost_waiter(since, now);
        self.count(key, |count| {
            count.abandoned_waits += 1;
            count.shed += u64::from(was_shed);
        });
    }
}
