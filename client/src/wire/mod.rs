//! A protocol on one open connection: framing, order, and whether the connection can be kept.
//!
//! A wire moves bytes between its socket and its exchanges. It knows nothing of the pool or of other
//! connections: it reports [`Event`]s, and the worker acts on them in order.

mod http1;

use std::collections::VecDeque;
use std::time::Instant;

use moorline_pool::{CloseReason, GiveUp, IdleTerms, LeaseId};
use moorline_reactor::{ReadBuffer, Transport};

use self::http1::Http1;
use crate::config::Config;
use crate::exchange::{self, BlockingReads, DecodeQueue, Ending, Exchange};
use crate::policy::fields::DefaultHeaders;
use crate::policy::route::Route;

pub(crate) enum Wire {
    Http1(Http1),
}

/// What a wire works with during one call.
pub(crate) struct Io<'a> {
    pub(crate) transport: &'a mut Transport,
    pub(crate) buffer: &'a mut ReadBuffer,
    pub(crate) route: &'a Route,
    pub(crate) config: &'a Config,
    pub(crate) defaults: &'a DefaultHeaders,
    pub(crate) reads: &'a dyn BlockingReads,
    pub(crate) scratch: &'a mut Scratch,
    pub(crate) events: &'a mut VecDeque<Event>,
}

/// Memory that all wires of a reactor share.
pub(crate) struct Scratch {
    pub(crate) exchange: exchange::Scratch,
    http1: http1::Scratch,
}

impl Scratch {
    pub(crate) fn new(defaults: &DefaultHeaders) -> Self {
        Self {
            exchange: exchange::Scratch::new(Instant::now),
            http1: http1::Scratch::new(defaults),
        }
    }
}

/// An exchange's place on a wire.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub(crate) lease: LeaseId,
    /// Tells the exchange from every other of its reactor.
    pub(crate) number: u64,
}

/// A lease always ends before its request does, so that a callback can have the same connection.
pub(crate) enum Event {
    /// More can be done, after the other connections have had their turn.
    Yield,
    /// The exchange of this number waits for its share of the reactor's decoding.
    Queued(DecodeQueue, u64),
    /// The caller has stopped waiting. The lease goes on while the response is drained.
    GaveUp(LeaseId, GiveUp),
    /// The lease ended at this time, and the connection can serve another.
    Released(LeaseId, IdleTerms, Instant),
    /// The connection must be closed, which ends its leases.
    Closed(CloseReason),
    Ended(Ending),
}

impl Wire {
    pub(crate) fn new(config: &Config, now: Instant) -> Self {
        Self::Http1(Http1::new(config.idle_timeout, now))
    }

    /// How many exchanges it can carry at a time.
    pub(crate) fn capacity(&self) -> u32 {
        let Self::Http1(_) = self;
        1
    }

    /// Begins an exchange. The wire must have room for it, as it has for each lease.
    pub(crate) fn start(&mut self, slot: Slot, exchange: Exchange, io: &mut Io<'_>) {
        let Self::Http1(wire) = self;
        wire.start(slot, exchange, io);
    }

    /// Does whatever the socket allows now.
    pub(crate) fn drive(&mut self, io: &mut Io<'_>) {
        let Self::Http1(wire) = self;
        wire.drive(io);
    }

    /// The exchange of this number has a signal, if it is still here.
    pub(crate) fn handle_signals(&mut self, number: u64, io: &mut Io<'_>) {
        let Self::Http1(wire) = self;
        wire.handle_signals(number, io);
    }

    /// The connection's timer has fired, perhaps early.
    pub(crate) fn handle_timeout(&mut self, now: Instant, io: &mut Io<'_>) {
        let Self::Http1(wire) = self;
        wire.handle_timeout(now, io);
    }

    pub(crate) fn next_timeout(&self) -> Option<Instant> {
        let Self::Http1(wire) = self;
        wire.next_timeout()
    }

    /// Whether the connection is alive, as far as can be known without writing to it.
    pub(crate) fn is_alive(
        &self,
        transport: &mut Transport,
        buffer: &mut ReadBuffer,
        config: &Config,
        now: Instant,
    ) -> bool {
        let Self::Http1(wire) = self;
        wire.is_alive(transport, buffer, config, now)
    }

    /// Whether no exchange is under way, and no response is being drained.
    pub(crate) fn is_idle(&self) -> bool {
        let Self::Http1(wire) = self;
        wire.is_idle()
    }

    /// The terms on which an idle wire may be kept, and since when they have been running.
    pub(crate) fn idle_terms(&self) -> (IdleTerms, Instant) {
        let Self::Http1(wire) = self;
        (wire.idle_terms(), wire.quiet_since())
    }

    pub(crate) fn exchange(&mut self, number: u64) -> Option<&mut Exchange> {
        let Self::Http1(wire) = self;
        wire.exchange(number)
    }

    /// The exchanges that a close cuts off.
    pub(crate) fn into_exchanges(self) -> impl Iterator<Item = Exchange> {
        let Self::Http1(wire) = self;
        wire.into_exchange().into_iter()
    }
}
