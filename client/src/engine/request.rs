//! The values that wait for a connection, and how they are admitted.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use http::HeaderMap;

use super::completion::Recipient;
use super::follow_up::FollowUp;
use super::meters::RequestMeter;
use super::reservation::Reservation;
use super::trace::Trace;
use super::{Engine, Handle};
use crate::config::{COLLECTED_BODY_SIZE, Options};
use crate::message::{Delivery, Error, Info, Message, Phase, Url};
use crate::policy::route::Route;
use crate::policy::{deadlines, proxy, request_head};

/// Whatever waits for a connection.
pub(super) enum Waiter {
    Request(Box<Request>),
    Lease(Box<Errand<Reservation>>),
    WarmUp(Box<Errand<()>>),
}

impl Waiter {
    pub(super) fn url(&self) -> &Url {
        match self {
            Self::Request(request) => &request.message.url,
            Self::Lease(errand) => &errand.url,
            Self::WarmUp(errand) => &errand.url,
        }
    }

    #[inline]
    pub(super) fn ticket(&self) -> &Ticket {
        match self {
            Self::Request(request) => &request.ticket,
            Self::Lease(errand) => &errand.ticket,
            Self::WarmUp(errand) => &errand.ticket,
        }
    }

    #[inline]
    pub(super) fn ticket_mut(&mut self) -> &mut Ticket {
        match self {
            Self::Request(request) => &mut request.ticket,
            Self::Lease(errand) => &mut errand.ticket,
            Self::WarmUp(errand) => &mut errand.ticket,
        }
    }
}

impl fmt::Debug for Waiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiter").finish_non_exhaustive()
    }
}

/// What every waiter has. The engine's threads run for as long as one exists.
pub(super) struct Ticket {
    pub(super) handle: Handle,
    pub(super) options: Options,
    pub(super) deadline: Option<Instant>,
    pub(super) trace: Trace,
    pub(super) meter: RequestMeter,
}

impl Ticket {
    #[inline]
    pub(super) fn is_overdue(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    pub(super) fn overdue(&self) -> Error {
        deadlines::overdue(&self.options, self.deadline)
    }

    /// Makes `error` that of this waiter, which is for `url`.
    pub(super) fn stamp(&mut self, error: Error, url: &Url) -> Error {
        let info = self.trace.report(url, Instant::now());
        error.with_context(self.trace.phase(), self.trace.delivery(), info)
    }
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        self.handle.engine().retire();
    }
}

/// A request, with its recipient in the same allocation.
pub(super) struct Request<R: Recipient + ?Sized = dyn Recipient> {
    pub(super) ticket: Ticket,
    pub(super) message: Message,
    pub(super) max_body_size: u64,
    pub(super) was_replayed: bool,
    /// It was sent on an explicit lease, so it cannot move to another connection.
    pub(super) is_pinned: bool,
    /// Set if the response is not for the recipient.
    pub(super) follow_up: Option<FollowUp>,
    pub(super) trailers: Option<Box<HeaderMap>>,
    /// The recipient has had its end, or must never have one.
    pub(super) is_settled: bool,
    pub(super) recipient: R,
}

/// A wait for the pool that sends nothing itself.
pub(super) struct Errand<T> {
    /// It is there until it has been called, or must never be.
    pub(super) callback: Option<Callback<T>>,
    pub(super) url: Url,
    pub(super) ticket: Ticket,
}

type Callback<T> = Box<dyn FnOnce(Result<T, Error>) + Send>;

impl Engine {
    /// Admits a request. After `Ok` the recipient gets exactly one end, and after `Err` no call.
    #[inline]
    pub(crate) fn send<R: Recipient + 'static>(
        self: &Arc<Self>,
        mut message: Message,
        options: Options,
        reservation: Option<&Reservation>,
        recipient: R,
    ) -> Result<Handle, Error> {
        let now = Instant::now();
        let collects = recipient.collects();
        let proxy = proxy::settings(&options, &self.config);
        let admitted = request_head::finish(&mut message, proxy).and_then(|()| {
            let route = Route::new(&message.url, &options, &self.config)?;
            let deadline = deadlines::of_request(&options, collects, now);
            self.enlist(reservation.is_some())?;
            Ok((self.issue(options, deadline, now), route))
        });
        let (mut ticket, route) = admitted.map_err(|error| refusal(error, &message.url))?;
        ticket.meter = self.meters.request(&message);

        let handle = ticket.handle.clone();
        let by_default = if collects { COLLECTED_BODY_SIZE } else { u64::MAX };
        let request = Box::new(Request {
            max_body_size: ticket.options.max_body_size.unwrap_or(by_default),
            ticket,
            message,
            was_replayed: false,
            is_pinned: false,
            follow_up: None,
            trailers: None,
            is_settled: false,
            recipient,
        });
        match reservation {
            Some(reservation) => reservation.enqueue(request, &route)?,
            None => self.admit(Waiter::Request(request), &route, now)?,
        }
        Ok(handle)
    }

    /// Asks for a connection to keep. The callback runs on the reactor that owns it.
    pub(crate) fn reserve(
        self: &Arc<Self>,
        url: Url,
        options: Options,
        callback: impl FnOnce(Result<Reservation, Error>) + Send + 'static,
    ) -> Result<Handle, Error> {
        let (errand, route) = self.errand(url, options, callback)?;
        let handle = errand.ticket.handle.clone();
        self.admit(Waiter::Lease(errand), &route, Instant::now()).map(|()| handle)
    }

    /// Has `count` connections opened.
    pub(crate) fn warm_up(
        self: &Arc<Self>,
        url: Url,
        count: usize,
        callback: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<Handle, Error> {
        let options = self.config.options.clone();
        let (errand, route) = self.errand(url, options, callback)?;
        let handle = errand.ticket.handle.clone();
        self.admit_warm_up(Waiter::WarmUp(errand), &route.into(), count).map(|()| handle)
    }

    fn errand<T>(
        self: &Arc<Self>,
        url: Url,
        options: Options,
        callback: impl FnOnce(Result<T, Error>) + Send + 'static,
    ) -> Result<(Box<Errand<T>>, Route), Error> {
        let refuse = |error| refusal(error, &url);
        let route = Route::new(&url, &options, &self.config).map_err(refuse)?;
        let deadline = options.deadline;
        self.enlist(false).map_err(refuse)?;
        let ticket = self.issue(options, deadline, Instant::now());
        Ok((Box::new(Errand { callback: Some(Box::new(callback)), url, ticket }), route))
    }

    /// The waiter must have been enlisted. The ticket's drop retires it.
    #[inline]
    fn issue(
        self: &Arc<Self>,
        options: Options,
        deadline: Option<Instant>,
        now: Instant,
    ) -> Ticket {
        let (handle, meter) = (Handle::new(self.clone()), RequestMeter::default());
        Ticket { handle, options, deadline, trace: Trace::new(now), meter }
    }
}

/// Makes `error` that of a request for `url` that never got a ticket.
#[cold]
pub(crate) fn refusal(error: Error, url: &Url) -> Error {
    let info = Info { url: Some(url.clone()), ..Info::default() };
    error.with_context(Phase::Prepare, Delivery::NotSent, info)
}
