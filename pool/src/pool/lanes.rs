//! A **lane** is a set of routes with a queue, limits and counters of its own.
//!
//! The `min_idle` of a lane's route is also a **reserve**: that many of the pool's slots are the
//! route's, whether it has them or not. Other routes cannot take them, or use them while they are free.
//! If a reserve begins in a full pool, they give up idle connections, and then those that they release.

use std::time::Instant;

use super::Pool;
use crate::records::Reserve;
use crate::{Action, CloseReason, LaneId, LaneSettings, Limits, Types};

impl<T: Types> Pool<T> {
    /// Adds a lane with the default settings. Ids count from 1, and that of a removed lane is used again.
    pub fn add_lane(&mut self) -> LaneId {
        self.routes.lanes.add()
    }

    /// Forgets a lane. The pool must have dropped all its routes.
    pub fn remove_lane(&mut self, lane: LaneId) {
        self.routes.lanes.remove(lane);
    }

    /// Changes the settings of a lane. Follow it with [`apply_limits`](Self::apply_limits) over every
    /// page of the lane.
    pub fn configure_lane(&mut self, lane: LaneId, change: impl FnOnce(&mut LaneSettings)) {
        change(&mut self.routes.lanes[Some(lane)].settings);
    }

    /// The limits in force for a lane, or with `None` for the routes that are in none.
    pub fn limits_in(&self, lane: Option<LaneId>) -> Limits {
        let LaneSettings { max_per_route, max_pending, .. } = self.routes.lanes[lane].settings;
        Limits {
            max_total: self.limits.max_total,
            max_per_route: max_per_route.unwrap_or(self.limits.max_per_route),
            max_pending: max_pending.unwrap_or(self.limits.max_pending),
        }
    }

    pub(super) fn max_pending_of(&self, route: usize) -> usize {
        self.limits_in(self.routes[route].lane.id).max_pending
    }

    /// Brings a route in line with the settings of its lane. The caller must review it afterwards.
    pub(super) fn follow_lane(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let settings = self.routes.lane_of(key).settings;
        self.routes[key].lane.settings = settings;
        if settings.has_ended {
            self.routes[key].settings.min_idle = 0;
            self.routes[key].replacements = 0;
            self.close_idle_of(key, CloseReason::OnDemand, now, actions);
        }
    }

    /// Brings a route's reserve up to date. This must follow each change of its slots before another
    /// route looks for room.
    #[inline]
    pub(super) fn settle_reserve(&mut self, key: usize) {
        if self.routes[key].lane.id.is_some() {
            self.settle_in_lane(key);
        }
    }

    /// Whether all the route's slots are those of its reserve, so that none may be taken.
    pub(super) fn is_protected(&self, key: usize) -> bool {
        self.routes[key].slots() <= self.routes[key].reserve.size
    }

    /// Whether a connection of the route must close as it comes free, for another's reserve.
    #[inline]
    pub(super) fn owes_a_slot(&self, key: usize) -> bool {
        self.is_overbooked() && !self.is_protected(key)
    }

    /// Closes idle connections until every reserve has room.
    pub(super) fn free_reserved_slots(&mut self, now: Instant, actions: &mut Vec<Action<T>>) {
        while self.is_overbooked()
            && let Some(idle) = self.oldest_unprotected()
        {
            let route = self.connections[idle].route;
            self.close_connection(idle, CloseReason::MadeRoom, now, actions);
            self.review(route, now, actions);
        }
    }

    /// The oldest idle connection that is in no reserve.
    pub(super) fn oldest_unprotected(&self) -> Option<usize> {
        self.connections.all_idle().find(|&key| !self.is_protected(self.connections[key].route))
    }

    /// Whether a route with a reserve can get no slot for a replacement. Its connections then make way
    /// one at a time, as they would otherwise all end together.
    pub(super) fn must_renew_in_place(&self, key: usize) -> bool {
        let route = &self.routes[key];
        route.reserve.size > 0
            && route.holdings.usable() > 1
            && !self.has_room_on(key)
            && self.oldest_unprotected().is_none()
    }

    #[inline]
    fn is_overbooked(&self) -> bool {
        self.reserves.owed > 0
            && self.connections.slots() + self.reserves.owed > self.limits.max_total
    }

    fn settle_in_lane(&mut self, key: usize) {
        let route = &mut self.routes[key];
        let (before, min_idle) = (route.reserve, route.settings.min_idle);
        // A replacement opens before the old connection closes, which takes one slot more.
        let is_renewing = route.replacements > 0
            || (route.holdings.has_ending() && route.holdings.ready() < min_idle);
        let wanted = min_idle.saturating_add(usize::from(min_idle > 0 && is_renewing));
        // One slot is in no reserve, or routes without one would never be served.
        let of_others = self.reserves.size - before.size;
        let left = self.limits.max_total.saturating_sub(of_others + 1);
        let size = wanted.min(route.limit(&self.limits)).min(left);
        route.reserve = Reserve { size, owed: size.saturating_sub(route.slots()) };
        self.reserves.size = of_others + size;
        self.reserves.owed = self.reserves.owed - before.owed + route.reserve.owed;
    }
}
