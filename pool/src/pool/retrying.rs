//! A retry is paid for, sits out its backoff, and then comes back as an [`Entry::Retry`].
//!
//! [`Entry::Retry`]: crate::Entry::Retry

use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Instant;

use super::Pool;
use crate::{Action, BudgetSettings, Leased, Refusal, Types};

impl<T: Types> Pool<T> {
    /// Gives each route this budget, in place of the default.
    #[must_use]
    pub fn with_budget(self, settings: BudgetSettings) -> Self {
        Self { tariff: settings.into(), ..self }
    }

    /// Takes one retry out of the budget of `route`, for a request that has had `earlier` ones.
    /// Returns false if the budget is spent, or no further waiter can be parked.
    ///
    /// This comes before [`park`](Self::park), while the caller can still use the failed attempt.
    pub fn pay_for_retry<Name>(
        &mut self,
        route: &Name,
        earlier: u32,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> bool
    where
        Name: Clone + Eq + Hash + Into<T::Route>,
        T::Route: Borrow<Name>,
    {
        let route = self.routes.find_or_add(route, now);
        let is_paid = self.has_room_to_park(route)
            && self.routes[route].budget.spend_on_retry(earlier, self.tariff, now);
        self.count(route, |count| count.refused_retries += u64::from(!is_paid));
        self.reconcile(route, now, actions);
        is_paid
    }

    /// Keeps `waiter` until `not_before`, and then gives it back in an [`Action::Due`]. Until then
    /// it can be cancelled, and fails if the pool is closed.
    ///
    /// `max_pending` bounds a lane's parked waiters apart from those in the queue.
    pub fn park<Name>(
        &mut self,
        route: &Name,
        not_before: Instant,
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
        let route = self.routes.find_or_add(route, now);
        if !self.has_room_to_park(route) {
            let refusal = Refusal::QueueFull(self.max_pending_of(route));
            self.reconcile(route, now, actions);
            return Leased::Refused(refusal, waiter);
        }
        let serial = self.waiters.next_serial();
        let id = self.parked.add(&mut self.routes, route, serial, not_before, waiter);
        self.arm_timer(actions);
        Leased::Queued(id)
    }

    pub(super) fn unpark(
        &mut self,
        key: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> T::Waiter {
        let (route, waiter) = self.parked.remove(&mut self.routes, key);
        self.reconcile(route, now, actions);
        waiter
    }

    fn has_room_to_park(&self, route: usize) -> bool {
        self.routes.lane_of(route).parked < self.max_pending_of(route)
    }
}
