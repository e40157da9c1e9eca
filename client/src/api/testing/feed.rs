//! Calls a consumer as a reactor would, one step at a time.

use std::cell::Cell;
use std::fmt;

use http::{HeaderMap, StatusCode};

use crate::message::{Delivery, Error, Info, Phase, ResponseHead};
use crate::recipient::Consumer;
use crate::request::{Finished, Flow, Handle};
use crate::sync::forbid_blocking;
use crate::wire::mock::{OwnedFields, append_header, final_status};

/// Hands a response to a [`Consumer`] on the test's own thread, one call at a time.
///
/// ```
/// use moorline::testing::Feed;
/// use moorline::{Consumer, Error, Finished, Flow};
///
/// struct UpTo(usize);
///
/// impl Consumer for UpTo {
///     fn data(&mut self, data: &[u8]) -> Flow {
///         self.0 = self.0.saturating_sub(data.len());
///         if self.0 == 0 { Flow::Pause } else { Flow::Continue }
///     }
///
///     fn end(self, result: Result<Finished, Error>) {}
/// }
///
/// let mut feed = Feed::new(UpTo(4));
/// feed.head(200, &[("content-type", "text/plain")]);
/// assert_eq!(feed.data("rope"), Flow::Pause);
/// feed.handle().resume();
/// assert!(!feed.is_paused());
/// feed.finish();
/// ```
///
/// The consumer is under the rules of a reactor, so a blocking call of this crate fails in it. Its
/// panic is the test's. A call that no client would make panics too: a second head, data or a success
/// before the head, and data during a pause or after a cancel.
pub struct Feed<C> {
    consumer: C,
    handle: Handle,
    has_had_head: bool,
    /// As of the last look at the handle's signals.
    flow: Cell<Flow>,
}

impl<C: Consumer> Feed<C> {
    /// Takes a consumer that has had no call.
    pub fn new(consumer: C) -> Self {
        let (handle, flow) = (Handle::detached(), Cell::new(Flow::Continue));
        Self { consumer, handle, has_had_head: false, flow }
    }

    /// Calls [`Consumer::head`], and returns its answer. `Content-Length` gives the body's length.
    #[track_caller]
    pub fn head(&mut self, status: impl TryInto<StatusCode>, headers: &[(&str, &str)]) -> Flow {
        assert!(!self.has_had_head, "a consumer gets only one head");
        self.has_had_head = true;
        let mut map = HeaderMap::new();
        for &(name, value) in headers {
            append_header(&mut map, name, value);
        }
        let fields = OwnedFields::new(&map);
        let head = fields.head(final_status(status));
        self.call(|consumer, handle| consumer.head(&ResponseHead::new(&head, None), handle))
    }

    /// Calls [`Consumer::data`], and returns its answer. Empty data makes no call.
    #[track_caller]
    pub fn data(&mut self, data: impl AsRef<[u8]>) -> Flow {
        assert!(self.has_had_head, "a consumer gets no data before its head: call `head` first");
        self.call(|consumer, _| match data.as_ref() {
            [] => Flow::Continue,
            data => consumer.data(data),
        })
    }

    /// Calls [`Consumer::end`] for a body that is whole. After a cancel, the result is
    /// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled) instead.
    #[track_caller]
    pub fn finish(self) {
        self.finish_with_trailers(HeaderMap::new());
    }

    /// As [`finish`](Self::finish), with fields after the body.
    #[track_caller]
    pub fn finish_with_trailers(self, trailers: HeaderMap) {
        assert!(self.has_had_head, "no response is whole without a head: call `head` first");
        if self.is_cancelled() {
            let (phase, delivery) = (Phase::Body, Delivery::ResponseBegun);
            return self.fail(Error::cancelled().with_context(phase, delivery, Info::default()));
        }
        let trailers = (!trailers.is_empty()).then(|| Box::new(trailers));
        forbid_blocking(|| self.consumer.end(Ok(Finished { info: Info::default(), trailers })));
    }

    /// Calls [`Consumer::end`] with `error`, as from [`error`](super::error).
    pub fn fail(self, error: Error) {
        forbid_blocking(|| self.consumer.end(Err(error)));
    }

    /// Whether the consumer has paused, and has not been resumed since.
    pub fn is_paused(&self) -> bool {
        self.flow() == Flow::Pause
    }

    /// Whether the consumer, or anyone with its handle, has cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.flow() == Flow::Cancel
    }

    /// The handle that the consumer gets with the head.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// The consumer, to look at between calls.
    pub fn consumer(&self) -> &C {
        &self.consumer
    }

    #[track_caller]
    fn call(&mut self, call: impl FnOnce(&mut C, &Handle) -> Flow) -> Flow {
        assert!(!self.is_paused(), "the consumer has paused, and gets no data until `resume`");
        assert!(!self.is_cancelled(), "the request is cancelled, so only its end can follow");
        let flow = forbid_blocking(|| call(&mut self.consumer, &self.handle));
        self.flow.set(flow);
        flow
    }

    fn flow(&self) -> Flow {
        let raised = self.handle.signals().take();
        match self.flow.get() {
            _ if raised.cancel => self.flow.set(Flow::Cancel),
            Flow::Pause if raised.resume => self.flow.set(Flow::Continue),
            _ => {}
        }
        self.flow.get()
    }
}

impl<C> fmt::Debug for Feed<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("has_had_head", &self.has_had_head).finish_non_exhaustive()
    }
}
