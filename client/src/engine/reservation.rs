//! Explicit leases: a connection that the user holds, and the requests lined up on it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use moorline_pool::{Home, Refusal};
use moorline_reactor::Token;

use super::Engine;
use super::connection::Connection;
use super::handle::Spot;
use super::leasing::refusal_error;
use super::lifecycle::LeaseHold;
use super::mail::Mail;
use super::request::{Request, Waiter};
use super::signals::Place;
use super::worker::{Context, Worker};
use crate::message::{Error, ErrorKind};
use crate::policy::route::Route;

/// The user's side. Its drop releases the connection, after the requests that were sent on it.
pub(crate) struct Reservation {
    engine: Arc<Engine>,
    home: Home<Token>,
    route: Arc<Route>,
    max_pending: usize,
    /// Requests that were sent and have not begun.
    waiting: Arc<AtomicUsize>,
    pub(crate) connection_id: u64,
    pub(crate) peer: Option<SocketAddr>,
}

impl Reservation {
    pub(super) fn enqueue(&self, mut request: Box<Request>, route: &Route) -> Result<(), Error> {
        let refusal = if *route != *self.route {
            let message = format!("the lease is on {}, and the request is for {route}", self.route);
            Error::new(ErrorKind::InvalidRequest, message)
        } else if self.waiting.fetch_add(1, Relaxed) >= self.max_pending {
            self.waiting.fetch_sub(1, Relaxed);
            refusal_error(Refusal::QueueFull(self.max_pending))
        } else {
            request.is_pinned = true;
            self.engine.post_in_order(
                self.home.owner,
                Mail::Enqueue(self.home.handle, request, Seat(self.waiting.clone())),
            );
            return Ok(());
        };
        Err(Waiter::Request(request).refuse(refusal))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.engine.process.has_forked() {
            self.engine.post_in_order(self.home.owner, Mail::Release(self.home.handle));
        }
    }
}

/// A request's share of its reservation's `max_pending`.
pub(super) struct Seat(Arc<AtomicUsize>);

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// The connection's side.
pub(super) struct Reserved {
    /// By seat number.
    line: BTreeMap<u64, (Box<Request>, Seat)>,
    deadlines: BTreeSet<(Instant, u64)>,
    next_seat: u64,
    is_released: bool,
    _hold: LeaseHold,
}

impl Reserved {
    pub(super) fn into_requests(self) -> impl Iterator<Item = Box<Request>> {
        self.line.into_values().map(|(request, _)| request)
    }

    fn remove(&mut self, seat: u64) -> Option<Box<Request>> {
        let (request, _) = self.line.remove(&seat)?;
        if let Some(deadline) = request.ticket.deadline {
            self.deadlines.remove(&(deadline, seat));
        }
        Some(request)
    }

    fn remove_first(&mut self) -> Option<Box<Request>> {
        self.remove(*self.line.first_key_value()?.0)
    }
}

impl Worker {
    pub(super) fn reserve(&self, connection: &mut Connection, home: Home<Token>) -> Reservation {
        connection.reserved = Some(Box::new(Reserved {
            line: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            next_seat: 0,
            is_released: false,
            _hold: LeaseHold::new(self.engine.clone()),
        }));
        Reservation {
            engine: self.engine.clone(),
            home,
            route: connection.route.clone(),
            max_pending: self.engine.limits().max_pending,
            waiting: Arc::default(),
            connection_id: connection.id.serial(),
            peer: connection.peer,
        }
    }

    pub(super) fn enqueue(
        &mut self,
        cx: &mut Context,
        token: Token,
        request: Box<Request>,
        seat: Seat,
    ) {
        let Some(reserved) = reserved(cx, token) else {
            // Behind the requests that were in line when the connection closed.
            return self.engine.post_failure(Waiter::Request(request), self.connection_gone());
        };
        let (home, number) = (Home { owner: self.index, handle: token }, reserved.next_seat);
        reserved.next_seat += 1;
        if !request.ticket.handle.signals().move_to(Place::On(Spot { home, seat: Some(number) })) {
            return request.fail(Error::cancelled());
        }
        let deadline = request.ticket.deadline;
        reserved.deadlines.extend(deadline.map(|deadline| (deadline, number)));
        reserved.line.insert(number, (request, seat));
        cx.schedule.timer_by(token, deadline);
        self.serve_reservation(cx, token);
    }

    pub(super) fn unreserve(&mut self, cx: &mut Context, token: Token) {
        if let Some(reserved) = reserved(cx, token) {
            reserved.is_released = true;
            self.serve_reservation(cx, token);
        }
    }

    /// An exchange has ended. The next begins in the next turn, after this one's callback.
    pub(super) fn advance_reservation(&mut self, cx: &mut Context, token: Token) {
        if !self.end_reservation(cx, token) {
            cx.schedule.requeue(token);
        }
    }

    /// If the connection is reserved and free, begins the next request or ends the reservation.
    pub(super) fn serve_reservation(&mut self, cx: &mut Context, token: Token) {
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        if connection.reserved.is_none() || !connection.is_idle() {
            return;
        }
        let now = Instant::now();
        if self.end_reservation(cx, token) || !self.validate(cx, token, now) {
            return;
        }
        let Some(request) = reserved(cx, token).and_then(Reserved::remove_first) else { return };
        let error = if request.ticket.handle.signals().take().cancel {
            Error::cancelled()
        } else if request.ticket.is_overdue(now) {
            request.ticket.overdue()
        } else {
            return self.begin(cx, token, request, now);
        };
        self.advance_reservation(cx, token);
        request.fail(error);
    }

    /// Fails the requests in line whose deadline has passed.
    pub(super) fn expire_reserved(&mut self, cx: &mut Context, token: Token, now: Instant) {
        let Some(reserved) = reserved(cx, token) else { return };
        while let Some(&(deadline, seat)) = reserved.deadlines.first() {
            if deadline > now {
                return cx.schedule.timer_by(token, Some(deadline));
            }
            let request =
                reserved.remove(seat).expect("each deadline is that of a request in line");
            let error = request.ticket.overdue();
            self.engine.post_failure(Waiter::Request(request), error);
        }
    }

    /// Fails the request in `seat` if it is still in line, and was cancelled.
    pub(super) fn poke_reserved(&mut self, cx: &mut Context, token: Token, seat: u64) {
        if let Some(reserved) = reserved(cx, token)
            && reserved
                .line
                .get(&seat)
                .is_some_and(|(it, _)| it.ticket.handle.signals().take().cancel)
            && let Some(request) = reserved.remove(seat)
        {
            request.fail(Error::cancelled());
        }
    }

    /// Releases an idle connection whose lease was dropped and has no request left.
    fn end_reservation(&mut self, cx: &mut Context, token: Token) -> bool {
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return true };
        let is_over =
            |reserved: &mut Box<Reserved>| reserved.is_released && reserved.line.is_empty();
        let has_ended = connection.reserved.take_if(is_over).is_some();
        if has_ended {
            self.hand_back(cx, token);
        }
        has_ended
    }
}

fn reserved(cx: &mut Context, token: Token) -> Option<&mut Reserved> {
    cx.sockets.get_mut(token)?.1.reserved.as_deref_mut()
}
