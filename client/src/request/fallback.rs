//! What the caller gets if a retry comes to nothing: the outcome of the attempt before it.
//!
//! A retry may be cut off by the deadline or a shutdown, or find no room in the pool. Without the
//! retry the caller would have had a response, or an error that names the real cause. A 401 is
//! kept in the same way while its request waits for credentials.

use std::time::Instant;

use http::HeaderMap;

use super::{BufferCache, Request, Trace};
use crate::message::{Decompressed, Error, ErrorKind, OwnedHead, ResponseHead};
use crate::policy::retry;
use crate::sync::contain;

pub(super) struct Fallback {
    outcome: Result<KeptResponse, Error>,
    /// The record as that attempt left it.
    trace: Trace,
}

/// A response that the recipient has seen nothing of.
pub(crate) struct KeptResponse {
    pub(crate) head: OwnedHead,
    /// After any decompression.
    pub(crate) body: Vec<u8>,
    pub(crate) trailers: Option<Box<HeaderMap>>,
}

impl Request {
    /// The attempt that has just ended in `outcome` is to be retried.
    pub(crate) fn keep_as_fallback(&mut self, outcome: Result<KeptResponse, Error>) {
        self.fallback = Some(Box::new(Fallback { outcome, trace: self.common.trace.clone() }));
    }

    /// Ends the request, with its fallback if that tells the caller more than `error` does.
    pub(super) fn fall_back_or_fail(mut self: Box<Self>, error: Error, now: Instant) {
        let fallback = self.fallback.take_if(|it| it.replaces(&error, &self.common.trace));
        self.fall_back_on(fallback, error, now);
    }

    /// Ends the request with `fallback`, or without one with `error`.
    pub(super) fn fall_back_on(
        mut self: Box<Self>,
        fallback: Option<Box<Fallback>>,
        error: Error,
        now: Instant,
    ) {
        let Some(fallback) = fallback else { return self.fail(error, now) };
        let (method, in_lane) = (&self.message.method, self.common.options.in_lane());
        log::debug!("the next attempt at a {method}{in_lane} came to nothing: {error}");
        // The recorder is the user's code. Its panic must not cost the response.
        contain("the metrics recorder", || self.finish_meter(Some(error.kind())));
        self.common.trace.return_to(&fallback.trace, now);
        let delivered = fallback.outcome.and_then(|response| {
            self.deliver_kept(&response, error, now).map(|()| response.trailers)
        });
        match delivered {
            Ok(trailers) => self.succeed(trailers, now),
            Err(error) => self.fail(error, now),
        }
    }

    /// No connection is left on which to sit out a pause, so a consumer that pauses before the body
    /// gets the error that has `cut_off` the retry.
    fn deliver_kept(
        &mut self,
        response: &KeptResponse,
        cut_off: Error,
        now: Instant,
    ) -> Result<(), Error> {
        if response.body.len() as u64 > self.max_body_size() {
            return Err(Error::body_too_large(self.max_body_size()));
        }
        let (head, buffers) = (response.head.head(), &mut BufferCache::default());
        let decompressed = self.common.trace.info.decompressed.then(|| Decompressed::new(&head));
        let head = ResponseHead::new(&head, decompressed.as_ref());
        let wants_data = self.deliver_head(&head, false, buffers, now)?;
        if response.body.is_empty() {
            return Ok(());
        }
        let raised = self.common.handle.signals().take();
        if raised.cancel {
            return Err(Error::cancelled());
        }
        if !wants_data && !raised.resume {
            return Err(cut_off);
        }
        self.deliver_data(&response.body, buffers).map(drop)
    }
}

impl Fallback {
    fn replaces(&self, error: &Error, trace: &Trace) -> bool {
        let is_news = retry::is_downstream(error.kind())
            || matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Panicked | ErrorKind::Hook);
        // "Connection refused" must not stand for a retry that the server may have acted on. A
        // response is kept only for a request that is safe to repeat.
        let was_sent_since = trace.info.attempts > self.trace.info.attempts;
        !is_news && (self.outcome.is_ok() || !was_sent_since)
    }
}
