//! The handler of an IO reactor: it sorts events and mail, and contains panics.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use moorline_pool::CloseReason;
use moorline_reactor::{Handler, Token};

use super::budget::Budget;
use super::connection::Connection;
use super::lines::Lines;
use super::mail::{self, Mail};
use super::request::Waiter;
use super::tools::Tools;
use super::{Engine, contain};
use crate::message::Error;

pub(super) type Context = moorline_reactor::Context<Connection>;

pub(super) struct Worker {
    pub(super) engine: Arc<Engine>,
    pub(super) index: usize,
    pub(super) tools: Tools,
    pub(super) lines: Lines,
    pub(super) handshakes_left: usize,
    local_mail_left: usize,
    /// A shutdown has closed every connection.
    pub(super) aborted: bool,
}

impl Worker {
    /// Call this on the reactor's thread.
    pub(super) fn new(engine: Arc<Engine>, index: usize) -> Self {
        engine.set_current_reactor(Some(index));
        let (tools, handshakes_left) = (Tools::default(), HANDSHAKE_STEPS_PER_TURN);
        Self {
            engine,
            index,
            tools,
            lines: Lines::default(),
            handshakes_left,
            local_mail_left: LOCAL_MAIL_PER_TURN,
            aborted: false,
        }
    }

    /// Consumers, sources, strategies, verifiers and loggers all run inside `work`. If one panics,
    /// the connection is in no known state, so it is closed and its request fails.
    #[inline]
    pub(super) fn guarded(
        &mut self,
        cx: &mut Context,
        token: Token,
        work: impl FnOnce(&mut Self, &mut Context),
    ) {
        if !contain("the work on a connection", || work(self, cx)) {
            self.abort(cx, token, CloseReason::Failed, Error::panicked());
        }
    }

    #[inline]
    fn handle_local_mail(&mut self, cx: &mut Context) {
        while self.local_mail_left > 0
            && let Some(mail) = mail::next_local()
        {
            self.local_mail_left -= 1;
            self.handle_message(cx, mail);
        }
    }

    fn abort(&mut self, cx: &mut Context, token: Token, reason: CloseReason, error: Error) {
        contain("closing a connection", || self.close_with(cx, token, reason, error));
    }

    fn abort_all(&mut self, cx: &mut Context) {
        self.aborted = true;
        for token in cx.sockets.tokens() {
            self.abort(cx, token, CloseReason::Shutdown, Error::shutdown());
        }
    }
}

impl Handler for Worker {
    type Message = Mail;
    type State = Connection;

    fn handle_ready(&mut self, cx: &mut Context, token: Token) {
        self.guarded(cx, token, |worker, cx| worker.drive(cx, token));
        // A request that the callback has sent leaves now, and not behind the turn's other events.
        self.handle_local_mail(cx);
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
            Mail::Adopt(id, socket) => match self.adopt(cx, id, *socket) {
                Ok(Some(token)) => self.guarded(cx, token, |worker, cx| worker.drive(cx, token)),
                Ok(None) => {}
                Err(error) => _ = contain("failing a dial", || self.engine.fail_dial(id, error)),
            },
            Mail::Discard(token) => _ = cx.close(token),
            Mail::Warm(waiter) => {
                if let Waiter::WarmUp(errand) = waiter {
                    errand.finish(Ok(()));
                }
            }
            Mail::Fail(waiter, error) => {
                self.engine.undelivered.fetch_sub(1, Relaxed);
                waiter.fail(error);
            }
            Mail::Close(token, reason) => {
                self.guarded(cx, token, |worker, cx| _ = worker.close(cx, token, reason));
            }
            Mail::Dial(id) => self.engine.start_dial(id),
            Mail::Poke(token, seat) => self.guarded(cx, token, |worker, cx| {
                if let Some(seat) = seat {
                    worker.poke_reserved(cx, token, seat);
                }
                worker.poke(cx, token);
            }),
            Mail::Enqueue(token, request, seat) => {
                self.guarded(cx, token, |worker, cx| worker.enqueue(cx, token, request, seat));
            }
            Mail::Release(token) => {
                self.guarded(cx, token, |worker, cx| worker.unreserve(cx, token))
            }
            Mail::Abort => self.abort_all(cx),
            Mail::Stop => {
                self.abort_all(cx);
                cx.stop();
            }
        }
    }

    fn end_turn(&mut self, cx: &mut Context) -> bool {
        if !self.lines.are_empty() {
            self.serve_lines(cx);
        }
        self.tools.budget = Budget::default();
        self.handle_local_mail(cx);
        self.local_mail_left = LOCAL_MAIL_PER_TURN;
        self.handshakes_left = HANDSHAKE_STEPS_PER_TURN;
        let has_lines = !self.lines.are_empty() && self.prepare_lines(cx);
        has_lines || mail::has_local()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.engine.set_current_reactor(None);
    }
}

/// A turn's events may each lead to a request, and a chain of failures must still end the turn.
const LOCAL_MAIL_PER_TURN: usize = 512;
/// Each takes up to a few hundred microseconds of cryptography.
const HANDSHAKE_STEPS_PER_TURN: usize = 4;
