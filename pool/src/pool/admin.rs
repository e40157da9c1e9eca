//! Limits, reports and closing: what an operator does, and no request.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::{FAILURES_PER_CALL, Pool};
use crate::records::{Connection, Route};
use crate::{
    Action, CloseReason, Counters, Failure, Limits, Page, RouteReport, RouteSettings, Stats, Types,
    earliest,
};

impl<T: Types> Pool<T> {
    /// The limits in force.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Changes the limits. Follow it with [`apply_limits`](Self::apply_limits) over every page.
    ///
    /// Idle connections over a lowered limit are closed, and leased ones as they are released.
    /// Waiters over a lowered `max_pending` stay.
    pub fn set_limits(&mut self, limits: Limits, now: Instant, actions: &mut Vec<Action<T>>) {
        self.limits = limits;
        while self.connections.len() > limits.max_total {
            let Some(oldest) = self.connections.all_idle().next() else { break };
            let route = self.connections[oldest].route;
            self.close_connection(oldest, CloseReason::OverLimit, now, actions);
            self.review(route, now, actions);
        }
    }

    /// Brings one page of routes in line with the limits. Returns the next page.
    pub fn apply_limits(
        &mut self,
        page: Page,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Page> {
        let (keys, next) = self.keys_on(page);
        for key in keys {
            if self.routes.get(key).is_some() {
                self.enforce_route_limit(key, now, actions);
            }
        }
        self.serve_claims(now, actions);
        next
    }

    /// Changes the settings of one route, with effect at once.
    pub fn configure_route(
        &mut self,
        route: &T::Route,
        change: impl FnOnce(&mut RouteSettings),
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let key = self.routes.find_or_add(route, now);
        change(&mut self.routes[key].settings);
        let idle = Vec::from_iter(self.connections.oldest_first(&self.routes[key].idle));
        idle.into_iter().for_each(|idle| self.connections.set_reserved(idle, false));
        self.enforce_route_limit(key, now, actions);
        self.serve_claims(now, actions);
    }

    /// Closes the connections that have been idle for at least `idle_for`. Returns their number.
    pub fn close_idle(
        &mut self,
        idle_for: Duration,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> usize {
        self.close_idle_where(now, actions, |_, idle| {
            (idle >= idle_for).then_some(CloseReason::OnDemand)
        })
    }

    /// Closes the idle connections that are past their idle life or TTL. Returns their number.
    pub fn close_expired(&mut self, now: Instant, actions: &mut Vec<Action<T>>) -> usize {
        self.close_idle_where(now, actions, |record, idle| record.expiry(idle, now))
    }

    /// Fails every waiter and closes every idle connection. From now on the pool refuses demands,
    /// starts no dial, and closes each connection that comes back.
    ///
    /// Returns whether it is done. A long queue takes further calls.
    #[must_use]
    pub fn close(&mut self, now: Instant, actions: &mut Vec<Action<T>>) -> bool {
        self.closed = true;
        for _ in 0..FAILURES_PER_CALL {
            let Some(waiter) = self.waiters.oldest() else { break };
            let route = self.waiters[waiter].route;
            self.fail(waiter, Failure::Closed, actions);
            self.review(route, now, actions);
        }
        self.close_idle_where(now, actions, |_, _| Some(CloseReason::Shutdown));
        self.waiters.len() == 0
    }

    /// The state of the whole pool, in constant time.
    pub fn stats(&self, now: Instant) -> Stats {
        let (leased, available) = (self.connections.leased.len(), self.connections.idle_count());
        let age = |since| now.saturating_duration_since(since);
        Stats {
            leased,
            available,
            pending: self.waiters.len(),
            connecting: self.connections.len() - leased - available,
            max: self.limits.max_total,
            oldest_lease: self
                .connections
                .leased
                .front()
                .map(|key| age(self.connections[key].since)),
            oldest_waiter: self.waiters.oldest().map(|key| age(self.waiters[key].since)),
            unreachable_for: None,
            counters: self.counters.clone(),
        }
    }

    /// The state of one route. One that is not in the table is empty.
    pub fn route_stats(&self, route: &T::Route, now: Instant) -> Stats {
        match self.routes.find(route) {
            Some(key) => self.stats_of(&self.routes[key], now),
            None => {
                let remembered = self.routes.history().find(|(name, _)| name == route);
                self.stats_of_deleted(remembered.map(|(_, counters)| counters.clone()))
            }
        }
    }

    /// Appends one page of routes to `reports`, and returns the next page. The last page ends with
    /// the routes deleted most recently, whose counters the pool remembers. A route that is deleted
    /// between two pages can therefore appear twice.
    pub fn report_routes(
        &self,
        page: Page,
        now: Instant,
        reports: &mut Vec<RouteReport<T::Route>>,
    ) -> Option<Page> {
        let (keys, next) = self.keys_on(page);
        reports.extend(keys.filter_map(|key| self.routes.get(key)).map(|route| RouteReport {
            route: route.name.clone(),
            settings: route.settings,
            stats: self.stats_of(route, now),
        }));
        if next.is_none() {
            reports.extend(self.routes.history().map(|(name, counters)| RouteReport {
                route: name.clone(),
                settings: RouteSettings::default(),
                stats: self.stats_of_deleted(Some(counters.clone())),
            }));
        }
        next
    }

    /// How many routes are in the table.
    pub fn route_count(&self) -> usize {
        self.routes.len()
    }

    fn keys_on(&self, Page(start): Page) -> (Range<usize>, Option<Page>) {
        let end = start + ROUTES_PER_PAGE;
        (start..end, (end < self.routes.key_bound()).then_some(Page(end)))
    }

    fn enforce_route_limit(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        while self.routes[key].held() > self.routes[key].limit(&self.limits)
            && let Some(oldest) = self.routes[key].idle.front()
        {
            self.close_connection(oldest, CloseReason::OverLimit, now, actions);
        }
        self.review(key, now, actions);
    }

    fn close_idle_where(
        &mut self,
        now: Instant,
        actions: &mut Vec<Action<T>>,
        verdict: impl Fn(&Connection<T>, Duration) -> Option<CloseReason>,
    ) -> usize {
        let doomed = self.connections.all_idle().filter_map(|key| {
            let record = &self.connections[key];
            let reason = verdict(record, now.saturating_duration_since(record.since))?;
            Some((key, record.route, reason))
        });
        let doomed = doomed.collect::<Vec<_>>();
        for &(key, _, reason) in &doomed {
            self.close_connection(key, reason, now, actions);
        }
        for &(_, route, _) in &doomed {
            if self.routes.get(route).is_some() {
                self.review(route, now, actions);
            }
        }
        self.serve_claims(now, actions);
        doomed.len()
    }

    fn stats_of(&self, route: &Route<T>, now: Instant) -> Stats {
        let age = |since| now.saturating_duration_since(since);
        let firsts = [route.replays.front(), route.first_ordinary_waiter(), route.warm_ups.front()];
        let waiting_since = firsts.map(|key| key.map(|key| self.waiters[key].since));
        Stats {
            leased: route.leased.len(),
            available: route.idle.len(),
            pending: route.waiting() + route.warm_ups.len(),
            connecting: route.connecting.len(),
            max: route.limit(&self.limits),
            oldest_lease: route.leased.front().map(|key| age(self.connections[key].since)),
            oldest_waiter: waiting_since.into_iter().fold(None, earliest).map(age),
            unreachable_for: route.reach.outage_since().map(age),
            counters: route.counters.clone(),
        }
    }

    fn stats_of_deleted(&self, counters: Option<Counters>) -> Stats {
        let counters = counters.unwrap_or_default();
        Stats { max: self.limits.max_per_route, counters, ..Stats::default() }
    }
}

/// A few microseconds under the driver's lock.
const ROUTES_PER_PAGE: usize = 32;
