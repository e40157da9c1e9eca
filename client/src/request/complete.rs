//! With `switcher`, the only caller of a request's recipient. The calls run on an IO reactor, with no lock held.

use std::time::Instant;

use http::HeaderMap;

use super::{Arrival, BufferCache, Finished, Flow, ReaderProbe, Recipient, Request};
use crate::message::{Error, ErrorKind, ResponseHead};
use crate::sync::{catch, contain};

/// Whether the recipient is still to get its `end`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Completion {
    Owed,
    /// It has had its end, or was refused and must never have one.
    Done,
}

impl Request {
    /// Returns whether the recipient wants data now.
    pub(crate) fn deliver_head(
        &mut self,
        head: &ResponseHead<'_>,
        is_uploading: bool,
        buffers: &mut BufferCache,
        now: Instant,
    ) -> Result<bool, Error> {
        let (handle, trace, url) = (&self.common.handle, &mut self.common.trace, &self.message.url);
        let arrival = Arrival { handle, is_uploading, trace, url, buffers, now };
        let flow = catch("a response's recipient", || self.recipient.head(head, arrival))??;
        Ok(self.follow(flow))
    }

    /// Returns whether the recipient wants more now.
    pub(crate) fn deliver_data(
        &mut self,
        data: &[u8],
        buffers: &mut BufferCache,
    ) -> Result<bool, Error> {
        let flow = catch("a response's recipient", || self.recipient.data(data, buffers))?;
        Ok(self.follow(flow))
    }

    /// When a recipient that has paused the body last took from its buffer.
    pub(crate) fn last_read(&self) -> Option<Instant> {
        self.recipient.last_read()
    }

    pub(crate) fn probe_reader(&self) -> Option<ReaderProbe> {
        self.recipient.probe_reader()
    }

    /// The lease must have been released, so that the callback can have the same connection.
    pub(crate) fn succeed(mut self: Box<Self>, trailers: Option<Box<HeaderMap>>, now: Instant) {
        contain("a response's callback", move || {
            let info = self.common.trace.last_report(self.message.url.take(), now);
            self.finish_meter(None);
            self.end(Ok(Finished { info, trailers }));
        });
    }

    /// Drops a request that was not admitted, without a call. Returns the error for its sender.
    pub(crate) fn refuse(mut self: Box<Self>, error: Error, now: Instant) -> Error {
        self.completion = Completion::Done;
        self.finish_meter(Some(error.kind()));
        self.common.stamp(error, &self.message.url, now)
    }

    /// Only `next` and `hooks` may lead here, so that every failure has been through the rules.
    pub(super) fn fail(mut self: Box<Self>, error: Error, now: Instant) {
        contain("an error's callback", move || {
            let error = self.common.stamp(error, &self.message.url, now);
            log::debug!("{}{} failed: {error}", self.message.method, self.common.options.in_lane());
            self.finish_meter(Some(error.kind()));
            self.end(Err(error));
        });
    }

    fn follow(&self, flow: Flow) -> bool {
        if flow == Flow::Cancel {
            self.common.handle.cancel();
        }
        flow == Flow::Continue
    }
}

impl<R: Recipient + ?Sized> Request<R> {
    pub(super) fn finish_meter(&mut self, error: Option<ErrorKind>) {
        let trace = &self.common.trace;
        self.common.meter.finish(&trace.info.timings, trace.status, error);
    }

    fn end(&mut self, result: Result<Finished, Error>) {
        self.completion = Completion::Done;
        self.recipient.end(result);
    }
}

/// A request that a panic takes with it still completes.
impl<R: Recipient + ?Sized> Drop for Request<R> {
    fn drop(&mut self) {
        if self.completion == Completion::Owed && !self.yields_to_rival() {
            let error = self.common.stamp(Error::panicked(), &self.message.url, Instant::now());
            contain("the metrics recorder", || self.finish_meter(Some(error.kind())));
            contain("an error's callback", || self.end(Err(error)));
        }
    }
}
