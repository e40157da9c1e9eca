//! Waiters come in, and leave by cancel or timeout.

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::{Duration, Instant};

use super::{FAILURES_PER_CALL, Pool};
use crate::records::{Lease, Line};
use crate::signs::Test;
use crate::{Action, Bottleneck, Demand, Entry, Failure, Leased, Refusal, Types, WaiterId};

impl<T: Types> Pool<T> {
    /// Asks for a connection on `route`. If routes are shared pointers, it can be named by what
    /// they point to, so that a demand on a known route allocates nothing.
    #[inline]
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
        self.routes[route].rhythm.handle_demand(now);
        let test = if entry == Entry::Replay { Some(Test::New) } else { self.poll_test(route) };
        let outcome =
            if let Some((key, idle_for)) = self.find_idle(route, &demand, test, now, actions) {
                let lease = Lease { idle_before: Some(idle_for), waited: Duration::ZERO };
                Leased::Granted(self.grant(key, demand.tag, lease, now), waiter)
            } else if entry != Entry::New || self.admit(route, now, actions) {
                let line = if test == Some(Test::New) { Line::Replay } else { Line::Uncovered };
                Leased::Queued(self.waiters.add(&mut self.routes, route, line, demand, waiter, now))
            } else {
                Leased::Refused(Refusal::QueueFull(self.limits.max_pending), waiter)
            };
        match (&outcome, entry) {
            (Leased::Refused(..), _) | (_, Entry::Again) => {}
            (_, Entry::New | Entry::FollowUp) => self.count(route, |count| count.requests += 1),
            (_, Entry::Replay) => self.count(route, |count| count.replays += 1),
        }
        self.settle(route, now, actions);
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
            let (entry, line) = (Entry::New, Line::WarmUp(count));
            let demand =
                Demand { tag: None, near: None, entry, lease_timeout: timeout, deadline: None };
            Leased::Queued(self.waiters.add(&mut self.routes, route, line, demand, waiter, now))
        } else {
            Leased::Refused(Refusal::QueueFull(self.limits.max_pending), waiter)
        };
        self.settle(route, now, actions);
        outcome
    }

    /// The waiter, if it still waits.
    pub fn waiter(&self, id: WaiterId) -> Option<&T::Waiter> {
        self.waiters.find(id).map(|record| &record.payload)
    }

    /// Takes the waiter out, if it still waits. A dial that was started for it goes on.
    pub fn cancel(
        &mut self,
        id: WaiterId,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<T::Waiter> {
        self.waiters.find(id)?;
        let record = self.waiters.remove(&mut self.routes, id.key);
        self.note_lost_waiter(record.route, record.since, now);
        self.settle(record.route, now, actions);
        Some(record.payload)
    }

    /// Expires waiters, and does whatever else has fallen due. If more is due than one call should do, the
    /// [`Action::Timer`] that it yields is due at once.
    pub fn handle_timeout(&mut self, now: Instant, actions: &mut Vec<Action<T>>) {
        let due = |next: Option<(Instant, usize)>| next.filter(|&(at, _)| at <= now);
        let enough = actions.len() + FAILURES_PER_CALL;
        for _ in 0..FAILURES_PER_CALL {
            if actions.len() >= enough {
                break;
            } else if let Some((_, route)) = due(self.reviews.peek()) {
                self.settle(route, now, actions);
            } else if let Some((_, waiter)) = due(self.waiters.next_timeout()) {
                self.expire(waiter, now, actions);
            } else {
                break;
            }
        }
        self.timer = None;
        self.serve_claims(now, actions);
    }

    pub(super) fn fail(
        &mut self,
        waiter: usize,
        failure: Failure<T::Error>,
        actions: &mut Vec<Action<T>>,
    ) {
        actions.push(Action::Fail(failure, self.waiters.remove(&mut self.routes, waiter).payload));
    }

    /// A timer may be late, so the connection that is picked is checked for expiry here too.
    #[inline]
    fn find_idle(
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
        loop {
            let key = self.connections.pick(&self.routes[route], tag, demand.near, self.order)?;
            let idle_for = now.saturating_duration_since(self.connections[key].since);
            match self.connections[key].expiry(idle_for, now) {
                Some(reason) => self.close_connection(key, reason, now, actions),
                None => return Some((key, idle_for)),
            }
        }
    }

    /// Whether `route` may add a waiter. When the queue is full, the route with the most waiters
    /// gives up its newest, so that a dead route cannot keep the others out.
    fn admit(&mut self, route: usize, now: Instant, actions: &mut Vec<Action<T>>) -> bool {
        let max_pending = self.limits.max_pending;
        if self.waiters.len() < max_pending {
            return true;
        }
        let own = self.routes[route].waiting() + self.routes[route].warm_ups.len();
        let longest = self.waiters.longest_route().filter(|&longest| {
            self.routes[longest].covered.len() + self.routes[longest].uncovered.len() > own + 1
        });
        self.count(longest.unwrap_or(route), |count| count.queue_full += 1);
        let Some(longest) = longest else { return false };
        let newest = self.routes[longest].newest_ordinary_waiter();
        self.fail(newest.expect("it has waiters"), Failure::Displaced(max_pending), actions);
        self.review(longest, now, actions);
        true
    }

    fn expire(&mut self, waiter: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let route_key = self.waiters[waiter].route;
        let route = &self.routes[route_key];
        let covered = self.waiters.is_covered(route, waiter);
        let failure = if self.waiters[waiter].deadline.is_some_and(|deadline| deadline <= now) {
            let dial =
                route.connecting.front().filter(|_| covered).map(|key| self.connections.id(key));
            let dial_error = route.dial_error.clone();
            self.note_lost_waiter(route_key, self.waiters[waiter].since, now);
            Failure::Deadline { dial, dial_error }
        } else if covered {
            return self.waiters.reprieve(waiter);
        } else {
            let limit = route.limit(&self.limits);
            let bottleneck = if route.held() >= limit {
                Some(route.bottleneck(&self.limits))
            } else {
                let max_total = self.limits.max_total;
                (self.connections.len() >= max_total).then_some(Bottleneck::Total(max_total))
            };
            let dial_error = route.dial_error.clone();
            self.count(route_key, |count| count.lease_timeouts += 1);
            Failure::LeaseTimeout { bottleneck, dial_error }
        };
        self.fail(waiter, failure, actions);
        self.settle(route_key, now, actions);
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
