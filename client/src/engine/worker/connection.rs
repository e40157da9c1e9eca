//! A connection on its reactor: its wire is driven, and what that reports is acted on.
//!
//! A lease lasts from its grant until the wire releases it or the connection is closed. Every way
//! out of an exchange does one of the two, a panic included, so no lease can leak.

use std::mem;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_pool::{CloseReason, ConnectionId, IdleTerms, LeaseId};
use moorline_reactor::Token;

use super::reserved::Reserved;
use super::{Context, Worker};
use crate::engine::shared::Waiter;
use crate::exchange::Ending;
use crate::message::{CertificateChain, Error, ErrorKind};
use crate::meters::ConnectionMeter;
use crate::open::Opening;
use crate::policy::route::Route;
use crate::request::DialMarks;
use crate::wire::{ASSUMED_STREAMS, Event, Io, Slot, Wire};

pub(super) struct Connection {
    pub(super) id: ConnectionId,
    pub(super) route: Arc<Route>,
    pub(super) peer: Option<SocketAddr>,
    pub(super) state: State,
}

pub(super) enum State {
    Opening(Box<Opening>),
    Open(Open),
}

/// A connection that has joined the pool. While its wire is idle the pool may yet have leased it,
/// with the grant still in the mailbox.
pub(super) struct Open {
    pub(super) wire: Wire,
    pub(super) holder: Holder,
    pub(super) meter: ConnectionMeter,
    pub(super) certificates: Option<CertificateChain>,
    /// The host had several addresses at the last grant.
    pub(super) is_steered: bool,
}

/// Who decides what a connection does next.
pub(super) enum Holder {
    /// The pool, which has not granted it yet. A waiter that it was dialled for gets this record.
    New(Box<DialMarks>),
    Pool,
    /// The user, by an explicit lease.
    User(Box<Reserved>),
    /// The exchange of this number, after an upgrade. The pool has forgotten the connection.
    Stream(u64),
}

impl Worker {
    /// Does whatever the socket allows now.
    pub(super) fn drive(&mut self, cx: &mut Context, token: Token) {
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        let State::Open(open) = &connection.state else { return self.drive_opening(cx, token) };
        let may_begin_next = open.wire.is_idle() && matches!(open.holder, Holder::User(_));
        self.call_wire(cx, token, Wire::drive);
        if may_begin_next {
            self.serve_line(cx, token);
        }
    }

    /// The connection's timer has fired, perhaps early.
    pub(super) fn expire(&mut self, cx: &mut Context, token: Token, now: Instant) {
        self.expire_line(cx, token, now);
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        match &connection.state {
            State::Opening(_) => self.expire_opening(cx, token, now),
            State::Open(_) => {
                let id = connection.id;
                self.call_wire(cx, token, |wire, io| wire.handle_timeout(now, io));
                if open(cx, token).is_some_and(|open| open.wire.is_idle()) {
                    let now = Instant::now();
                    let next = self
                        .engine
                        .change_pool(|pool, actions| pool.handle_idle_timeout(id, now, actions));
                    cx.schedule.timer_by(token, next);
                }
            }
        }
    }

    /// Has each wire that has asked for it write what the turn has queued.
    pub(super) fn flush_wires(&mut self, cx: &mut Context) {
        for _ in 0..self.unflushed.len() {
            let Some(token) = self.unflushed.pop_front() else { break };
            self.guarded(cx, token, |worker, cx| worker.call_wire(cx, token, Wire::flush));
        }
    }

    /// The request of this number has a signal. It may have left since.
    pub(super) fn handle_signal(&mut self, cx: &mut Context, token: Token, number: u64) {
        self.cancel_in_line(cx, token, number);
        self.call_wire(cx, token, |wire, io| wire.handle_signals(number, io));
    }

    /// Makes one call on the wire of an open connection, and acts on what it reports.
    pub(super) fn call_wire(
        &mut self,
        cx: &mut Context,
        token: Token,
        call: impl FnOnce(&mut Wire, &mut Io<'_>),
    ) {
        let Some((transport, Connection { route, state: State::Open(open), .. })) =
            cx.sockets.get_mut(token)
        else {
            return;
        };
        let first_event = self.events.len();
        let config = route.config(&self.engine.config);
        let mut io = Io {
            transport,
            buffer: &mut cx.buffer,
            route,
            config,
            reads: &*self.engine,
            scratch: &mut self.scratch,
            events: &mut self.events,
        };
        call(&mut open.wire, &mut io);
        cx.schedule.timer_by(token, open.wire.next_timeout());
        if open.is_steered && self.events.len() > first_event {
            self.sample(cx, token, first_event);
        }
        self.handle_events(cx, token);
    }

    pub(super) fn handle_events(&mut self, cx: &mut Context, token: Token) {
        while let Some(event) = self.events.pop_front() {
            match event {
                Event::Yield => cx.schedule.requeue(token),
                Event::AwaitsDecoding(queue, number) => {
                    self.decode_queues.join(queue, token, number)
                }
                Event::Probed(lease) => {
                    let now = Instant::now();
                    self.engine.change_pool(|pool, actions| pool.handle_probe(lease, now, actions));
                }
                Event::ProbeAnswered => self.end_probe(cx, token),
                // Once an explicit lease has had an answer, what happens on it says nothing of the
                // route's queue or of its idle connections.
                Event::GaveUp(..) if reserved(cx, token).is_some_and(|it| it.was_answered) => {}
                Event::GaveUp(lease, give_up) => {
                    let now = Instant::now();
                    self.engine.change_pool(|pool, actions| {
                        pool.handle_give_up(lease, give_up, now, actions)
                    });
                }
                Event::Late(slot, lateness) => self.hedge(cx, token, slot, lateness),
                Event::Lasts(slot) => self.list_stream(cx, token, slot),
                Event::Lingers(lease) => self.limit_lingering(cx, token, lease),
                Event::Released(lease, terms, at) => self.release(cx, token, lease, terms, at),
                Event::Returned(_) if reserved(cx, token).is_some() => self.advance_line(cx, token),
                Event::Returned(lease) => self.hand_back(cx, token, lease),
                Event::Switched(slot) => self.leave_pool(cx, token, slot),
                Event::Unflushed => self.unflushed.push_back(token),
                Event::Capacity(capacity) => self.set_capacity(cx, token, capacity),
                Event::Retired(reason) => self.retire(cx, token, reason),
                Event::Http1Required => self.require_http1(cx, token),
                Event::TooManyPings(interval) => self.slow_pings(cx, token, interval),
                Event::Closed(reason) => self.close(cx, token, reason, None),
                Event::Ended(ending) => self.handle_ending(ending),
            }
        }
    }

    /// Closes a connection in any state, and frees its slots. Its dial, or any request that is still
    /// on its wire, fails with `error`.
    pub(super) fn close(
        &mut self,
        cx: &mut Context,
        token: Token,
        reason: CloseReason,
        error: Option<Error>,
    ) {
        let error = |worker: &Self| error.clone().unwrap_or_else(|| worker.connection_gone());
        if let Some((_, Connection { state: State::Opening(_), .. })) = cx.sockets.get_mut(token) {
            return self.fail_opening(cx, token, error(self));
        }
        self.note_refusal(cx, token);
        if let Some((transport, Connection { state: State::Open(open), .. })) =
            cx.sockets.get_mut(token)
        {
            open.wire.say_goodbye(transport);
        }
        let Some(Connection { id, route, state: State::Open(open), .. }) = cx.close(token) else {
            return;
        };
        if let Holder::Stream(_) = open.holder {
            log::debug!("upgraded connection {id} to {route} closed");
        } else {
            self.remove_from_pool(id, open.holder, reason);
            log::debug!("connection {id} to {route} closed: {reason}");
            open.meter.close(reason);
        }
        if cx.sockets.is_empty() || reason == CloseReason::IdleTimeout {
            self.scratch.exchange.buffers.release_large();
            cx.buffer.forget_loans();
        }
        for exchange in open.wire.into_exchanges() {
            self.handle_ending(exchange.give_up(error(self)));
        }
    }

    /// Frees a connection's slots, and ends any explicit lease of it.
    pub(super) fn remove_from_pool(&self, id: ConnectionId, holder: Holder, reason: CloseReason) {
        let now = Instant::now();
        self.engine.change_pool(|pool, actions| pool.remove(id, reason, now, actions));
        if let Holder::User(mut reserved) = holder {
            self.close_line(&mut reserved, reason);
        }
    }

    pub(super) fn connection_gone(&self) -> Error {
        if self.engine.has_stopped_sending() {
            return Error::shutdown();
        }
        let message = "the connection was closed before the request could be written";
        Error::new(ErrorKind::ConnectionClosed, message)
    }

    fn release(
        &mut self,
        cx: &mut Context,
        token: Token,
        lease: LeaseId,
        terms: IdleTerms,
        now: Instant,
    ) {
        let Some(open) = open(cx, token) else { return };
        if let Holder::User(reserved) = &mut open.holder {
            if !mem::replace(&mut reserved.was_answered, true) {
                self.engine.change_pool(|pool, _| pool.handle_answer(lease, now));
            }
            return self.advance_line(cx, token);
        }
        open.meter.set_active(!open.wire.is_idle());
        let next =
            self.engine.change_pool(|pool, actions| pool.release(lease, terms, now, actions));
        cx.schedule.timer_by(token, next);
    }

    fn set_capacity(&self, cx: &mut Context, token: Token, capacity: u32) {
        let Some((_, Connection { id, route, .. })) = cx.sockets.get_mut(token) else { return };
        // Zero is a pause, and no guess for another connection.
        if capacity > 0 {
            let unusual = (capacity < ASSUMED_STREAMS).then_some(capacity);
            self.engine.lessons.note(route, |lesson| lesson.stream_limit = unusual);
        }
        let now = Instant::now();
        self.engine.change_pool(|pool, actions| pool.set_capacity(*id, capacity, now, actions));
    }

    fn list_stream(&self, cx: &mut Context, token: Token, slot: Slot) {
        if let Some((_, Connection { route, state: State::Open(open), .. })) =
            cx.sockets.get_mut(token)
            && let Some(exchange) = open.wire.exchange(slot.number)
        {
            self.engine.long_streams.add(&exchange.list_as_stream(route.clone()));
            self.engine.change_pool(|pool, _| pool.mark_long_lived(slot.lease));
        }
    }

    fn end_probe(&self, cx: &mut Context, token: Token) {
        let Some((_, Connection { id, .. })) = cx.sockets.get_mut(token) else { return };
        let now = Instant::now();
        self.engine.change_pool(|pool, actions| pool.handle_probe_answered(*id, now, actions));
    }

    fn retire(&self, cx: &mut Context, token: Token, reason: CloseReason) {
        if let Some(reserved) = reserved(cx, token) {
            reserved.shared.close(reason);
        }
        let Some((_, Connection { id, .. })) = cx.sockets.get_mut(token) else { return };
        let now = Instant::now();
        self.engine.change_pool(|pool, actions| pool.retire(*id, reason, now, actions));
    }

    fn require_http1(&self, cx: &mut Context, token: Token) {
        if let Some((_, Connection { route, .. })) = cx.sockets.get_mut(token) {
            self.engine.lessons.note(route, |lesson| lesson.requires_http1 = true);
        }
    }

    /// Connections that had the same `interval` double it once between them.
    fn slow_pings(&self, cx: &mut Context, token: Token, interval: Duration) {
        let Some((_, Connection { route, .. })) = cx.sockets.get_mut(token) else { return };
        log::warn!(
            "{route} objects to an `http2_keep_alive_interval` of {interval:?}; doubling it"
        );
        self.engine.lessons.note(route, |lesson| {
            lesson.ping_interval = lesson.ping_interval.max(Some(interval.saturating_mul(2)));
        });
    }

    fn handle_ending(&self, ending: Ending) {
        match ending {
            Ending::Answered { request, trailers, at } => request.succeed(trailers, at),
            Ending::Resend(request, resend) => self.engine.resend(request, resend),
            Ending::Failed(request, error, attempt) => {
                self.engine.handle_failure(Waiter::Request(request), error, attempt);
            }
        }
    }
}

/// The connection, unless it is still opening or has been closed.
pub(super) fn open(cx: &mut Context, token: Token) -> Option<&mut Open> {
    match &mut cx.sockets.get_mut(token)?.1.state {
        State::Open(open) => Some(open),
        State::Opening(_) => None,
    }
}

pub(super) fn reserved(cx: &mut Context, token: Token) -> Option<&mut Reserved> {
    match &mut open(cx, token)?.holder {
        Holder::User(reserved) => Some(reserved),
        Holder::New(_) | Holder::Pool | Holder::Stream(_) => None,
    }
}
