//! The connection's side of an explicit lease: a line of requests, served one at a time. The
//! user's side is in `shared/reservation.rs`.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use moorline_pool::{CloseReason, Home, LeaseId};
use moorline_reactor::Token;

use super::connection::{Holder, open, reserved};
use super::{Context, Worker};
use crate::engine::shared::{Hold, Line, LinePlace, Waiter};
use crate::message::Error;
use crate::request::signals::Place;
use crate::request::{Address, Request};
use crate::wire::Slot;

pub(super) struct Reserved {
    lease: LeaseId,
    /// By number, which is the order of arrival.
    line: BTreeMap<u64, (Box<Request>, LinePlace)>,
    deadlines: BTreeSet<(Instant, u64)>,
    /// The next request will not have waited for the connection's dial.
    is_reused: bool,
    /// A response has come on this lease.
    pub(super) was_answered: bool,
    /// The user has dropped the lease, which ends after the last request in line.
    is_dropped: bool,
    /// What the user's side sees.
    pub(super) shared: Arc<Line>,
    _hold: Hold,
}

impl Reserved {
    pub(super) fn new(lease: LeaseId, is_reused: bool, shared: Arc<Line>, hold: Hold) -> Self {
        let (line, deadlines) = (BTreeMap::new(), BTreeSet::new());
        Self {
            lease,
            line,
            deadlines,
            is_reused,
            was_answered: false,
            is_dropped: false,
            shared,
            _hold: hold,
        }
    }

    fn take_requests(&mut self) -> impl Iterator<Item = Box<Request>> + use<> {
        self.deadlines.clear();
        mem::take(&mut self.line).into_values().map(|(request, _)| request)
    }

    fn remove(&mut self, number: u64) -> Option<Box<Request>> {
        let (request, _) = self.line.remove(&number)?;
        if let Some(deadline) = request.common.deadline {
            self.deadlines.remove(&(deadline, number));
        }
        Some(request)
    }
}

impl Worker {
    pub(super) fn enqueue(
        &mut self,
        cx: &mut Context,
        token: Token,
        request: Box<Request>,
        place: LinePlace,
    ) {
        let Some(reserved) = reserved(cx, token) else {
            // By mail, it fails after the requests that were in line when the connection closed.
            return self
                .engine
                .mailboxes
                .post_failure(Waiter::Request(request), self.connection_gone());
        };
        let number = self.next_number();
        if !request.common.handle.signals().move_to(Place::On(self.address(token, number))) {
            return self.fail_in_line(request, Error::cancelled());
        }
        let deadline = request.common.deadline;
        if let Some(deadline) = deadline {
            reserved.deadlines.insert((deadline, number));
        }
        reserved.line.insert(number, (request, place));
        cx.schedule.timer_by(token, deadline);
        self.serve_line(cx, token);
    }

    pub(super) fn unreserve(&mut self, cx: &mut Context, token: Token) {
        if let Some(reserved) = reserved(cx, token) {
            reserved.is_dropped = true;
            self.serve_line(cx, token);
        }
    }

    /// An exchange has ended. The next begins in the next turn, after this one's callback.
    pub(super) fn advance_line(&mut self, cx: &mut Context, token: Token) {
        if !self.end_reservation(cx, token) {
            cx.schedule.requeue(token);
        }
    }

    /// If the wire is free, begins the next request or ends the reservation.
    pub(super) fn serve_line(&mut self, cx: &mut Context, token: Token) {
        if self.engine.has_stopped_sending() {
            return self.stop_line(cx, token);
        }
        let now = Instant::now();
        let is_free = open(cx, token).is_some_and(|open| open.wire.is_idle());
        if !is_free || self.end_reservation(cx, token) || self.validate(cx, token, now).is_none() {
            return;
        }
        let Some(reserved) = reserved(cx, token) else { return };
        let Some(&number) = reserved.line.keys().next() else { return };
        let request = reserved.remove(number).expect("it is first in line");
        let is_cancelled = !request.common.handle.signals().commit_to(self.address(token, number));
        if let Err(error) = request.common.check(is_cancelled, now) {
            self.advance_line(cx, token);
            return self.fail_in_line(request, error);
        }
        let slot = Slot { lease: reserved.lease, number };
        let reused = mem::replace(&mut reserved.is_reused, true);
        self.begin(cx, token, slot, request, reused, now);
    }

    /// The client sends no more. If the connection is reserved, the requests in line fail, and it is
    /// closed after the one that it carries.
    pub(super) fn stop_line(&mut self, cx: &mut Context, token: Token) {
        let Some(reserved) = reserved(cx, token) else { return };
        self.close_line(reserved, CloseReason::Shutdown);
        if open(cx, token).is_some_and(|open| open.wire.is_idle()) {
            self.close(cx, token, CloseReason::Shutdown, None);
        }
    }

    /// Tells the user's side why the lease is over, and then fails the requests in line.
    pub(super) fn close_line(&self, reserved: &mut Reserved, reason: CloseReason) {
        reserved.shared.close(reason);
        for request in reserved.take_requests() {
            self.engine.mailboxes.post_failure(Waiter::Request(request), self.connection_gone());
        }
    }

    /// Fails the requests in line whose deadline has passed.
    pub(super) fn expire_line(&mut self, cx: &mut Context, token: Token, now: Instant) {
        let Some(reserved) = reserved(cx, token) else { return };
        while let Some(&(deadline, number)) = reserved.deadlines.first() {
            if deadline > now {
                return cx.schedule.timer_by(token, Some(deadline));
            }
            let request =
                reserved.remove(number).expect("each deadline is that of a request in line");
            let error = request.common.overdue();
            self.engine.mailboxes.post_failure(Waiter::Request(request), error);
        }
    }

    /// Fails the request of this number if it is still in line, and was cancelled.
    pub(super) fn cancel_in_line(&mut self, cx: &mut Context, token: Token, number: u64) {
        let Some(reserved) = reserved(cx, token) else { return };
        let Some((request, _)) = reserved.line.get(&number) else { return };
        if request.common.handle.signals().take().cancel
            && let Some(request) = reserved.remove(number)
        {
            self.fail_in_line(request, Error::cancelled());
        }
    }

    fn address(&self, token: Token, number: u64) -> Address {
        Address { home: Home { owner: self.index, handle: token }, number }
    }

    fn fail_in_line(&self, request: Box<Request>, error: Error) {
        self.engine.handle_failure(Waiter::Request(request), error, None);
    }

    /// Gives the pool its connection back, if the lease was dropped and has no request left. Returns
    /// whether the reservation is over.
    fn end_reservation(&mut self, cx: &mut Context, token: Token) -> bool {
        let Some(open) = open(cx, token) else { return true };
        let Holder::User(reserved) = &open.holder else { return true };
        if !reserved.is_dropped || !reserved.line.is_empty() {
            return false;
        }
        let lease = reserved.lease;
        open.holder = Holder::Pool;
        self.hand_back(cx, token, lease);
        true
    }
}
