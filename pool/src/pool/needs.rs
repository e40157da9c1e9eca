//! Whether a route wants a slot, and may have one by its own limit and record.

use std::time::{Duration, Instant};

use super::Pool;
use crate::records::{Claim, Need, PROBES, Purpose};
use crate::signs::{Probe, Standing};
use crate::{Action, Capacity, CloseReason, Types};

/// When a route's own record lets it dial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Permission {
    Now,
    From(Instant),
    /// Not before a dial in flight, or a pause, has ended.
    NotYet,
}

impl<T: Types> Pool<T> {
    /// Files the claim that the route is due, or none. Returns when it will be due one.
    pub(super) fn pursue_need(
        &mut self,
        key: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        let mut allowed = None;
        let mut next_dial = None;
        if let Some((need, purpose)) = self.need(key, now) {
            let permission = match purpose {
                Purpose::Dial => self.permission(key, need, now),
                Purpose::Stream => Permission::Now,
            };
            match permission {
                Permission::Now
                    if purpose == Purpose::Dial && self.renew_probe(key, now, actions) =>
                {
                    next_dial = Some(now + self.patience(key));
                }
                Permission::Now if self.make_room_on_route(key, need, now, actions) => {
                    allowed = Some((need, purpose));
                }
                Permission::Now | Permission::NotYet => {}
                Permission::From(time) => next_dial = Some(time),
            }
        }
        self.settle_reserve(key);
        let route = &self.routes[key];
        let claim = allowed.map(|(need, purpose)| {
            let filed = self.claims.of(key).map_or(now, |earlier| earlier.filed);
            // A light route is soon done with the slot, and a busy one will keep it.
            let turn = if route.rhythm.is_busy() { filed + LIGHT_ROUTES_LEAD } else { filed };
            let is_reserved = route.reserve.owed > 0;
            Claim { need, purpose, slots: route.slots(), turn, filed, is_reserved }
        });
        self.claims.file(key, claim);
        next_dial
    }

    /// Whether only a limit keeps the route's first waiter from having a dial.
    pub(super) fn lacks_a_slot(&self, key: usize, now: Instant) -> bool {
        !self.has_slot_on(key) && self.is_due_a_first_dial(key, now)
    }

    /// Whether the route's record allows a dial that no waiter needs.
    pub(super) fn may_dial_standby(&self, key: usize, now: Instant) -> bool {
        self.permission(key, Need::Standby, now) == Permission::Now
    }

    /// Whether the route has no dial in flight, and its record allows one for a waiter.
    pub(super) fn is_due_a_first_dial(&self, key: usize, now: Instant) -> bool {
        let route = &self.routes[key];
        route.holdings.dials().is_empty()
            && self.permission(key, Need::Waiter(route.reach.standing()), now) == Permission::Now
    }

    /// A route that has lost its last connection keeps that slot for the replacement. If it cannot
    /// dial now, it is not kept in the table for the sake of one.
    pub(super) fn replace_last(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let route = &mut self.routes[key];
        route.replacements = route.replacements.min(route.limit(&self.limits));
        if route.slots() > 0 && !self.closed {
            return;
        }
        // A route with waiters has to take its turn.
        let may_dial = route.queue.waiting() == 0 && route.reach.standing() == Standing::Proven;
        if may_dial && !self.closed && self.has_room_on(key) && self.may_dial_standby(key, now) {
            self.dial(key, now, actions);
        } else {
            self.routes[key].replacements = 0;
        }
    }

    fn need(&mut self, key: usize, now: Instant) -> Option<(Need, Purpose)> {
        let failure = self.routes[key].failure.as_ref();
        if self.closed || failure.is_some_and(|it| it.doomed + it.doomed_warm_ups > 0) {
            return None;
        }
        // A stream is sure to be of use, whatever becomes of the route's dials.
        if self.next_opening(key, now).is_some() {
            return Some((Need::Waiter(Standing::Proven), Purpose::Stream));
        }
        self.need_for_dial(key).map(|need| (need, Purpose::Dial))
    }

    fn need_for_dial(&self, key: usize) -> Option<Need> {
        let route = &self.routes[key];
        let standing = route.reach.standing();
        let (dials, wanted) = (route.holdings.dials().len(), route.dials_wanted(&self.limits));
        // The dials of a doubted route may all be stuck, so no waiter counts on them.
        let relied_on = if standing == Standing::Doubted { 0 } else { dials };
        if wanted > relied_on {
            return Some(Need::Waiter(standing));
        }
        // A dial for waiters leaves a connection that is ready for more, if that can be shared.
        let spoken_for = if route.capacity == Capacity::Single { wanted } else { 0 };
        let warm_up = self.attainable(key, route.queue.largest_warm_up_count());
        let wants_standby = route.replacements > 0
            || route.holdings.ready() + dials - spoken_for < route.settings.min_idle
            || route.holdings.usable() + dials < warm_up;
        let is_minimum = route.slots() < route.settings.min_idle && standing != Standing::Doubted;
        wants_standby.then_some(if is_minimum { Need::Minimum } else { Need::Standby })
    }

    pub(super) fn permission(&self, key: usize, need: Need, now: Instant) -> Permission {
        let route = &self.routes[key];
        // A server that takes no request on one connection is not asked for another.
        if route.holdings.is_paused() {
            return Permission::NotYet;
        }
        let dials = route.holdings.dials().len();
        let is_probing = route.reach.standing() == Standing::Doubted && dials > 0;
        // Many waiters must not all hang on one overdue dial, even if it is a first contact.
        let is_lone = route.capacity != Capacity::Single && dials == 1 && route.queue.waiting() > 1;
        let next_probe = |probe| route.reach.next_probe(self.patience(key), probe);
        let mut from = match need {
            Need::Waiter(_) if is_probing && (route.reach.renews_probes() || is_lone) => {
                next_probe(Probe::Renewal)
            }
            _ if is_probing => return Permission::NotYet,
            Need::Waiter(_) if route.holdings.usable() == 0 => next_probe(Probe::FirstConnection),
            Need::Waiter(_) => next_probe(Probe::FurtherConnection),
            Need::Minimum | Need::Standby => {
                route.reach.next_standby().max(next_probe(Probe::FirstConnection))
            }
        };
        // The last connection was paused, and the next is likely to serve no waiter either.
        if route.capacity == Capacity::Shared(0) {
            from = from.max(route.reach.next_standby());
        }
        from = from.max(self.hopes_for_withheld_until(key));
        from.filter(|&from| now < from).map_or(Permission::Now, Permission::From)
    }

    /// Starts a doubted route's newest dial afresh, if it has as many as it may.
    fn renew_probe(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) -> bool {
        let route = &self.routes[key];
        let has_enough = route.reach.standing() == Standing::Doubted
            && route.holdings.dials().len() >= PROBES
            && !self.is_over_a_limit(key);
        let Some(newest) = route.holdings.dials().back().filter(|_| has_enough) else {
            return false;
        };
        self.abort(newest, actions);
        self.dial(key, now, actions);
        true
    }

    /// Whether the route's own limit allows a further slot, if need be at the cost of an idle
    /// connection.
    fn make_room_on_route(
        &mut self,
        key: usize,
        need: Need,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> bool {
        let route = &self.routes[key];
        let is_for_waiter = matches!(need, Need::Waiter(_));
        if route.has_room(&self.limits) && (is_for_waiter || !self.must_renew_in_place(key)) {
            return true;
        }
        let victim = match need {
            // No waiter can use an idle connection, or it would not be idle.
            Need::Waiter(_) => {
                route.holdings.idle().front().map(|key| (key, CloseReason::MadeRoom))
            }
            // One connection is replaced at a time, so that the others go on serving.
            _ if route.holdings.dials().is_empty() && route.limit(&self.limits) > 1 => self
                .connections
                .oldest_ending(&route.holdings)
                .map(|key| (key, self.connections[key].why_ending(now))),
            Need::Minimum | Need::Standby => None,
        };
        if let Some((victim, reason)) = victim {
            self.close_connection(victim, reason, now, actions);
        }
        self.routes[key].has_room(&self.limits)
    }
}

/// How far a light route goes ahead of a busy one. It is bounded, so that a stream of light routes
/// cannot starve the busy ones.
const LIGHT_ROUTES_LEAD: Duration = Duration::from_secs(10);
