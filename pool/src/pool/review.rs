//! One route is brought up to date. Every change ends in [`Pool::reconcile`].

use std::time::Instant;

use super::{FAILURES_PER_CALL, Pool};
use crate::records::{Dialing, State};
use crate::{Action, Failure, Types, earliest};

impl<T: Types> Pool<T> {
    /// Restores the pool's invariants after a change to `route`, which may be deleted.
    pub(super) fn reconcile(&mut self, route: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        // The warm path: nobody waits and nothing is due on this route, and no other lacks a slot.
        let Some(record) = self.routes.get(route) else { return self.serve_claims(now, actions) };
        let at_rest = self.claims.is_empty()
            && record.queue.len() + record.replacements + record.reserve.size == 0
            && !self.dialers.contains(route)
            && !self.reviews.contains(route)
            && record.holdings.ready() >= record.settings.min_idle
            && !record.wants_scout()
            && record.holdings.open() > 0;
        if !at_rest {
            self.review(route, now, actions);
            self.serve_claims(now, actions);
        }
    }

    /// Brings one route's waiters, claim and timer up to date, and deletes it if it is unused.
    pub(super) fn review(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        self.settle_reserve(key);
        let next_failure = self.fail_doomed(key, now, actions);
        self.finish_warm_ups(key, actions);
        if self.routes[key].replacements > 0 {
            self.replace_last(key, now, actions);
        }
        self.notice_silence(key, now);
        let next_steering = self.steer(key, now, actions);
        let next_dial = self.pursue_need(key, now, actions);
        let next_review = earliest(earliest(next_failure, next_dial), self.silent_from(key));
        let next_review = earliest(next_review, next_steering);
        self.reviews.set(key, next_review);
        self.dialers.file(key, self.dialing(key));
        self.cover_waiters(key);
        if next_review.is_none() && self.routes[key].is_unused() {
            self.routes.delete(key, actions);
        }
    }

    /// Returns when steering next calls for a review.
    fn steer(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) -> Option<Instant> {
        // A scout may outlast the table of addresses.
        let next_scout = self.scout(key, now, actions);
        if !self.routes[key].is_steered() {
            return next_scout;
        }
        earliest(next_scout, self.serve_passed_over(key, now, actions))
    }

    /// Marks the waiters that the dials in flight will serve, whose lease timeouts are suspended.
    fn cover_waiters(&mut self, key: usize) {
        let route = &mut self.routes[key];
        let cover = route.cover(&self.limits);
        // Probes follow one another without a gap, so they would suspend a lease timeout for good.
        let is_probing = route.failure.is_some() && route.holdings.usable() > 0;
        let ordinary =
            if is_probing { 0 } else { cover.saturating_sub(route.queue.replays().len()) };
        self.waiters.cover(&mut route.queue, cover, ordinary);
    }

    /// Tells one page of waiters the route's dial error. Returns when to come back: for the next
    /// page, or when the error has become too old to answer further requests with.
    fn fail_doomed(
        &mut self,
        key: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let route = &mut self.routes[key];
        route.failure.as_ref()?;
        let fails_fast_until =
            route.reach.fails_fast_until().filter(|&until| now < until && route.slots() == 0);
        let hopeless = route.hopeless();
        let failure = route.failure.as_mut()?;
        let doomed =
            if fails_fast_until.is_some() { hopeless } else { failure.doomed.min(hopeless) };
        let doomed_warm_ups = failure.doomed_warm_ups.min(route.queue.warm_ups().len());

        let waiters = doomed.min(FAILURES_PER_CALL);
        let warm_ups = doomed_warm_ups.min(FAILURES_PER_CALL - waiters);
        failure.doomed = doomed - waiters;
        failure.doomed_warm_ups = doomed_warm_ups - warm_ups;
        for told in 0..waiters + warm_ups {
            let route = &self.routes[key];
            let waiter =
                if told < waiters { route.queue.first() } else { route.queue.warm_ups().front() };
            let failure = Failure::Dial(route.dial_error()?);
            self.fail(waiter.expect("no more are doomed than wait"), failure, actions);
        }
        if waiters + warm_ups == FAILURES_PER_CALL { Some(now) } else { fails_fast_until }
    }

    fn finish_warm_ups(&mut self, key: usize, actions: &mut Vec<Action<T>>) {
        while let Some((count, warm_up)) = self.routes[key].queue.smallest_warm_up()
            && self.routes[key].holdings.usable() >= self.attainable(key, count)
        {
            actions.push(Action::Warm(self.waiters.remove(&mut self.routes, warm_up).payload));
        }
    }

    /// When the route's dials in flight will have taken so long that it is doubted.
    fn silent_from(&self, key: usize) -> Option<Instant> {
        let route = &self.routes[key];
        let oldest = route.holdings.dials().front()?;
        route.reach.silent_from(self.connections[oldest].since, self.patience(key))
    }

    fn notice_silence(&mut self, key: usize, now: Instant) {
        if let Some(oldest) = self.routes[key].holdings.dials().front()
            && self.silent_from(key).is_some_and(|silent| silent <= now)
        {
            self.routes[key].reach.handle_silence(self.connections[oldest].since);
        }
    }

    fn dialing(&self, key: usize) -> Option<Dialing> {
        let route = &self.routes[key];
        let State::Connecting { chance_ends, .. } =
            self.connections[route.holdings.dials().front()?].state
        else {
            unreachable!("the list holds only dials")
        };
        Some(Dialing {
            standing: route.reach.standing(),
            count: route.holdings.dials().len(),
            chance_ends,
        })
    }

    /// How many of `count` connections today's limits allow on `route`.
    pub(super) fn attainable(&self, route: usize, count: usize) -> usize {
        count.min(self.routes[route].limit(&self.limits)).min(self.limits.max_total)
    }

    /// Only the lowering of a limit leads here.
    pub(super) fn is_over_a_limit(&self, route: usize) -> bool {
        let route = &self.routes[route];
        route.slots() > route.limit(&self.limits)
            || self.connections.slots() > self.limits.max_total
    }
}
