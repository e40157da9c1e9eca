//! A request that has had a 401 waits for new credentials.
//!
//! It is parked in the pool like a retry, so it holds no connection, and a cancel and a shutdown find
//! it. It comes back when its round ends, or else at its deadline or when the round expires.

use std::time::Instant;

use moorline_pool::{Entry, WaiterId};

use super::{Engine, Mail, Waiter};
use crate::request::Request;

impl Engine {
    pub(super) fn await_credentials(&self, request: Box<Request>, now: Instant) {
        let round = request.awaited_round().expect("its head has led to a round").clone();
        let until = request.common.deadline.map_or(round.expires, |end| end.min(round.expires));
        let handle = request.common.handle.clone();
        if let Some(id) = self.park(Waiter::Request(request), until, now) {
            round.notify(handle.sleeper(id));
        }
    }

    pub(super) fn wake_parked(&self, id: WaiterId) {
        let now = Instant::now();
        if let Some(waiter) = self.change_pool(|pool, actions| pool.cancel(id, now, actions)) {
            self.mailboxes.post_to_any(Mail::Retry(waiter));
        }
    }

    /// Call this on a reactor only.
    pub(super) fn resume_after_refresh(&self, request: Box<Request>, now: Instant) {
        if let Some(mut request) = request.end_wait(now) {
            request.begin_follow_up(&self.meters, now);
            self.lease_again(Waiter::Request(request), Entry::FollowUp, now);
        }
    }
}
