//! Callers give up, and connections turn out to be dead. [`Suspicion`] has the reasoning.

use std::time::{Duration, Instant};

use super::Pool;
use crate::signs::{Standing, Suspicion, Test};
use crate::{Action, CloseReason, GiveUp, LeaseId, Types};

impl<T: Types> Pool<T> {
    /// The holder of a lease has stopped waiting for its response. The lease goes on until
    /// `release` or `remove`. Call this before the caller is told, whose next request it may steer.
    pub fn handle_give_up(
        &mut self,
        id: LeaseId,
        give_up: GiveUp,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let Some(&lease) = self.connections.leases().find(id) else { return };
        // A caller that cancels a response has seen enough of it, and was not short of time.
        if give_up.is_cancel && give_up.was_answered {
            return;
        }
        let route = self.connections[lease.connection].route;
        let held = now.saturating_duration_since(lease.since);
        let load = &mut self.routes[route].load;
        let is_silence = !give_up.was_answered && load.is_ample(held);
        load.handle_lost_lease(lease.waited, held, give_up.is_cancel, now);
        if is_silence {
            self.note_silence(id.key, now, actions);
            self.reconcile(route, now, actions);
        }
    }

    /// A lease got no answer. The caller must reconcile its route afterwards.
    pub(super) fn note_silence(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let lease = self.connections.leases()[key];
        let (route, leased) = (self.connections[lease.connection].route, lease.since);
        match &mut self.routes[route].suspicion {
            Some(suspicion) if suspicion.suspects(lease.last_heard()) => {
                if suspicion.handle_silent_suspect(leased) {
                    self.close_suspects(route, now, actions);
                }
            }
            // If a new connection is silent too, the fault is the server's.
            suspicion => *suspicion = lease.idle_before.map(|idle| Suspicion::new(leased, idle)),
        }
    }

    /// A lease that goes on has had its first answer. It will end in `hand_back`, which tells
    /// nothing of whether its connection is alive.
    pub fn handle_answer(&mut self, id: LeaseId, now: Instant) {
        if self.connections.leases().find(id).is_some() {
            self.note_sign_of_life(id.key, now);
        }
    }

    /// A lease is about to end, after an answer.
    pub(super) fn note_answer(&mut self, key: usize, now: Instant) {
        let lease = &self.connections.leases()[key];
        let route = &mut self.routes[self.connections[lease.connection].route];
        route.load.handle_answer(now.saturating_duration_since(lease.since));
        if route.budget.is_owed_earnings() {
            route.budget.settle(route.under_way() - 1, self.tariff);
        }
        self.note_sign_of_life(key, now);
    }

    #[inline]
    fn note_sign_of_life(&mut self, key: usize, now: Instant) {
        let lease = &self.connections.leases()[key];
        let route = &mut self.routes[self.connections[lease.connection].route];
        match &mut route.suspicion {
            Some(suspicion) if suspicion.suspects(lease.last_heard()) => route.suspicion = None,
            Some(suspicion) => suspicion.handle_answer_elsewhere(now),
            None => {}
        }
    }

    /// The test that the next demand on `route` is to carry out, if its suspicion calls for one.
    pub(super) fn poll_test(&mut self, route: usize) -> Option<Test> {
        let route = &mut self.routes[route];
        let suspicion = route.suspicion.as_mut()?;
        let oldest = route.holdings.idle().front().map(|key| self.connections[key].since);
        let has_suspect = oldest.is_some_and(|since| suspicion.suspects(since));
        // While dials fail, an idle connection is the better hope.
        (has_suspect && route.reach.standing() == Standing::Proven)
            .then(|| suspicion.poll_test())?
    }

    /// The oldest idle connection of `route` and how long it has been idle, if `tag` may have it.
    pub(super) fn oldest_suspect(
        &self,
        route: usize,
        tag: Option<&T::Tag>,
        now: Instant,
    ) -> Option<(usize, Duration)> {
        let key = self.routes[route].holdings.idle().front()?;
        let record = &self.connections[key];
        let idle_for = now.saturating_duration_since(record.since);
        let is_usable = record.is_serving() && record.expiry(idle_for, now).is_none();
        (is_usable && record.tag.as_ref() == tag).then_some((key, idle_for))
    }

    fn close_suspects(&mut self, route: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let Some(suspicion) = self.routes[route].suspicion.take() else { return };
        self.count(route, |count| count.silent_drops += 1);
        while let Some(oldest) = self.routes[route].holdings.idle().front()
            && suspicion.suspects(self.connections[oldest].since)
        {
            self.close_connection(oldest, CloseReason::PresumedDead, now, actions);
        }
    }
}
