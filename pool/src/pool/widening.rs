//! A route whose connections are shared opens more than it needs, to spread a sustained load over
//! its addresses and the owners.
//!
//! These dials file no claim. One would never be served at the route's limit, where some waiter
//! always comes first. With one dial at a time, the waiters are short of one slot at most.

use std::time::Instant;

use super::Pool;
use crate::signs::SUSTAINED_AFTER;
use crate::{Action, Types};

impl<T: Types> Pool<T> {
    /// A stream has just freed a slot, which a dial takes if demands keep coming.
    #[inline]
    pub(super) fn widen_for_surge(
        &mut self,
        key: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        if self.is_narrow(key) && self.routes[key].surge.is_worth_a_dial(now) {
            self.widen(key, now, actions);
        }
    }

    /// A demand has just been granted. Beside streams that have lasted, it shows a sustained load
    /// however seldom demands come.
    #[inline]
    pub(super) fn widen_for_long_streams(
        &mut self,
        key: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        if self.is_narrow(key) && self.has_long_streams(key, now) {
            self.widen(key, now, actions);
        }
    }

    #[inline]
    fn is_narrow(&self, key: usize) -> bool {
        let route = &self.routes[key];
        route.holdings.usable() < route.width.min(route.holdings.leases().len())
    }

    fn has_long_streams(&self, key: usize, now: Instant) -> bool {
        let mut leases = self.connections.leases().of_route(self.routes[key].holdings.leases());
        leases.nth(LONG_STREAMS - 1).is_some_and(|lease| lease.since + SUSTAINED_AFTER <= now)
    }

    fn widen(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let route = &self.routes[key];
        if self.has_slot_on(key)
            && route.holdings.connecting() == 0
            && !self.closed
            && !self.claims.has_other_than(key)
            && self.may_dial_standby(key, now)
        {
            self.routes[key].surge.handle_dial(now);
            if !self.widen_by_scout(key, now) {
                self.dial(key, now, actions);
            }
            self.review(key, now, actions);
        }
    }
}

/// One long stream may be a subscription or a slow answer, which is no load.
const LONG_STREAMS: usize = 2;
