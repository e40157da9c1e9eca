//! What must hold after every step.

use moorline_pool::{CloseReason, Closes, Pool, Stats};

use super::state::{Mixed, Model, Phase, ROUTES};
use crate::sim::{Route, counts};

impl Model {
    pub(super) fn audit(&self, pool: &Pool<Mixed>) {
        let mut rest = pool.stats(self.now).counters;
        self.audit_counts(&pool.stats(self.now), |_| true);
        for route in 0..ROUTES {
            let stats = pool.route_stats(&route, self.now);
            rest = rest.since(&stats.counters);
            self.audit_counts(&stats, |other| other == route);
            self.audit_counters(route, stats);
            self.audit_service(route);
        }
        assert_eq!(rest, Default::default(), "the total counts more than the routes");
        assert_eq!(pool.stats(self.now).counters.dials, self.dialled.len() as u64);
        if !self.closed {
            let kept = (0..ROUTES).filter(|&route| self.is_kept(route)).count();
            let lingering = (0..ROUTES).filter(|&route| self.may_fail_fast(route)).count();
            assert!((kept..=kept + lingering).contains(&pool.route_count()));
        }
        self.audit_timers();
    }

    fn audit_counts(&self, stats: &Stats, includes: impl Fn(Route) -> bool) {
        let included = || self.connections.iter().filter(|one| includes(one.route));
        let count = |phase| included().filter(|one| one.phase == phase).count();
        let leases = || included().flat_map(|one| &one.leases).map(|&(_, since)| self.now - since);
        let waiters = || self.waiters.iter().filter(|waiter| includes(waiter.route));
        assert_eq!(
            counts(stats),
            [leases().count(), count(Phase::Idle), waiters().count(), count(Phase::Connecting)]
        );
        assert_eq!(stats.connections, count(Phase::Leased) + count(Phase::Idle));
        assert_eq!(stats.backing_off, self.parked.iter().filter(|one| includes(one.route)).count());
        assert_eq!(stats.oldest_lease, leases().max());
        assert_eq!(stats.oldest_waiter, waiters().map(|waiter| self.now - waiter.since).max());
    }

    fn audit_counters(&self, route: Route, mut stats: Stats) {
        let facts = &self.routes[route];
        let closes: Closes = std::mem::take(&mut stats.counters.closes);
        // These two tell of the pool's choices, and not of its books.
        assert!(std::mem::take(&mut stats.counters.shed) <= stats.counters.abandoned_waits);
        assert!(
            std::mem::take(&mut stats.counters.crowded_out) <= closes.get(CloseReason::MadeRoom)
        );
        assert_eq!((stats.max, &stats.counters), (self.limit(route), &facts.counters));
        assert_eq!(closes.total(), facts.closes.len() as u64);
        if let Some(&latest) = facts.closes.last() {
            let same = facts.closes.iter().filter(|&&reason| reason == latest);
            assert_eq!(closes.get(latest), same.count() as u64);
        }
    }

    /// Nobody waits who could be served, and no dial is missing.
    fn audit_service(&self, route: Route) {
        let idle = || self.idle().filter(move |idle| idle.route == route);
        // Only lowering a limit can exceed it, since `judge` sees every dial.
        assert!(idle().next().is_none() || !(self.closed || self.is_over_a_limit(route)));
        let line = self.line(route);
        let has_free_slot = !self.is_full(route) && !self.is_crowded();
        for (place, waiter) in line.iter().enumerate() {
            let suitable = idle().find(|idle| idle.suits(waiter) && !waiter.is_replay());
            assert!(suitable.is_none(), "{waiter:?} waits beside {suitable:?}");
            // Nobody passes an earlier replay, or an exclusive waiter with the same tag.
            let tag = waiter.demand().unwrap().tag;
            let is_behind = line[..place].iter().any(|earlier| {
                let earlier = earlier.demand().unwrap();
                waiter.is_replay() || (earlier.exclusive && tag.is_some() && earlier.tag == tag)
            });
            assert!(
                !has_free_slot || is_behind || !self.can_stream(waiter),
                "{waiter:?} could share"
            );
        }
        assert!(self.warm_ups(route).all(|warm_up| self.open(route) < self.target(warm_up)));

        let facts = &self.routes[route];
        if self.closed
            || self.is_paused(route)
            || (facts.may_be_doubted && self.count(route, Phase::Connecting) > 0)
        {
            return;
        }
        let is_paced = (facts.may_be_doubted || facts.capacity == Some(0)) && self.timer.is_some();
        if self.lacks_dials(route) {
            let has_slot = has_free_slot || (self.is_full(route) && idle().next().is_some());
            assert!(!has_slot || is_paced, "route {route} should dial for a waiter");
        } else if self.lacks_spares(route, |idle| !idle.terms.nearly_spent) {
            let backs_off =
                self.timer.zip(facts.calm_at).is_some_and(|(timer, calm)| timer <= calm);
            assert!(!has_free_slot || backs_off || is_paced, "route {route} should dial a spare");
        }
    }

    /// Whatever has an end has a timer that is no later.
    fn audit_timers(&self) {
        let covers = |timer: Option<_>, end| timer.is_some_and(|timer| timer <= end);
        for waiter in &self.waiters {
            let lease_deadline = waiter.lease_deadline().filter(|_| !self.is_covered(waiter));
            let mut ends = lease_deadline.into_iter().chain(waiter.deadline());
            assert!(ends.all(|end| covers(self.timer, end)), "no timer for {waiter:?}");
        }
        for one in
            self.connections.iter().filter(|one| one.is_watched && one.phase == Phase::Leased)
        {
            let end = one.opened.checked_add(one.ttl).filter(|_| one.retired.is_none());
            assert!(end.is_none_or(|end| covers(self.timer, end)), "no timer for {one:?}");
        }
        for parked in &self.parked {
            assert!(covers(self.timer, parked.not_before), "no timer for {parked:?}");
        }
        for idle in self.idle() {
            assert!(idle.end().is_none_or(|end| covers(idle.timer, end)), "no timer for {idle:?}");
        }
    }
}
