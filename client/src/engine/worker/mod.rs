//! What one IO reactor does with its connections. It is the only part that has sockets, the pool
//! and a clock together.
//!
//! This file sorts events and mail, and contains panics. The work is in:
//!
//! - `adoption`: a dial's socket arrives, and is opened;
//! - `grant`: the pool gives a connection to a waiter;
//! - `connection`: a wire is driven, and what it reports is acted on;
//! - `sampling`: the pool hears how requests went at each of a host's addresses;
//! - `hedging`: a late request gets a copy;
//! - `reserved`: requests line up on an explicit lease;
//! - `upgrades`: a connection leaves HTTP, and the pool;
//! - `decoding`: exchanges wait for their share of the reactor's time.

mod adoption;
mod connection;
mod decoding;
mod grant;
mod hedging;
mod reserved;
mod runner;
mod sampling;
mod upgrades;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use moorline_pool::CloseReason;
use moorline_reactor::{Handler, Token};

use self::connection::Connection;
use self::decoding::DecodeQueues;
pub(super) use self::runner::Runner;
use super::shared::{Engine, Mail, Waiter, has_local_mail, next_local_mail};
use crate::message::Error;
use crate::sync::{catch_own, contain};
use crate::wire::{self, Event};

type Context = moorline_reactor::Context<Connection>;

struct Worker {
    engine: Arc<Engine>,
    index: usize,
    scratch: wire::Scratch,
    /// What the wire that was last called has reported, and has yet to be acted on.
    events: VecDeque<Event>,
    decode_queues: DecodeQueues,
    /// The connections whose wires write once, at the end of the turn.
    unflushed: VecDeque<Token>,
    /// The number of the last request that came to a connection here.
    last_number: u64,
    handshakes_left: usize,
    local_mail_left: usize,
}

impl Worker {
    fn new(engine: Arc<Engine>, index: usize) -> Self {
        Self {
            scratch: wire::Scratch::new(&engine.config.headers),
            engine,
            index,
            events: VecDeque::new(),
            decode_queues: DecodeQueues::default(),
            unflushed: VecDeque::new(),
            last_number: 0,
            handshakes_left: HANDSHAKE_STEPS_PER_TURN,
            local_mail_left: LOCAL_MAIL_PER_TURN,
        }
    }

    /// Strategies, verifiers and loggers all run inside `work`. If one panics, the connection is in
    /// no known state, so it is closed and its requests fail.
    fn guarded(
        &mut self,
        cx: &mut Context,
        token: Token,
        work: impl FnOnce(&mut Self, &mut Context),
    ) {
        if catch_own("the work on a connection", || work(self, cx)).is_err() {
            self.abort(cx, token, CloseReason::Failed, Error::panicked());
        }
    }

    fn abort(&mut self, cx: &mut Context, token: Token, reason: CloseReason, error: Error) {
        contain("closing a connection", || self.close(cx, token, reason, Some(error)));
        // Requests that had ended before a panic are still to be told.
        while !contain("completing a request", || self.handle_events(cx, token)) {}
    }

    fn abort_all(&mut self, cx: &mut Context) {
        for token in cx.sockets.tokens() {
            self.abort(cx, token, CloseReason::Shutdown, Error::shutdown());
        }
    }

    fn handle_local_mail(&mut self, cx: &mut Context) {
        while self.local_mail_left > 0
            && let Some(mail) = next_local_mail()
        {
            self.local_mail_left -= 1;
            self.handle_message(cx, mail);
        }
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

impl Handler for Worker {
    type Message = Mail;
    type State = Connection;

    fn handle_ready(&mut self, cx: &mut Context, token: Token) {
        self.guarded(cx, token, |worker, cx| worker.drive(cx, token));
        // A request that the callback has sent leaves now, and not behind the turn's other events.
        self.handle_local_mail(cx);
        self.engine.relay.release_if_many();
    }

    fn handle_timer(&mut self, cx: &mut Context, token: Token, now: Instant) {
        self.guarded(cx, token, |worker, cx| worker.expire(cx, token, now));
    }

    fn handle_message(&mut self, cx: &mut Context, mail: Mail) {
        match mail {
            Mail::Grant(grant, waiter) => {
                self.guarded(cx, grant.home.handle, |worker, cx| {
                    worker.take_grant(cx, grant, waiter)
                });
            }
            Mail::Signal(token, number) => {
                self.guarded(cx, token, |worker, cx| worker.handle_signal(cx, token, number));
            }
            Mail::Fail(waiter, error) => {
                self.engine.mailboxes.note_failure_delivered();
                contain("failing a request", || self.engine.handle_failure(waiter, error, None));
            }
            Mail::Retry(waiter) => _ = contain("retrying a request", || self.engine.retry(waiter)),
            Mail::Warm(Waiter::WarmUp(wait)) => wait.complete(Ok(())),
            Mail::Warm(_) => unreachable!("the pool finishes only a warm-up in this way"),
            Mail::Dial(id) => self.engine.dials.start(id),
            Mail::Adopt(id, socket) => self.adopt(cx, id, *socket),
            Mail::Discard(token) => _ = cx.close(token),
            Mail::Close(token, reason) => {
                self.guarded(cx, token, |worker, cx| worker.close(cx, token, reason, None));
            }
            Mail::Enqueue(token, request, place) => {
                self.guarded(cx, token, |worker, cx| worker.enqueue(cx, token, request, place));
            }
            Mail::Release(token) => {
                self.guarded(cx, token, |worker, cx| worker.unreserve(cx, token))
            }
            Mail::StopSending => {
                for token in cx.sockets.tokens() {
                    self.guarded(cx, token, |worker, cx| worker.stop_line(cx, token));
                }
            }
            Mail::ShutDown => {
                for token in cx.sockets.tokens() {
                    self.guarded(cx, token, |worker, cx| worker.wind_up(cx, token));
                }
            }
            Mail::Abort => self.abort_all(cx),
            Mail::Stop => {
                self.abort_all(cx);
                cx.stop();
            }
        }
    }

    fn end_turn(&mut self, cx: &mut Context) -> bool {
        if !self.decode_queues.are_empty() {
            self.engine.relay.release();
            self.serve_decode_queues(cx);
        }
        self.scratch.exchange.budget.renew(None);
        self.handle_local_mail(cx);
        self.flush_wires(cx);
        self.engine.relay.release();
        self.local_mail_left = LOCAL_MAIL_PER_TURN;
        self.handshakes_left = HANDSHAKE_STEPS_PER_TURN;
        let must_decode = !self.decode_queues.are_empty() && self.prepare_decode_queues(cx);
        must_decode || has_local_mail() || !self.unflushed.is_empty()
    }
}

/// A turn's events may each lead to a request, and a chain of failures must still end the turn.
const LOCAL_MAIL_PER_TURN: usize = 512;
/// Each takes up to a few hundred microseconds of cryptography.
const HANDSHAKE_STEPS_PER_TURN: usize = 4;
