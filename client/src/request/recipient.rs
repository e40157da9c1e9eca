//! Whoever takes a request's response.

use std::time::Instant;

use bytes::BytesMut;
use http::{HeaderMap, Response};

use super::{BufferCache, Handle, Racer, Switcher, Trace};
use crate::message::{Error, Info, ResponseHead, Url};

/// Takes one response: `head` at most once, any `data`, and then `end` exactly once.
///
/// A panic in `head` or `data` fails the request, and `end` then gets the error.
pub(crate) trait Recipient: Send {
    /// Whether the body is gathered in memory, which calls for a limit on its time and size.
    fn collects(&self) -> bool {
        false
    }

    fn head(&mut self, head: &ResponseHead<'_>, arrival: Arrival<'_>) -> Result<Flow, Error>;

    fn data(&mut self, data: &[u8], buffers: &mut BufferCache) -> Flow;

    /// When a reader that has paused the body last took from its buffer.
    fn last_read(&self) -> Option<Instant> {
        None
    }

    /// Lets other threads see how the body's reader keeps up, if it has one.
    fn probe_reader(&self) -> Option<ReaderProbe> {
        None
    }

    fn end(&mut self, result: Result<Finished, Error>);

    /// Only the recipient of a request that may be hedged is one.
    fn as_racer(&mut self) -> Option<&mut Racer> {
        None
    }

    /// Only the recipient of a request that asks for an upgrade is one.
    fn as_switcher(&mut self) -> Option<&mut dyn Switcher> {
        None
    }
}

/// Tells whether a body is being read at the given time.
pub(crate) type ReaderProbe = Box<dyn Fn(Instant) -> bool + Send + Sync>;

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
    /// The fields after the body, if there were any.
    pub trailers: Option<Box<HeaderMap>>,
}

/// What a recipient may use when the head arrives.
pub(crate) struct Arrival<'a> {
    pub(crate) handle: &'a Handle,
    /// The request's body is still being sent, so it can fail although the response is whole.
    pub(crate) is_uploading: bool,
    pub(super) trace: &'a mut Trace,
    pub(super) url: &'a Url,
    pub(super) buffers: &'a mut BufferCache,
    pub(super) now: Instant,
}

impl Arrival<'_> {
    /// The request's record so far.
    pub(crate) fn info(&mut self) -> Info {
        self.trace.report(self.url.clone(), self.now)
    }

    /// An owned copy of `head`. Its body is an empty buffer, with room for all of a small one.
    pub(crate) fn copy(&mut self, head: &ResponseHead<'_>) -> Result<Response<BytesMut>, Error> {
        let room = head.body_length().filter(|&length| length <= MOST_SHARED).unwrap_or(0);
        let mut buffer = self.buffers.take(head.bytes().len() + room as usize);
        buffer.extend_from_slice(head.bytes());
        head.to_response(&buffer.split().freeze(), &mut self.buffers.names, buffer)
    }

    /// An empty buffer with room for `size` bytes.
    pub(crate) fn buffer(&mut self, size: usize) -> BytesMut {
        self.buffers.take(size)
    }
}

/// A body up to this size shares the head's allocation.
const MOST_SHARED: u64 = 4 * 1024;
