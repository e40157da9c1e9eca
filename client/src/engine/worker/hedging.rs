//! A late request gets a copy on another connection, and the loser's connection is kept.
//!
//! `exchange/hedge.rs` says when, the pool says whether and where, and `request/racer.rs` settles
//! which of the two is delivered.

use std::time::Instant;

use moorline_pool::{HedgeTerms, LeaseId};
use moorline_reactor::Token;

use super::connection::open;
use super::{Context, Worker};
use crate::config::HedgeDelay;
use crate::exchange::Trigger;
use crate::policy::pace::Lateness;
use crate::policy::route::Route;
use crate::request::Request;
use crate::wire::Slot;

impl Worker {
    /// When the attempt that `request` is about to make on `route` is due a copy, if it may have one.
    pub(super) fn hedge_trigger(&self, request: &mut Request, route: &Route) -> Option<Trigger> {
        let delay = request.common.options.hedge()?.0;
        if !request.may_fork() {
            return None;
        }
        Some(match delay {
            HedgeDelay::Fixed(delay) => Trigger::Fixed(delay),
            HedgeDelay::Adaptive => Trigger::Adaptive(self.engine.paces.of(route)),
        })
    }

    /// Sends a copy of the request in `slot`, if the pool has a connection and the budget for one.
    pub(super) fn hedge(&self, cx: &mut Context, token: Token, slot: Slot, lateness: Lateness) {
        let exchange = open(cx, token).and_then(|open| open.wire.exchange(slot.number));
        let Some(exchange) = exchange.filter(|it| it.wants_copy()) else { return };
        let terms = HedgeTerms {
            may_dial: lateness == Lateness::Overdue,
            spares_retries: exchange.has_retries_on(),
        };
        let now = Instant::now();
        let grant = self
            .engine
            .change_pool(|pool, actions| pool.lease_for_hedge(slot.lease, terms, now, actions));
        if let Some(grant) = grant {
            self.engine.send_copy(grant, || exchange.fork(grant.lease, now));
        }
    }

    /// The request on `lease` has lost its race, and its wire waits to drain the response.
    pub(super) fn limit_lingering(&self, cx: &mut Context, token: Token, lease: LeaseId) {
        let Some(open) = open(cx, token).filter(|open| !open.wire.is_idle()) else { return };
        if !self.engine.change_pool(|pool, _| pool.let_loser_linger(lease)) {
            open.wire.hurry_drain(&self.engine.config, Instant::now());
            let end = open.wire.next_timeout();
            cx.schedule.timer_by(token, end);
        }
    }
}
