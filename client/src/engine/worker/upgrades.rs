//! A connection that has left HTTP stays on its reactor, and leaves the pool.

use std::mem;
use std::time::Instant;

use moorline_pool::CloseReason;
use moorline_reactor::Token;

use super::connection::{Connection, Holder, State, open};
use super::{Context, Worker};
use crate::wire::Slot;

impl Worker {
    /// The exchange in `slot` has the connection for good.
    pub(super) fn leave_pool(&self, cx: &mut Context, token: Token, slot: Slot) {
        let Some((_, Connection { id, route, state: State::Open(open), .. })) =
            cx.sockets.get_mut(token)
        else {
            return;
        };
        let holder = mem::replace(&mut open.holder, Holder::Stream(slot.number));
        open.is_steered = false;
        self.remove_from_pool(*id, holder, CloseReason::Upgraded);
        log::debug!("connection {id} to {route} upgraded");
        mem::take(&mut open.meter).close(CloseReason::Upgraded);
        if self.engine.is_shutting_down() {
            self.wind_up(cx, token);
        }
    }

    /// Ends the connection's stream for a shutdown, if it has one.
    pub(super) fn wind_up(&self, cx: &mut Context, token: Token) {
        if let Some(open) = open(cx, token)
            && let Holder::Stream(number) = open.holder
            && let Some(exchange) = open.wire.exchange(number)
        {
            exchange.wind_up(Instant::now());
            cx.schedule.requeue(token);
        }
    }
}
