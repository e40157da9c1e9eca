//! Hedges, as the client's engine runs them. A copy is a request that no caller has made.

use moorline_pool::HedgeTerms;

use super::{DRAIN_TIMEOUT, Event, Place, World, ms};
use crate::callers::Request;

impl World {
    /// `request` has been written.
    pub(super) fn watch_for_lateness(&mut self, request: usize) {
        let Request { caller, copy_of: None, .. } = self.requests[request] else { return };
        if let Some(delay) = self.callers[caller].0.hedge {
            self.schedule(self.now + delay, Event::Late { request });
        }
    }

    pub(super) fn hedge(&mut self, request: usize) {
        let (original @ Request { end: None, .. }, Some(Place::Connection(_, lease))) =
            (self.requests[request], self.places[request])
        else {
            return;
        };
        let terms = HedgeTerms { may_dial: true, spares_retries: false };
        let Some(grant) = self.call(|pool, now, out| pool.lease_for_hedge(lease, terms, now, out))
        else {
            return self.schedule(self.now + ms(1), Event::Late { request });
        };
        let copy = self.requests.len();
        let answer_time = self.servers[original.route].answer_time.draw(&mut self.rng);
        self.requests.push(Request { answer_time, copy_of: Some(request), ..original });
        self.places.push(None);
        self.requests[request].copy = Some(copy);
        self.begin(grant, copy);
    }

    /// `attempt` has ended. Returns the caller's request that ends with it, if one does.
    pub(super) fn settle_race(&mut self, attempt: usize, is_success: bool) -> Option<usize> {
        let Request { copy, copy_of, end: None, .. } = self.requests[attempt] else { return None };
        if let Some(copy) = copy_of.map(|_| attempt).or(copy) {
            self.requests[copy].end.get_or_insert((self.now, is_success && copy == attempt));
        }
        if copy_of.is_some() && !is_success {
            return None;
        }
        if let Some(loser) = copy.or(copy_of) {
            self.dismiss(loser);
        }
        Some(copy_of.unwrap_or(attempt))
    }

    fn dismiss(&mut self, request: usize) {
        let Some(Place::Connection(id, lease)) = self.places[request] else { return };
        let is_shared = self.servers[self.requests[request].route].capacity > 1;
        if is_shared {
            self.schedule(self.now, Event::DrainEnds { id, request });
        } else if !self.pool.let_loser_linger(lease) {
            self.schedule(self.now + DRAIN_TIMEOUT, Event::DrainEnds { id, request });
        }
    }
}
