//! What one route needs next. Every change ends in [`Pool::settle`].

use std::time::{Duration, Instant};

use super::{FAILURES_PER_CALL, Pool};
use crate::records::{Claim, Dialing, Need, PROBES, State};
use crate::signs::{Needs, Standing};
use crate::{Action, CloseReason, Failure, Types, earliest};

/// When a route's own record lets it dial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Leave {
    Now,
    From(Instant),
    /// Not before a dial in flight has ended.
    AfterDial,
}

impl<T: Types> Pool<T> {
    /// Restores the pool's invariants after a change to `route`, which may be deleted.
    #[inline]
    pub(super) fn settle(&mut self, route: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        // The warm path: nobody waits and nothing is due on this route, and no other lacks a slot.
        let Some(record) = self.routes.get(route) else { return self.serve_claims(now, actions) };
        let at_rest = self.claims.len() == 0
            && record.waiting() + record.warm_ups.len() + record.replacements == 0
            && record.dialing.is_none()
            && record.next_review.is_none()
            && record.spare >= record.settings.min_idle
            && record.open() > 0;
        if !at_rest {
            self.review(route, now, actions);
            self.serve_claims(now, actions);
        }
    }

    /// Brings one route's waiters, claim and timer up to date, and deletes it if it is unused.
    pub(super) fn review(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let next_failure = self.fail_doomed(key, now, actions);
        self.finish_warm_ups(key, actions);
        if self.routes[key].replacements > 0 {
            self.replace_last(key, now, actions);
        }
        self.notice_silence(key, now);
        let next_dial = self.pursue_need(key, now, actions);
        let next_review = earliest(earliest(next_failure, next_dial), self.silent_from(key));
        let dialing = self.dialing(key);

        let route = &mut self.routes[key];
        self.dialers.file(key, &mut route.dialing, dialing);
        if std::mem::replace(&mut route.next_review, next_review) != next_review {
            self.reviews.set(key, next_review);
        }
        self.waiters.cover(route);
        if route.is_unused() {
            self.routes.delete(key, actions);
        }
    }

    /// Whether only a limit keeps the first waiter of `route` from having a dial.
    pub(super) fn lacks_a_slot(&self, key: usize, now: Instant) -> bool {
        let route = &self.routes[key];
        route.connecting.is_empty()
            && (route.held() >= route.limit(&self.limits) || !self.has_room())
            && self.leave(key, Need::Waiter(route.reach.standing()), now) == Leave::Now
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
        let Some(error) = &route.dial_error else {
            route.doomed = 0;
            route.doomed_warm_ups = 0;
            return None;
        };
        let fails_fast_until =
            route.reach.fails_fast_until().filter(|&until| now < until && route.held() == 0);
        route.doomed = match fails_fast_until {
            Some(_) => route.hopeless(),
            None => route.doomed.min(route.hopeless()),
        };
        route.doomed_warm_ups = route.doomed_warm_ups.min(route.warm_ups.len());
        if route.doomed + route.doomed_warm_ups == 0 {
            return fails_fast_until;
        }

        let error = error.clone();
        for _ in 0..FAILURES_PER_CALL {
            let route = &mut self.routes[key];
            let waiter = if route.doomed > 0 {
                route.doomed -= 1;
                route.first_waiter()
            } else if route.doomed_warm_ups > 0 {
                route.doomed_warm_ups -= 1;
                route.warm_ups.front()
            } else {
                return fails_fast_until;
            };
            self.fail(
                waiter.expect("no more are doomed than wait"),
                Failure::Dial(error.clone()),
                actions,
            );
        }
        Some(now)
    }

    fn finish_warm_ups(&mut self, key: usize, actions: &mut Vec<Action<T>>) {
        while let Some(&(count, warm_up)) = self.routes[key].warm_ups_by_count.first()
            && self.routes[key].open() >= self.attainable(key, count)
        {
            actions.push(Action::Warm(self.waiters.remove(&mut self.routes, warm_up).payload));
        }
    }

    /// A route that has lost its last connection keeps that slot for the replacement. If it cannot
    /// dial now, it is not kept in the table for the sake of one.
    fn replace_last(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let route = &mut self.routes[key];
        route.replacements = route.replacements.min(route.limit(&self.limits));
        if route.held() > 0 && !self.closed {
            return;
        }
        // A route with waiters has to take its turn.
        let may_dial = route.waiting() == 0 && route.reach.standing() == Standing::Proven;
        if may_dial
            && !self.closed
            && self.has_room()
            && self.leave(key, Need::Spare, now) == Leave::Now
        {
            self.dial(key, now, actions);
        } else {
            self.routes[key].replacements = 0;
        }
    }

    /// When the route's dials in flight will have taken so long that it is doubted.
    fn silent_from(&self, key: usize) -> Option<Instant> {
        let route = &self.routes[key];
        let oldest = route.connecting.front()?;
        route.reach.silent_from(self.connections[oldest].since, self.patience(key))
    }

    fn notice_silence(&mut self, key: usize, now: Instant) {
        if let Some(oldest) = self.routes[key].connecting.front()
            && self.silent_from(key).is_some_and(|silent| silent <= now)
        {
            self.routes[key].reach.handle_silence(self.connections[oldest].since);
        }
    }

    /// Files the claim that the route is due, or none. Returns when it will be due one.
    fn pursue_need(
        &mut self,
        key: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let mut granted = None;
        let mut next_dial = None;
        if let Some(need) = self.need(key) {
            match self.leave(key, need, now) {
                Leave::Now if self.renew_probe(key, now, actions) => {
                    next_dial = Some(now + self.patience(key));
                }
                Leave::Now if self.make_room_on_route(key, need, now, actions) => {
                    granted = Some(need)
                }
                Leave::Now | Leave::AfterDial => {}
                Leave::From(time) => next_dial = Some(time),
            }
        }
        let route = &mut self.routes[key];
        let claim = granted.map(|need| {
            let filed = route.claim.map_or(now, |standing| standing.filed);
            // A light route is soon done with the slot, and a busy one will keep it.
            let turn = if route.rhythm.is_busy() { filed + LIGHT_ROUTES_LEAD } else { filed };
            Claim { need, held: route.held(), turn, filed }
        });
        self.claims.file(key, &mut route.claim, claim);
        next_dial
    }

    fn need(&self, key: usize) -> Option<Need> {
        let route = &self.routes[key];
        if self.closed || route.doomed + route.doomed_warm_ups > 0 {
            return None;
        }
        let standing = route.reach.standing();
        // The dials of a doubted route may all be stuck, so no waiter counts on them.
        let relied_on = if standing == Standing::Doubted { 0 } else { route.connecting.len() };
        if route.waiting() > relied_on {
            return Some(Need::Waiter(standing));
        }
        let unclaimed_dials = route.connecting.len() - route.waiting();
        let largest_warm_up = route.warm_ups_by_count.last().map_or(0, |&(count, _)| count);
        let wants_spare = route.replacements > 0
            || route.spare + unclaimed_dials < route.settings.min_idle
            || route.held() < self.attainable(key, largest_warm_up);
        let is_minimum = route.held() < route.settings.min_idle && standing != Standing::Doubted;
        wants_spare.then_some(if is_minimum { Need::Minimum } else { Need::Spare })
    }

    fn leave(&self, key: usize, need: Need, now: Instant) -> Leave {
        let route = &self.routes[key];
        let is_probing =
            route.reach.standing() == Standing::Doubted && !route.connecting.is_empty();
        let next_probe = |needs| route.reach.next_probe(self.patience(key), needs);
        let from = match need {
            Need::Waiter(_) if is_probing && route.reach.renews_probes() => {
                next_probe(Needs::Renewal)
            }
            _ if is_probing => return Leave::AfterDial,
            Need::Waiter(_) if route.open() == 0 => next_probe(Needs::FirstConnection),
            Need::Waiter(_) => next_probe(Needs::FurtherConnection),
            Need::Minimum | Need::Spare => {
                route.reach.next_spare().max(next_probe(Needs::FirstConnection))
            }
        };
        from.filter(|&from| now < from).map_or(Leave::Now, Leave::From)
    }

    /// Starts a doubted route's newest dial afresh, if it has as many as it may.
    fn renew_probe(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) -> bool {
        let route = &self.routes[key];
        let has_enough = route.reach.standing() == Standing::Doubted
            && route.connecting.len() >= PROBES
            && !self.is_over_a_limit(key);
        let Some(newest) = route.connecting.back().filter(|_| has_enough) else { return false };
        self.abort(newest, actions);
        self.dial(key, now, actions);
        true
    }

    /// Whether the route's own limit allows a dial, if need be at the cost of an idle connection.
    fn make_room_on_route(
        &mut self,
        key: usize,
        need: Need,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> bool {
        let route = &self.routes[key];
        let limit = route.limit(&self.limits);
        if route.held() < limit {
            return true;
        }
        let victim = match need {
            // No waiter can use it, or it would not be idle.
            Need::Waiter(_) => route.idle.front().map(|key| (key, CloseReason::MadeRoom)),
            // One at a time, so that the others go on serving.
            _ if route.expiring > 0 && route.connecting.is_empty() && limit > 1 => self
                .connections
                .oldest_expiring(route)
                .map(|key| (key, self.connections[key].why_expiring(now))),
            Need::Minimum | Need::Spare => None,
        };
        if let Some((victim, reason)) = victim {
            self.close_connection(victim, reason, now, actions);
        }
        self.routes[key].held() < limit
    }

    fn dialing(&self, key: usize) -> Option<Dialing> {
        let route = &self.routes[key];
        let State::Connecting { chance_ends } = self.connections[route.connecting.front()?].state()
        else {
            unreachable!("`connecting` holds only dials")
        };
        Some(Dialing {
            standing: route.reach.standing(),
            count: route.connecting.len(),
            chance_ends,
        })
    }

    /// How many of `count` connections today's limits allow on `route`.
    fn attainable(&self, route: usize, count: usize) -> usize {
        count.min(self.routes[route].limit(&self.limits)).min(self.limits.max_total)
    }

    /// Only the lowering of a limit leads here.
    pub(super) fn is_over_a_limit(&self, route: usize) -> bool {
        let route = &self.routes[route];
        route.held() > route.limit(&self.limits) || self.connections.len() > self.limits.max_total
    }
}

/// How far a light route goes ahead of a busy one. It is bounded, so that a stream of light routes
/// cannot starve the busy ones.
const LIGHT_ROUTES_LEAD: Duration = Duration::from_secs(10);
