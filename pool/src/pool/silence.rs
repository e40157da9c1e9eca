//! Callers give up, and connections turn out to be dead. [`Doubt`] has the reasoning.

use std::time::{Duration, Instant};

use super::Pool;
use crate::records::State;
use crate::signs::{Doubt, Standing, Test};
use crate::{Action, CloseReason, ConnectionId, GiveUp, Types};

impl<T: Types> Pool<T> {
    /// The holder of a lease has stopped waiting for its response. The lease goes on until
    /// `release` or `remove`. Call this before the caller is told, whose next request it may steer.
    pub fn handle_give_up(
        &mut self,
        id: ConnectionId,
        give_up: GiveUp,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let Some(State::Leased(lease)) = self.connections.state(id) else { return };
        // A caller that cancels a response has seen enough of it, and was not short of time.
        if give_up.is_cancel && give_up.was_answered {
            return;
        }
        let record = &self.connections[id.key];
        let (route, held) = (record.route, now.saturating_duration_since(record.since));
        let load = &mut self.routes[route].load;
        let is_silence = !give_up.was_answered && load.is_ample(held);
        load.handle_lost_lease(lease.waited, held, give_up.is_cancel, now);
        if is_silence {
            self.note_silence(id.key, now, actions);
            self.settle(route, now, actions);
        }
    }

    /// A leased connection got no answer. The caller must settle its route afterwards.
    pub(super) fn note_silence(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let record = &self.connections[key];
        let State::Leased(lease) = record.state() else { return };
        let (route, leased) = (record.route, record.since);
        match &mut self.routes[route].doubt {
            Some(doubt) if doubt.suspects(record.last_heard()) => {
                if doubt.handle_silent_suspect(leased) {
                    self.close_suspects(route, now, actions);
                }
            }
            // If a new connection is silent too, the fault is the server's.
            doubt => *doubt = lease.idle_before.map(|idle| Doubt::new(leased, idle)),
        }
    }

    /// A leased connection was answered.
    #[inline]
    pub(super) fn note_answer(&mut self, key: usize, now: Instant) {
        let record = &self.connections[key];
        let route = &mut self.routes[record.route];
        route.load.handle_answer(now.saturating_duration_since(record.since));
        match &mut route.doubt {
            Some(doubt) if doubt.suspects(record.last_heard()) => route.doubt = None,
            Some(doubt) => doubt.handle_answer_elsewhere(now),
            None => {}
        }
    }

    /// The test that the next demand on `route` is to carry out, if its doubt calls for one.
    #[inline]
    pub(super) fn poll_test(&mut self, route: usize) -> Option<Test> {
        let route = &mut self.routes[route];
        let doubt = route.doubt.as_mut()?;
        let oldest = route.idle.front().map(|key| self.connections[key].since);
        let has_suspect = oldest.is_some_and(|since| doubt.suspects(since));
        // While dials fail, an idle connection is the better hope.
        (has_suspect && route.reach.standing() == Standing::Proven).then(|| doubt.poll_test())?
    }

    /// The oldest idle connection of `route` and how long it has been idle, if `tag` may have it.
    pub(super) fn oldest_suspect(
        &self,
        route: usize,
        tag: Option<&T::Tag>,
        now: Instant,
    ) -> Option<(usize, Duration)> {
        let key = self.routes[route].idle.front()?;
        let record = &self.connections[key];
        let idle_for = now.saturating_duration_since(record.since);
        (record.tag.as_ref() == tag && record.expiry(idle_for, now).is_none())
            .then_some((key, idle_for))
    }

    fn close_suspects(&mut self, route: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let Some(doubt) = self.routes[route].doubt.take() else { return };
        self.count(route, |count| count.silent_drops += 1);
        while let Some(oldest) = self.routes[route].idle.front()
            && doubt.suspects(self.connections[oldest].since)
        {
            self.close_connection(oldest, CloseReason::PresumedDead, now, actions);
        }
    }
}
