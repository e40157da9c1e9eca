//! A protocol on one open connection: framing, order, and whether the connection can be kept.
//!
//! A wire moves bytes between its socket and its exchanges. It knows nothing of the pool or of other
//! connections: it reports [`Event`]s, and the worker acts on them in order.

mod http1;
mod http2;
#[cfg(feature = "testing")]
pub(crate) mod mock;
mod send_queue;

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use http::Version;
use moorline_pool::{CloseReason, GiveUp, IdleTerms, LeaseId};
use moorline_reactor::{ReadBuffer, Transport};

use self::http1::Http1;
use self::http2::Http2;
use crate::config::{Config, DefaultHeaders};
use crate::exchange::{self, BlockingReads, DecodeQueue, Ending, Exchange, SwitchStep};
use crate::message::{Delivery, Error, ErrorKind, Head, ResponseHead};
use crate::policy::pace::Lateness;
use crate::policy::route::Route;
use crate::request::Request;
use crate::sync::catch;

pub(crate) enum Wire {
    Http1(Http1),
    Http2(Box<Http2>),
    #[cfg(feature = "testing")]
    Mocked(Box<mock::Mocked>),
}

/// What a wire works with during one call.
pub(crate) struct Io<'a> {
    pub(crate) transport: &'a mut Transport,
    pub(crate) buffer: &'a mut ReadBuffer,
    pub(crate) route: &'a Route,
    pub(crate) config: &'a Config,
    pub(crate) reads: &'a dyn BlockingReads,
    pub(crate) scratch: &'a mut Scratch,
    pub(crate) events: &'a mut VecDeque<Event>,
}

/// Memory that all wires of a reactor share.
pub(crate) struct Scratch {
    pub(crate) exchange: exchange::Scratch,
    http1: http1::Scratch,
    http2: http2::Scratch,
}

impl Scratch {
    pub(crate) fn new(defaults: &DefaultHeaders) -> Self {
        Self {
            exchange: exchange::Scratch::new(Instant::now),
            http1: http1::Scratch::new(defaults),
            http2: http2::Scratch::default(),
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
    AwaitsDecoding(DecodeQueue, u64),
    /// The holder of this lease is giving up, and the silent server has been asked for a sign of life.
    Probed(LeaseId),
    /// That sign has come.
    ProbeAnswered,
    /// The caller has stopped waiting. The lease goes on while the response is drained.
    GaveUp(LeaseId, GiveUp),
    /// The exchange in this slot has had no answer for so long that it asks for a copy.
    Late(Slot, Lateness),
    /// The response of the exchange in this slot has turned out to be long-lived.
    Lasts(Slot),
    /// The exchange on this lease has lost a race, and the wire waits to drain its response.
    Lingers(LeaseId),
    /// The lease ended at this time, and the connection can serve another.
    Released(LeaseId, IdleTerms, Instant),
    /// The lease has ended without an answer, and the connection can serve another.
    Returned(LeaseId),
    /// The connection has left HTTP. It ends the lease, and belongs to the exchange in this slot.
    Switched(Slot),
    /// The wire wants a call of `flush` at the end of the turn.
    Unflushed,
    /// The connection can carry this many leases from now on.
    Capacity(u32),
    /// The connection takes no new leases, and is to be closed after the last.
    Retired(CloseReason),
    /// The route's next connections must not offer HTTP/2.
    Http1Required,
    /// The server objects to the keep-alive PINGs that were sent at this interval.
    TooManyPings(Duration),
    /// The connection must be closed, which ends its leases.
    Closed(CloseReason),
    Ended(Ending),
}

/// Makes the same call on whichever wire it is.
macro_rules! either {
    ($wire:expr, $name:ident => $call:expr) => {
        match $wire {
            Wire::Http1($name) => $call,
            Wire::Http2($name) => $call,
            #[cfg(feature = "testing")]
            Wire::Mocked($name) => $call,
        }
    };
}

impl Wire {
    pub(crate) fn http1(config: &Config, now: Instant) -> Self {
        Self::Http1(Http1::new(config.idle_timeout, now))
    }

    /// `early` is what the server has sent already. `stream_limit` is what it allowed before, and
    /// `least_ping_interval` what it has made us back off to.
    pub(crate) fn http2(
        early: Vec<u8>,
        stream_limit: Option<u32>,
        least_ping_interval: Option<Duration>,
        config: &Config,
        now: Instant,
    ) -> Self {
        let stream_limit = stream_limit.unwrap_or(ASSUMED_STREAMS);
        Self::Http2(Box::new(Http2::new(early, stream_limit, least_ping_interval, config, now)))
    }

    #[cfg(feature = "testing")]
    pub(crate) fn mocked(mock: mock::Mock, config: &Config, now: Instant) -> Self {
        Self::Mocked(Box::new(mock::Mocked::new(mock, config, now)))
    }

    /// How many exchanges it can carry at a time.
    pub(crate) fn capacity(&self) -> u32 {
        match self {
            Self::Http1(_) => 1,
            Self::Http2(wire) => wire.capacity(),
            #[cfg(feature = "testing")]
            Self::Mocked(_) => 1,
        }
    }

    /// Lets the hooks of `request` see and change the head that this wire is about to send.
    pub(crate) fn run_hooks(
        &self,
        request: &mut Request,
        route: &Route,
        config: &Config,
    ) -> Result<(), Error> {
        match self {
            Self::Http1(_) => request.before_attempt(route, config, Version::HTTP_11, |_| {}),
            Self::Http2(_) => {
                request.before_attempt(route, config, Version::HTTP_2, http2::remove_http1_fields)
            }
            #[cfg(feature = "testing")]
            Self::Mocked(_) => {
                request.before_attempt(route, config, mock::version(route), mock::trim(route))
            }
        }
    }

    /// Begins an exchange on a lease. If the wire has lost its room since the grant, the exchange
    /// ends unsent.
    pub(crate) fn start(&mut self, slot: Slot, exchange: Exchange, io: &mut Io<'_>) {
        either!(self, wire => wire.start(slot, exchange, io));
    }

    /// Does whatever the socket allows now.
    pub(crate) fn drive(&mut self, io: &mut Io<'_>) {
        either!(self, wire => wire.drive(io));
    }

    /// The exchange of this number has left its queue for decoding.
    pub(crate) fn drive_exchange(&mut self, number: u64, io: &mut Io<'_>) {
        match self {
            Self::Http1(wire) => wire.drive(io),
            Self::Http2(wire) => wire.drive_exchange(number, io),
            #[cfg(feature = "testing")]
            Self::Mocked(wire) => wire.drive_exchange(number, io),
        }
    }

    /// Answers [`Event::Unflushed`].
    pub(crate) fn flush(&mut self, io: &mut Io<'_>) {
        if let Self::Http2(wire) = self {
            wire.flush(io);
        }
    }

    /// The exchange of this number has a signal, if it is still here.
    pub(crate) fn handle_signals(&mut self, number: u64, io: &mut Io<'_>) {
        either!(self, wire => wire.handle_signals(number, io));
    }

    /// The connection's timer has fired, perhaps early.
    pub(crate) fn handle_timeout(&mut self, now: Instant, io: &mut Io<'_>) {
        either!(self, wire => wire.handle_timeout(now, io));
    }

    pub(crate) fn next_timeout(&self) -> Option<Instant> {
        either!(self, wire => wire.next_timeout())
    }

    /// Whether [`validate`](Self::validate) must come before [`check_alive`](Self::check_alive).
    /// In HTTP/2 a live server may have sent frames, so a look at the socket is a read like any other.
    pub(crate) fn needs_validation(&self, config: &Config, now: Instant) -> bool {
        let Self::Http2(wire) = self else { return false };
        wire.is_idle() && now.saturating_duration_since(wire.quiet_since()) >= config.validate_after
    }

    pub(crate) fn validate(&mut self, io: &mut Io<'_>) {
        if let Self::Http2(wire) = self {
            wire.validate(io);
        }
    }

    /// Why the connection must be closed, as far as can be known without writing to it.
    pub(crate) fn check_alive(
        &self,
        transport: &mut Transport,
        buffer: &mut ReadBuffer,
        config: &Config,
        now: Instant,
    ) -> Result<(), CloseReason> {
        match self {
            Self::Http1(wire) if wire.is_alive(transport, buffer, config, now) => Ok(()),
            Self::Http1(_) => Err(CloseReason::FoundDead),
            Self::Http2(wire) => wire.check_alive(),
            #[cfg(feature = "testing")]
            Self::Mocked(_) => Ok(()),
        }
    }

    /// Whether no exchange is under way, and no response is being drained.
    pub(crate) fn is_idle(&self) -> bool {
        either!(self, wire => wire.is_idle())
    }

    /// Answers [`Event::Lingers`]: the response is given no longer than any that is abandoned.
    pub(crate) fn hurry_drain(&mut self, config: &Config, now: Instant) {
        if let Self::Http1(wire) = self {
            wire.hurry_drain(config, now);
        }
    }

    /// The terms on which an idle wire may be kept, and since when they have been running.
    pub(crate) fn idle_terms(&self) -> (IdleTerms, Instant) {
        either!(self, wire => (wire.idle_terms(), wire.quiet_since()))
    }

    pub(crate) fn exchange(&mut self, number: u64) -> Option<&mut Exchange> {
        either!(self, wire => wire.exchange(number))
    }

    /// The connection is about to be closed.
    pub(crate) fn say_goodbye(&mut self, transport: &mut Transport) {
        match self {
            Self::Http1(wire) => wire.say_goodbye(transport),
            Self::Http2(wire) => wire.say_goodbye(transport),
            #[cfg(feature = "testing")]
            Self::Mocked(_) => {}
        }
    }

    /// The exchanges that a close cuts off.
    pub(crate) fn into_exchanges(self) -> Vec<Exchange> {
        match self {
            Self::Http1(wire) => Vec::from_iter(wire.into_exchange()),
            Self::Http2(wire) => wire.into_exchanges(),
            #[cfg(feature = "testing")]
            Self::Mocked(wire) => Vec::from_iter(wire.into_exchange()),
        }
    }
}

/// Reports that `exchange` asks for a copy, or is a long-lived stream, if that is so at `now`.
fn note_duration(slot: Slot, exchange: &mut Exchange, now: Instant, events: &mut VecDeque<Event>) {
    if exchange.poll_lasting(now) {
        events.push_back(Event::Lasts(slot));
    }
    match exchange.poll_lateness(now) {
        Lateness::Tolerable => {}
        lateness => events.push_back(Event::Late(slot, lateness)),
    }
}

/// Takes a switched exchange through the steps that are due. Returns whether its source has begun anew.
fn follow_switch(
    slot: Slot,
    exchange: &mut Exchange,
    events: &mut VecDeque<Event>,
) -> Result<bool, Error> {
    let (mut has_begun, now) = (false, Instant::now());
    while let Some(step) = exchange.poll_switch(now)? {
        match step {
            SwitchStep::LeavePool => events.push_back(Event::Switched(slot)),
            SwitchStep::BeginSending => has_begun = true,
        }
    }
    Ok(has_begun)
}

/// Reports that the caller of `exchange` has stopped waiting, for the reason in `error`.
fn note_give_up(slot: Slot, exchange: &mut Exchange, error: &Error, events: &mut VecDeque<Event>) {
    exchange.stop_watching(Instant::now());
    // A stall is the caller's own doing, and says nothing of the server or the queue. Nor has the
    // caller of a hedge's loser run out of time, and an upgraded stream has no lease.
    if error.kind() != ErrorKind::Stalled && !exchange.is_outrun() && !exchange.is_switched() {
        let give_up = GiveUp {
            is_cancel: error.kind() == ErrorKind::Cancelled,
            was_answered: exchange.delivery() == Delivery::ResponseBegun,
        };
        events.push_back(Event::GaveUp(slot.lease, give_up));
    }
}

/// How long the user's keep-alive strategy lets a connection idle after `head`, if it has a view.
fn chosen_idle_life(head: &Head<'_>, config: &Config) -> Result<Option<Duration>, Error> {
    let Some(choose) = &config.keep_alive else { return Ok(None) };
    catch("the keep-alive strategy", || choose(&ResponseHead::new(head, None)))
}

fn lost(error: io::Error) -> Error {
    Error::from_io(ErrorKind::ConnectionClosed, "the connection was lost", error)
}

/// With the reactor's buffer, half a megabyte.
const READS_PER_TURN: usize = 2;
const BYTES_PER_TURN: u64 = 512 * 1024;
const WRITES_PER_TURN: usize = 16;
/// How many streams a server is taken to allow until it has said (RFC 9113 6.5.2).
pub(crate) const ASSUMED_STREAMS: u32 = 100;
