//! A connection's states, and every move between them.
//!
//! ```text
//!   Opening ──► Idle ◄──► Busy        and from each of them to closed
//! ```
//!
//! `Idle` is the reactor's view: the pool may have leased the connection, with the grant still in
//! the mailbox. A lease lasts from the grant until the connection is released or closed, and
//! every way out of `Busy` does one of the two, a panic included. So no lease can leak.

use std::mem;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_pool::{CloseReason, ConnectionId, Entry, GiveUp, Grant, IdleTerms};
use moorline_reactor::{Input, ReadBuffer, Token, Transport};

use super::dialing::DialMarks;
use super::exchange::{Exchange, Io, Step};
use super::handle::Spot;
use super::incoming::Incoming;
use super::meters::ConnectionMeter;
use super::opening::Opening;
use super::request::{Request, Waiter};
use super::reservation::Reserved;
use super::signals::Place;
use super::worker::{Context, Worker};
use crate::message::{Delivery, Error, ErrorKind};
use crate::policy::route::Route;
use crate::policy::{keep_alive, replay};

pub(super) struct Connection {
    pub(super) id: ConnectionId,
    pub(super) route: Arc<Route>,
    pub(super) peer: Option<SocketAddr>,
    state: State,
    /// When the last response ended, or the connection was opened.
    quiet_since: Instant,
    /// How long from then it may stay idle.
    idle_life: Duration,
    /// How many more requests the server allows, if it has said so.
    uses_left: Option<u64>,
    /// Its first request is still to come, and has been waiting for its dial.
    is_new: bool,
    /// Set while the user holds it as an explicit lease.
    pub(super) reserved: Option<Box<Reserved>>,
    meter: ConnectionMeter,
}

enum State {
    Opening(Box<Opening>),
    /// Until its first grant, it keeps the record of its dial.
    Idle(Option<Box<DialMarks>>),
    /// Boxed, so that an idle connection is small. The boxes are used again.
    Busy(Box<Exchange>),
}

impl Worker {
    /// Does whatever the socket allows now.
    #[inline]
    pub(super) fn drive(&mut self, cx: &mut Context, token: Token) {
        let Some((transport, connection)) = cx.sockets.get_mut(token) else { return };
        match &mut connection.state {
            State::Busy(exchange) => {
                let (engine, route) = (&*self.engine, &*connection.route);
                let io = &mut Io { transport, engine, route, tools: &mut self.tools };
                let was_in_line = exchange.incoming().line().is_some();
                match exchange.advance(io, &mut cx.buffer) {
                    Ok(Step::Done) => return self.conclude(cx, token),
                    Ok(_) if exchange.is_unwanted() => {
                        return self.abandon(cx, token, Error::cancelled());
                    }
                    Ok(Step::Yield) => cx.schedule.requeue(token),
                    Ok(Step::Wait) => {}
                    Err(error) => return self.break_off(cx, token, error),
                }
                if let Some(line) = exchange.incoming().line().filter(|_| !was_in_line) {
                    self.lines.join(line, token);
                }
                cx.schedule.timer_by(token, exchange.next_timeout());
            }
            State::Idle(_) => match probe(transport, &mut cx.buffer, false) {
                Ok(()) => self.serve_reservation(cx, token),
                Err(reason) => _ = self.close(cx, token, reason),
            },
            State::Opening(_) => self.drive_opening(cx, token),
        }
    }

    /// The connection's timer has fired, perhaps early.
    pub(super) fn expire(&mut self, cx: &mut Context, token: Token, now: Instant) {
        self.expire_reserved(cx, token, now);
        self.catch_up_with_caller(cx, token, now);
        let Some((transport, connection)) = cx.sockets.get_mut(token) else { return };
        match &mut connection.state {
            State::Opening(_) => self.expire_opening(cx, token, now),
            State::Idle(_) => cx.schedule.timer_by(token, self.engine.check_idle(connection.id)),
            State::Busy(exchange) => {
                let overdue = exchange.ticket().filter(|ticket| ticket.is_overdue(now));
                if let Some(error) = overdue.map(|ticket| ticket.overdue()) {
                    return self.abandon(cx, token, error);
                }
                exchange.watch_send_queue(transport, now);
                match exchange.handle_timeout(now) {
                    Ok(()) => self.drive(cx, token),
                    Err(error) => self.abandon(cx, token, error),
                }
            }
        }
    }

    /// Before the caller is said to have stalled, this takes the resume or the piece of body whose
    /// poke may still be in the mailbox.
    fn catch_up_with_caller(&mut self, cx: &mut Context, token: Token, now: Instant) {
        if let Some((_, Connection { state: State::Busy(exchange), .. })) =
            cx.sockets.get_mut(token)
            && exchange.is_stalled(now)
        {
            self.poke(cx, token);
            self.drive(cx, token);
        }
    }

    /// A request that is here, or was, has a signal.
    pub(super) fn poke(&mut self, cx: &mut Context, token: Token) {
        let Some((transport, connection)) = cx.sockets.get_mut(token) else { return };
        let State::Busy(exchange) = &mut connection.state else { return };
        let Some(raised) = exchange.ticket().map(|ticket| ticket.handle.signals().take()) else {
            return;
        };
        if raised.unread {
            exchange.leave_unread(transport, Instant::now());
        }
        if raised.cancel || exchange.is_unwanted() {
            return self.abandon(cx, token, Error::cancelled());
        }
        if raised.resume {
            exchange.resume(Instant::now());
        }
        // Not at once: a source that wakes itself would otherwise run many times in one turn.
        cx.schedule.requeue(token);
    }

    /// The lease callback: the pool has given one of this reactor's connections to `waiter`.
    #[inline]
    pub(super) fn take_grant(&mut self, cx: &mut Context, grant: Grant<Token>, mut waiter: Waiter) {
        let (token, is_new, now) = (grant.home.handle, grant.idle_for.is_none(), Instant::now());
        let ticket = waiter.ticket_mut();
        ticket.meter.set_waiting(false);
        if !self.validate(cx, token, now) {
            // Going back would dial again, and a server that closes at once would cause a loop.
            return match is_new {
                true => waiter.fail(self.connection_gone()),
                false => self.engine.lease_again(waiter, Entry::Again),
            };
        }
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        connection.is_new = is_new;
        connection.meter.set_active(true);
        if let State::Idle(marks) = &mut connection.state
            && let Some(marks) = marks.take().filter(|_| is_new)
        {
            ticket.trace.follow_dial(&marks);
        }

        let is_wanted =
            ticket.handle.signals().move_to(Place::On(Spot { home: grant.home, seat: None }));
        if !is_wanted || ticket.is_overdue(now) {
            let error = if is_wanted { ticket.overdue() } else { Error::cancelled() };
            self.hand_back(cx, token);
            return waiter.fail(error);
        }
        match waiter {
            Waiter::Request(request) => self.begin(cx, token, request, now),
            Waiter::Lease(errand) => errand.finish(Ok(self.reserve(connection, grant.home))),
            Waiter::WarmUp(_) => unreachable!("the pool grants no connection to a warm-up"),
        }
    }

    /// Whether the connection is there and alive, as far as can be known without writing to it.
    #[inline]
    pub(super) fn validate(&mut self, cx: &mut Context, token: Token, now: Instant) -> bool {
        let Some((transport, connection)) = cx.sockets.get_mut(token) else { return false };
        let quiet_for = now.saturating_duration_since(connection.quiet_since);
        let must_read = quiet_for >= self.engine.config.validate_after;
        let is_alive = probe(transport, &mut cx.buffer, must_read).is_ok();
        if !is_alive {
            self.close(cx, token, CloseReason::FoundDead);
        }
        is_alive
    }

    #[inline]
    pub(super) fn begin(
        &mut self,
        cx: &mut Context,
        token: Token,
        mut request: Box<Request>,
        now: Instant,
    ) {
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        let reused = !mem::take(&mut connection.is_new);
        let info = &mut request.ticket.trace.info;
        (info.connection_id, info.peer) = (Some(connection.id.serial()), connection.peer);
        info.reused = reused;
        connection.state = State::Busy(self.tools.exchange(request, now));
        if reused {
            log::debug!("connection {} to {} reused", connection.id, connection.route);
        }
        self.drive(cx, token);
    }

    /// Ends a lease on an idle connection that has not just been used.
    pub(super) fn hand_back(&mut self, cx: &mut Context, token: Token) {
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        let terms = connection.end_lease();
        let check_at = self.engine.hand_back(connection.id, terms, connection.quiet_since);
        cx.schedule.timer_by(token, check_at);
    }

    /// Closes an open connection and frees its slot. Returns its request, for the caller to settle.
    pub(super) fn close(
        &mut self,
        cx: &mut Context,
        token: Token,
        reason: CloseReason,
    ) -> Option<Box<Request>> {
        self.note_refusal(cx, token);
        let Connection { id, route, state, reserved, meter, .. } = cx.close(token)?;
        self.engine.remove_connection(id, reason);
        for request in reserved.into_iter().flat_map(|reserved| reserved.into_requests()) {
            self.engine.post_failure(Waiter::Request(request), self.connection_gone());
        }
        log::debug!("connection {id} to {route} closed: {reason}");
        meter.close(reason);
        if cx.sockets.is_empty() || reason == CloseReason::IdleTimeout {
            self.tools.spares.release_large();
        }
        match state {
            State::Busy(mut exchange) => exchange.take_request(),
            State::Opening(_) | State::Idle(_) => None,
        }
    }

    /// Closes a connection in any state, and fails its dial or its request with `error`.
    pub(super) fn close_with(
        &mut self,
        cx: &mut Context,
        token: Token,
        reason: CloseReason,
        error: Error,
    ) {
        if let Some((_, Connection { state: State::Opening(_), .. })) = cx.sockets.get_mut(token) {
            self.fail_opening(cx, token, error);
        } else if let Some(request) = self.close(cx, token, reason) {
            request.fail(error);
        }
    }

    pub(super) fn connection_gone(&self) -> Error {
        match self.aborted {
            true => Error::shutdown(),
            false => Error::new(
                ErrorKind::ConnectionClosed,
                "the connection was closed before the request could be written",
            ),
        }
    }

    /// The response is whole. The lease ends first, and then the request.
    #[inline]
    fn conclude(&mut self, cx: &mut Context, token: Token) {
        let Some((transport, connection)) = cx.sockets.get_mut(token) else { return };
        let State::Busy(exchange) = &mut connection.state else { return };
        let (request, now) = (exchange.take_request(), exchange.last_activity());
        let verdict = exchange.verdict().and_then(|terms| {
            connection.idle_life = terms.idle_life;
            connection.uses_left = keep_alive::uses_left(connection.uses_left, terms.max_uses);
            match connection.uses_left {
                Some(0) => Err(CloseReason::UseLimit),
                _ => probe(transport, &mut cx.buffer, false),
            }
        });
        connection.quiet_since = now;
        // One that ended cleanly holds no buffer.
        if let (State::Busy(exchange), Ok(())) =
            (mem::replace(&mut connection.state, State::Idle(None)), verdict)
        {
            self.tools.recycle(exchange);
        }
        match verdict {
            Err(reason) => _ = self.close(cx, token, reason),
            Ok(()) if connection.reserved.is_some() => self.advance_reservation(cx, token),
            Ok(()) => {
                let terms = connection.end_lease();
                cx.schedule.timer_by(token, self.engine.release(connection.id, terms, now));
            }
        }
        let Some(mut request) = request else { return };
        match request.follow_up.take() {
            Some(follow_up) => self.engine.follow_up(request, follow_up),
            None => request.succeed(now),
        }
    }

    /// The exchange has failed. Its request fails too, or goes on to another connection.
    fn break_off(&mut self, cx: &mut Context, token: Token, error: Error) {
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        let State::Busy(exchange) = &connection.state else { return };
        let attempt = exchange.attempt().filter(|_| error.kind() == ErrorKind::ConnectionClosed);
        let reason = match attempt {
            Some(attempt) if attempt.met_stale_connection() => CloseReason::FoundDead,
            _ => CloseReason::Failed,
        };
        let Some(mut request) = self.close(cx, token, reason) else { return };
        // Only a body was lost that nobody wanted.
        if let Some(follow_up) = request.follow_up.take() {
            return self.engine.follow_up(request, follow_up);
        }
        let Some(attempt) = attempt else { return request.fail(error) };
        match replay::retry(&request.message, request.ticket.options.replay, attempt) {
            Some(entry) => self.engine.send_again(request, entry),
            None if replay::policy_is_to_blame(&request.message, attempt) => {
                request.fail(error.with_setting("replay"));
            }
            None => request.fail(error),
        }
    }

    /// The caller has given up. It is told now, and the connection is kept if that is cheap.
    fn abandon(&mut self, cx: &mut Context, token: Token, error: Error) {
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        let State::Busy(exchange) = &mut connection.state else { return };
        let now = Instant::now();
        // A stall is the caller's own doing, and says nothing of the server or the queue.
        if let Some(attempt) = exchange.attempt().filter(|_| error.kind() != ErrorKind::Stalled) {
            let is_cancel = error.kind() == ErrorKind::Cancelled;
            let was_answered = attempt.delivery == Delivery::ResponseBegun;
            self.engine.report_give_up(connection.id, GiveUp { is_cancel, was_answered }, now);
        }
        if !exchange.start_draining(&self.engine.config, now) {
            return self.close_with(cx, token, CloseReason::Abandoned, error);
        }
        let request = exchange.take_request();
        self.drive(cx, token);
        if let Some(request) = request {
            request.fail(error);
        }
    }
}

impl Connection {
    pub(super) fn new(
        id: ConnectionId,
        route: Arc<Route>,
        peer: Option<SocketAddr>,
        opening: Opening,
        idle_life: Duration,
    ) -> Self {
        Self {
            id,
            route,
            peer,
            state: State::Opening(Box::new(opening)),
            quiet_since: Instant::now(),
            idle_life,
            uses_left: None,
            is_new: true,
            reserved: None,
            meter: ConnectionMeter::default(),
        }
    }

    pub(super) fn opening(&mut self) -> Option<(&mut Opening, &Route)> {
        match &mut self.state {
            State::Opening(opening) => Some((opening, &self.route)),
            State::Idle(_) | State::Busy(_) => None,
        }
    }

    pub(super) fn finish_opening(
        &mut self,
        marks: DialMarks,
        meter: ConnectionMeter,
        now: Instant,
    ) {
        self.meter = meter;
        self.quiet_since = now;
        self.state = State::Idle(Some(Box::new(marks)));
    }

    #[inline]
    fn end_lease(&mut self) -> IdleTerms {
        self.meter.set_active(false);
        IdleTerms { life: self.idle_life, nearly_spent: self.uses_left == Some(1) }
    }

    pub(super) fn incoming(&mut self) -> Option<&mut Incoming> {
        match &mut self.state {
            State::Busy(exchange) => Some(exchange.incoming()),
            State::Opening(_) | State::Idle(_) => None,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle(_))
    }
}

/// Looks at a connection on which nothing is expected. A TLS ticket or key update is fine, and a
/// byte of data is not: it would be taken for the next request's answer.
#[inline]
fn probe(
    transport: &mut Transport,
    buffer: &mut ReadBuffer,
    must_read: bool,
) -> Result<(), CloseReason> {
    for reads in 0..MOST_PROBE_READS {
        if !(transport.is_readable() || (must_read && reads == 0)) {
            return transport.flush().map(drop).map_err(|_| CloseReason::ClosedByPeer);
        }
        match transport.read(buffer) {
            Ok(Input::Bytes([])) => {}
            Ok(Input::Bytes(_)) => break,
            Ok(Input::End) | Err(_) => return Err(CloseReason::ClosedByPeer),
        }
    }
    Err(CloseReason::StrayBytes)
}

/// More than this many buffers of TLS records without data is no ticket.
const MOST_PROBE_READS: usize = 4;
