//! A response body that is read as it comes.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, future, io, mem};

use bytes::{Buf, Bytes};
use http::{HeaderMap, Version};
use http_body::{Frame, SizeHint};

use super::collect::MOST_PREALLOCATED;
use crate::message::{Delivery, Error, Info, Phase, ResponseHead};
use crate::request::{Arrival, Finished, Handle};
use crate::sync::pipe::{self, Item};
use crate::sync::{block_on, refuse_to_block};

/// A response body that is read as it comes, from
/// [`send_streaming`](crate::RequestBuilder::send_streaming).
///
/// Read it with [`io::Read`] or [`io::BufRead`], with [`chunk`](Self::chunk), or as an
/// [`http_body::Body`]. Each goes on where another has stopped.
///
/// ```no_run
/// # async fn demo(client: moorline::Client) -> Result<(), moorline::Error> {
/// let mut body = client.get("https://example.com/log").send_streaming().await?.into_body();
/// while let Some(chunk) = body.chunk().await? {
///     println!("{} bytes", chunk.len());
/// }
/// # Ok(()) }
/// ```
///
/// About a megabyte is buffered, and under HTTP/2 up to 4 MiB more. Then the server must wait until
/// the reader has caught up, which does not count as its silence. The lease ends when the last byte
/// is in the buffer, read or not. If the body is dropped before, the response is given up, once any
/// upload has finished. If its buffer is full and is not read for `stall_timeout`, the request fails.
///
/// A body that was cut short ends in an error, on this read and on every later one. So does one
/// that came before the end of an upload which then failed.
pub struct Body {
    pipe: pipe::Reader<End>,
    handle: Handle,
    /// What `fill_buf` has taken out of the pipe, and has not been consumed.
    front: Bytes,
    /// How many bytes are to come out of the pipe.
    remaining: Option<u64>,
    /// The head came before the end of the upload, whose failure would follow the last byte.
    came_early: bool,
    /// Only HTTP/2 lets trailers follow a body of known length.
    is_http2: bool,
    most_collected: u64,
    /// The request's record as it was at the head, until the body has ended well.
    info: Info,
    /// The trailers, or the error.
    end: Option<Result<Option<Box<HeaderMap>>, Error>>,
    has_yielded_trailers: bool,
    #[cfg(feature = "stream")]
    has_yielded_error: bool,
}

pub(super) type End = Result<Finished, Error>;

impl Body {
    /// Waits for the next bytes of the body, and yields `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        future::poll_fn(|cx| self.poll_chunk(cx)).await
    }

    /// Collects the rest of the body in memory, up to `max_body_size`, which is 256 MiB by default.
    pub async fn bytes(mut self) -> Result<Bytes, Error> {
        let first = self.chunk_within_limit(0).await?.unwrap_or_default();
        let Some(second) = self.chunk_within_limit(first.len()).await? else { return Ok(first) };
        let expected = self.remaining.unwrap_or(0).min(MOST_PREALLOCATED as u64) as usize;
        let mut whole = Vec::with_capacity(first.len() + second.len() + expected);
        whole.extend_from_slice(&first);
        whole.extend_from_slice(&second);
        while let Some(chunk) = self.chunk_within_limit(whole.len()).await? {
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into())
    }

    /// How many bytes are still to be read, if the response said.
    pub fn remaining(&self) -> Option<u64> {
        self.remaining.map(|left| left + self.front.len() as u64)
    }

    /// The header fields that followed the body, once it has been read to its end.
    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.end.as_ref()?.as_ref().ok()?.as_deref()
    }

    /// The request's complete record, once the body has been read to its end. The record in the
    /// response was taken earlier, at the head.
    pub fn info(&self) -> Option<&Info> {
        Some(self.end.as_ref()?.as_ref().map_or_else(Error::info, |_| &self.info))
    }

    pub(super) fn new(
        pipe: pipe::Reader<End>,
        head: &ResponseHead<'_>,
        arrival: &Arrival<'_>,
        info: Info,
        most_collected: u64,
    ) -> Self {
        Self {
            pipe,
            handle: arrival.handle.clone(),
            front: Bytes::new(),
            remaining: head.body_length(),
            came_early: arrival.is_uploading,
            is_http2: head.version() == Version::HTTP_2,
            most_collected,
            info,
            end: None,
            has_yielded_trailers: false,
            #[cfg(feature = "stream")]
            has_yielded_error: false,
        }
    }

    pub(crate) fn info_at_head(&self) -> &Info {
        &self.info
    }

    pub(crate) fn poll_read(
        &mut self,
        into: &mut [u8],
        waker: &Waker,
    ) -> Poll<Result<usize, Error>> {
        if into.is_empty() {
            return Poll::Ready(Ok(0));
        }
        let data = ready!(self.poll_data(into.len(), waker))?.unwrap_or_default();
        into[..data.len()].copy_from_slice(&data);
        Poll::Ready(Ok(data.len()))
    }

    /// Ready once [`filled`](Self::filled) has the next bytes, or none at the end.
    pub(crate) fn poll_fill(&mut self, waker: &Waker) -> Poll<Result<(), Error>> {
        self.front = ready!(self.poll_data(usize::MAX, waker))?.unwrap_or_default();
        Poll::Ready(Ok(()))
    }

    pub(crate) fn filled(&self) -> &[u8] {
        &self.front
    }

    /// How many bytes are to come, if that is known and nothing can follow them, not even an error.
    fn exact_size(&self) -> Option<u64> {
        let can_fail_late = match &self.end {
            Some(end) => end.is_err(),
            None if self.handle.process().has_forked() => true,
            None => self.came_early && !self.pipe.will_end_with(Result::is_ok),
        };
        self.remaining().filter(|_| !can_fail_late)
    }

    /// Whether trailers may still follow a body of known length.
    fn may_yield_trailers(&self) -> bool {
        let has_none = |end: &End| end.as_ref().is_ok_and(|finished| finished.trailers.is_none());
        match &self.end {
            _ if !self.is_http2 || self.has_yielded_trailers => false,
            Some(end) => !matches!(end, Ok(None)),
            None => !self.pipe.will_end_with(has_none),
        }
    }

    async fn chunk_within_limit(&mut self, collected: usize) -> Result<Option<Bytes>, Error> {
        match self.chunk().await? {
            Some(chunk) if (collected + chunk.len()) as u64 > self.most_collected => {
                Err(self.stamp(Error::body_too_large(self.most_collected)))
            }
            chunk => Ok(chunk),
        }
    }

    /// Completes an error that is found on this side of the pipe.
    fn stamp(&self, error: Error) -> Error {
        error.with_context(Phase::Body, Delivery::ResponseBegun, self.info.clone())
    }

    fn poll_chunk(&mut self, cx: &Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        self.handle.help_to_wake();
        self.poll_data(usize::MAX, cx.waker())
    }

    fn poll_data(&mut self, most: usize, waker: &Waker) -> Poll<Result<Option<Bytes>, Error>> {
        if let Err(error) = self.handle.process().refuse_if_forked() {
            return Poll::Ready(Err(self.stamp(error)));
        }
        if !self.front.is_empty() {
            self.pipe.note_read();
            return Poll::Ready(Ok(Some(self.front.split_to(most.min(self.front.len())))));
        }
        if self.end.is_none() {
            match ready!(self.pipe.poll(most, waker)) {
                Item::Chunk(data) => {
                    self.remaining = self.remaining.map(|left| left - data.len() as u64);
                    return Poll::Ready(Ok(Some(data)));
                }
                Item::End(Ok(Finished { info, trailers })) => {
                    self.info = info;
                    self.end = Some(Ok(trailers));
                }
                Item::End(Err(error)) => self.end = Some(Err(error)),
                Item::PastEnd => self.end = None,
            }
        }
        Poll::Ready(match &self.end {
            Some(Err(error)) => Err(error.clone()),
            _ => Ok(None),
        })
    }
}

/// A read blocks until bytes have come, so on a reactor it fails. Its [`io::Error`] holds the
/// [`Error`].
impl io::Read for Body {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        refuse_to_block("Body::read")?;
        Ok(block_on(|waker| self.poll_read(into, waker))?)
    }
}

/// The buffer is the piece of the body as the reactor has stored it, so nothing more is copied.
impl io::BufRead for Body {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        refuse_to_block("Body::fill_buf")?;
        block_on(|waker| self.poll_fill(waker))?;
        Ok(self.filled())
    }

    fn consume(&mut self, amount: usize) {
        self.front.advance(amount.min(self.front.len()));
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let body = self.get_mut();
        Poll::Ready(match ready!(body.poll_chunk(cx)).transpose() {
            Some(data) => Some(data.map(Frame::data)),
            None if mem::replace(&mut body.has_yielded_trailers, true) => None,
            None => body.trailers().map(|trailers| Ok(Frame::trailers(trailers.clone()))),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.exact_size() == Some(0) && !self.may_yield_trailers()
    }

    /// The hint is not exact while an upload can still fail, since a server that passes a body on
    /// stops polling at its exact size.
    fn size_hint(&self) -> SizeHint {
        let mut hint = self.exact_size().map(SizeHint::with_exact).unwrap_or_default();
        hint.set_lower(self.remaining().unwrap_or(0));
        hint
    }
}

/// The stream ends after an error, so that a loop which goes on to its end does not spin.
#[cfg(feature = "stream")]
impl futures_core::Stream for Body {
    type Item = Result<Bytes, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_yielded_error {
            return Poll::Ready(None);
        }
        let next = ready!(self.poll_chunk(cx));
        self.has_yielded_error = next.is_err();
        Poll::Ready(next.transpose())
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        if self.end.is_none() && !self.handle.process().has_forked() && !self.pipe.has_ended() {
            self.handle.leave_unread();
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("remaining", &self.remaining()).finish_non_exhaustive()
    }
}
