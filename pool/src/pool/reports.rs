//! What the pool says of itself.

use std::time::Instant;

use super::Pool;
use crate::records::{Address, Past, Route};
use crate::{AddressStats, LaneId, Page, RouteReport, RouteSettings, Stats, Types, earliest};

impl<T: Types> Pool<T> {
    /// The state of the whole pool, in constant time.
    pub fn stats(&self, now: Instant) -> Stats {
        let leases = self.connections.leases();
        let age = |since| now.saturating_duration_since(since);
        Stats {
            leased: leases.len(),
            available: self.connections.idle_count(),
            pending: self.waiters.len(),
            backing_off: self.parked.len(),
            connecting: self.connections.dial_count(),
            connections: self.connections.open_count(),
            max: self.limits.max_total,
            oldest_lease: leases.oldest().map(|key| age(leases[key].since)),
            oldest_waiter: self.waiters.oldest().map(|key| age(self.waiters[key].since)),
            unreachable_for: None,
            addresses: Vec::new(),
            counters: self.counters.clone(),
        }
    }

    /// What is known of a lane without a visit of its routes, which [`add_up`](Self::add_up) adds.
    pub fn lane_stats(&self, lane: LaneId) -> Stats {
        let counters = self.routes.lanes[Some(lane)].counters.clone();
        Stats { max: self.limits.max_total, counters, ..Stats::default() }
    }

    /// Adds the gauges of one page of routes to `sum`, and returns the next page.
    pub fn add_up(&self, page: Page, now: Instant, sum: &mut Stats) -> Option<Page> {
        let (keys, next) = self.keys_on(page);
        for stats in keys.filter_map(|key| Some(self.stats_of(self.routes.get(key)?, now))) {
            sum.leased += stats.leased;
            sum.available += stats.available;
            sum.pending += stats.pending;
            sum.backing_off += stats.backing_off;
            sum.connecting += stats.connecting;
            sum.connections += stats.connections;
            sum.oldest_lease = sum.oldest_lease.max(stats.oldest_lease);
            sum.oldest_waiter = sum.oldest_waiter.max(stats.oldest_waiter);
        }
        next
    }

    /// The state of one route. One that is not in the table is empty.
    pub fn route_stats(&self, route: &T::Route, now: Instant) -> Stats {
        match self.routes.find(route) {
            Some(key) => self.stats_of(&self.routes[key], now),
            None => {
                let past = self.routes.history().find(|it| it.name == *route);
                self.stats_of_deleted(route, past, now)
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
            reserved: route.reserve.size,
            stats: self.stats_of(route, now),
        }));
        if next.is_none() {
            let is_visited =
                |past: &&Past<T>| page.lane.is_none() || T::lane_of(&past.name) == page.lane;
            reports.extend(self.routes.history().filter(is_visited).map(|past| RouteReport {
                route: past.name.clone(),
                settings: RouteSettings::default(),
                reserved: 0,
                stats: self.stats_of_deleted(&past.name, Some(past), now),
            }));
        }
        next
    }

    /// How many routes are in the table.
    pub fn route_count(&self) -> usize {
        self.routes.len()
    }

    /// The keys that the routes on a page may have, and the next page.
    pub(super) fn keys_on(
        &self,
        page: Page,
    ) -> (impl Iterator<Item = usize> + use<T>, Option<Page>) {
        let lane = page.lane.map(|_| &self.routes.lanes[page.lane]);
        let keys: [_; ROUTES_PER_PAGE] = std::array::from_fn(|offset| match lane {
            Some(lane) => lane.route_at(page.start + offset),
            None => Some(page.start + offset),
        });
        let bound = lane.map_or(self.routes.key_bound(), |lane| lane.place_bound());
        let start = page.start + ROUTES_PER_PAGE;
        (keys.into_iter().flatten(), (start < bound).then_some(Page { start, ..page }))
    }

    fn stats_of(&self, route: &Route<T>, now: Instant) -> Stats {
        let age = |since| now.saturating_duration_since(since);
        let Route { holdings, queue, .. } = route;
        let firsts = [queue.replays().first(), queue.ordinary().first(), queue.warm_ups().front()];
        let waiting_since = firsts.map(|key| key.map(|key| self.waiters[key].since));
        Stats {
            leased: holdings.leases().len(),
            available: holdings.idle().len(),
            pending: queue.len(),
            backing_off: route.parked,
            connecting: holdings.connecting(),
            connections: holdings.open(),
            max: route.limit(&self.limits),
            oldest_lease: holdings
                .leases()
                .front()
                .map(|key| age(self.connections.leases()[key].since)),
            oldest_waiter: waiting_since.into_iter().fold(None, earliest).map(age),
            unreachable_for: route.reach.outage_since().map(age),
            addresses: addresses_of(route, now),
            counters: route.counters.clone(),
        }
    }

    fn stats_of_deleted(&self, name: &T::Route, past: Option<&Past<T>>, now: Instant) -> Stats {
        let counters = past.map(|past| past.counters.clone()).unwrap_or_default();
        let addresses = past.and_then(|past| past.addresses.as_ref());
        let addresses = addresses.map(|addresses| addresses.stats(now)).unwrap_or_default();
        let max = self.limits_in(T::lane_of(name)).max_per_route;
        Stats { max, addresses, counters, ..Stats::default() }
    }
}

fn addresses_of<T: Types>(route: &Route<T>, now: Instant) -> Vec<AddressStats> {
    if let Some(addresses) = route.addresses() {
        return addresses.stats(now);
    }
    let (connections, leased) = (route.holdings.open(), route.holdings.leases().len());
    let only = route.peer.map(|peer| Address::new(peer).stats(now));
    Vec::from_iter(only.map(|stats| AddressStats { connections, leased, ..stats }))
}

/// A few microseconds under the driver's lock.
const ROUTES_PER_PAGE: usize = 32;
