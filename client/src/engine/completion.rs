//! The only caller of the callbacks that take a result. They run on an IO reactor, with no lock held.

use std::time::Instant;

use bytes::BytesMut;
use http::HeaderMap;

use super::request::{Errand, Request, Ticket, Waiter};
use super::spares::Spares;
use super::trace::Trace;
use super::{Handle, contain};
use crate::message::{Error, Info, ResponseHead, Url};

/// Takes one response: `head` at most once, any `data`, and then `end` exactly once.
///
/// A panic in `head` or `data` closes the connection, and `end` then gets the error.
pub(crate) trait Recipient: Send {
    /// Whether the body is gathered in memory, which calls for a limit on its time and size.
    fn collects(&self) -> bool {
        false
    }

    fn head(&mut self, head: &ResponseHead<'_>, arrival: Arrival<'_>) -> Result<Flow, Error>;

    fn data(&mut self, data: &[u8]) -> Flow;

    /// When a reader that has paused the body last took from its buffer.
    fn last_read(&self) -> Option<Instant> {
        None
    }

    fn end(&mut self, result: Result<Finished, Error>);
}

/// What a [`Consumer`](crate::Consumer) wants next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// More of the body.
    Continue,
    /// No data until [`Handle::resume`]. The end may come before that, if no data is left.
    Pause,
    /// No more data, as after [`Handle::cancel`].
    Cancel,
}

/// The end of a response that was taken in pieces.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The request's record, complete.
    pub info: Info,
    /// The fields after a chunked body, if there were any.
    pub trailers: Option<Box<HeaderMap>>,
}

/// What a recipient may use when the head arrives.
pub(crate) struct Arrival<'a> {
    pub(crate) handle: &'a Handle,
    /// The request's body is still being sent, so it can fail although the response is whole.
    pub(crate) is_uploading: bool,
    trace: &'a mut Trace,
    url: &'a Url,
    spares: &'a mut Spares,
    now: Instant,
}

impl Arrival<'_> {
    /// The request's record so far.
    pub(crate) fn info(&mut self) -> Info {
        self.trace.report(self.url, self.now)
    }

    /// An empty buffer with room for `size` bytes.
    #[inline]
    pub(crate) fn buffer(&mut self, size: usize) -> BytesMut {
        self.spares.take(size)
    }
}

impl Request {
    /// Returns whether the recipient wants data now.
    #[inline]
    pub(super) fn deliver_head(
        &mut self,
        head: &ResponseHead<'_>,
        is_uploading: bool,
        spares: &mut Spares,
        now: Instant,
    ) -> Result<bool, Error> {
        let (handle, trace, url) = (&self.ticket.handle, &mut self.ticket.trace, &self.message.url);
        let flow =
            self.recipient.head(head, Arrival { handle, is_uploading, trace, url, spares, now })?;
        Ok(self.follow(flow))
    }

    /// Returns whether the recipient wants more now.
    #[inline]
    pub(super) fn deliver_data(&mut self, data: &[u8]) -> bool {
        let flow = self.recipient.data(data);
        self.follow(flow)
    }

    /// The lease must have been released, so that the callback can have the same connection.
    #[inline]
    pub(super) fn succeed(mut self: Box<Self>, now: Instant) {
        contain("a response's callback", move || {
            let info = self.ticket.trace.report(&self.message.url, now);
            let trailers = self.trailers.take();
            self.settle(Ok(Finished { info, trailers }));
        });
    }

    pub(super) fn fail(mut self: Box<Self>, error: Error) {
        contain("an error's callback", move || self.settle_with_error(error));
    }

    #[inline]
    fn follow(&self, flow: Flow) -> bool {
        if flow == Flow::Cancel {
            self.ticket.handle.cancel();
        }
        flow == Flow::Continue
    }
}

impl<R: Recipient + ?Sized> Request<R> {
    fn settle_with_error(&mut self, error: Error) {
        let error = self.ticket.stamp(error, &self.message.url);
        log::debug!("{} failed: {error}", self.message.method);
        self.settle(Err(error));
    }

    #[inline]
    fn settle(&mut self, result: Result<Finished, Error>) {
        self.ticket.meter.finish(&self.ticket.trace, result.as_ref().err().map(Error::kind));
        self.is_settled = true;
        self.recipient.end(result);
    }
}

/// A request that a panic takes with it still completes.
impl<R: Recipient + ?Sized> Drop for Request<R> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_settled {
            let error = self.ticket.stamp(Error::panicked(), &self.message.url);
            let Ticket { meter, trace, .. } = &mut self.ticket;
            contain("the metrics recorder", || meter.finish(trace, Some(error.kind())));
            contain("an error's callback", || self.recipient.end(Err(error)));
        }
    }
}

impl<T> Errand<T> {
    pub(super) fn finish(mut self, result: Result<T, Error>) {
        self.settle(result);
    }

    fn refuse(&mut self, error: Error) -> Error {
        self.callback = None;
        self.ticket.stamp(error, &self.url)
    }

    fn settle(&mut self, result: Result<T, Error>) {
        let Some(callback) = self.callback.take() else { return };
        let result = result.map_err(|error| self.ticket.stamp(error, &self.url));
        contain("a lease's callback", || callback(result));
    }
}

/// So does a lease or a warm-up.
impl<T> Drop for Errand<T> {
    fn drop(&mut self) {
        if self.callback.is_some() {
            self.settle(Err(Error::panicked()));
        }
    }
}

impl Waiter {
    /// Call this on a reactor only. Other threads use `post_failure`.
    pub(super) fn fail(self, error: Error) {
        match self {
            Self::Request(request) => request.fail(error),
            Self::Lease(errand) => errand.finish(Err(error)),
            Self::WarmUp(errand) => errand.finish(Err(error)),
        }
    }

    /// Drops a waiter that was not admitted, without a call. Returns the error for its sender.
    pub(super) fn refuse(self, error: Error) -> Error {
        match self {
            Self::Request(mut request) => {
                request.is_settled = true;
                let Request { ticket, message, .. } = &mut *request;
                ticket.meter.finish(&ticket.trace, Some(error.kind()));
                ticket.stamp(error, &message.url)
            }
            Self::Lease(mut errand) => errand.refuse(error),
            Self::WarmUp(mut errand) => errand.refuse(error),
        }
    }
}
