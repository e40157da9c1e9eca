//! What an operator does, and no request: changing limits, and closing connections or the pool.

use std::time::{Duration, Instant};

use super::{FAILURES_PER_CALL, Pool};
use crate::records::Connection;
use crate::{Action, CloseReason, Failure, LaneId, Limits, Page, RouteSettings, Types};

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
        while self.connections.slots() > limits.max_total {
            let oldest = self.oldest_unprotected().or_else(|| self.connections.all_idle().next());
            let Some(oldest) = oldest else { break };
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
                self.follow_lane(key, now, actions);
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
        let idle = Vec::from_iter(self.connections.oldest_first(self.routes[key].holdings.idle()));
        for idle in idle {
            self.connections.set_kept(idle, false);
        }
        self.enforce_route_limit(key, now, actions);
        self.serve_claims(now, actions);
    }

    /// Closes the connections that have been idle for at least `idle_for`, in one lane or with `None`
    /// in all the pool. Returns their number.
    pub fn close_idle(
        &mut self,
        lane: Option<LaneId>,
        idle_for: Duration,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> usize {
        self.close_idle_where(lane, now, actions, |_, idle| {
            (idle >= idle_for).then_some(CloseReason::OnDemand)
        })
    }

    /// Closes the idle connections that are past their idle life or TTL. Returns their number.
    pub fn close_expired(&mut self, now: Instant, actions: &mut Vec<Action<T>>) -> usize {
        self.close_idle_where(None, now, actions, |record, idle| record.expiry(idle, now))
    }

    /// Fails every waiter and closes every idle connection. From now on the pool refuses demands,
    /// starts no dial, and closes each connection that comes back.
    ///
    /// Returns whether it is done. A long queue takes further calls.
    #[must_use]
    pub fn close(&mut self, now: Instant, actions: &mut Vec<Action<T>>) -> bool {
        self.closed = true;
        for _ in 0..FAILURES_PER_CALL {
            if let Some(waiter) = self.waiters.oldest() {
                let route = self.waiters[waiter].route;
                self.fail(waiter, Failure::Closed, actions);
                self.review(route, now, actions);
            } else if let Some((_, parked)) = self.parked.next_due() {
                let waiter = self.unpark(parked, now, actions);
                actions.push(Action::Fail(Failure::Closed, waiter));
            } else {
                break;
            }
        }
        self.close_idle_where(None, now, actions, |_, _| Some(CloseReason::Shutdown));
        self.waiters.len() + self.parked.len() == 0
    }

    fn enforce_route_limit(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        while self.routes[key].slots() > self.routes[key].limit(&self.limits)
            && let Some(oldest) = self.routes[key].holdings.idle().front()
        {
            self.close_connection(oldest, CloseReason::OverLimit, now, actions);
        }
        self.review(key, now, actions);
    }

    /// The caller must review the route afterwards.
    pub(super) fn close_idle_of(
        &mut self,
        key: usize,
        reason: CloseReason,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        while let Some(idle) = self.routes[key].holdings.idle().front() {
            self.close_connection(idle, reason, now, actions);
        }
    }

    fn close_idle_where(
        &mut self,
        lane: Option<LaneId>,
        now: Instant,
        actions: &mut Vec<Action<T>>,
        verdict: impl Fn(&Connection<T>, Duration) -> Option<CloseReason>,
    ) -> usize {
        let due = self.connections.all_idle().filter_map(|key| {
            let record = &self.connections[key];
            let reason = verdict(record, now.saturating_duration_since(record.since))?;
            let is_in_scope = lane.is_none() || self.routes[record.route].lane.id == lane;
            is_in_scope.then_some((key, record.route, reason))
        });
        let due = due.collect::<Vec<_>>();
        for &(key, _, reason) in &due {
            self.close_connection(key, reason, now, actions);
        }
        for &(_, route, _) in &due {
            if self.routes.get(route).is_some() {
                self.review(route, now, actions);
            }
        }
        self.serve_claims(now, actions);
        due.len()
    }
}
