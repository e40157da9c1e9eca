//! A request body that the caller feeds piece by piece.

use std::task::{Poll, Waker};
use std::{fmt, future};

use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;

use super::Upload;
use crate::message::{BoxError, Delivery, Error, ErrorKind, Info, NextFrame, Phase};
use crate::sync::pipe::{self, Item};
use crate::sync::{Process, block_on, refuse_to_block};

/// How a fed body ends: with its trailers if it has any, or with an error.
pub(super) type End = Result<Option<HeaderMap>, BoxError>;

impl Upload {
    /// A body that you feed piece by piece through the [`UploadSender`], and that is sent in chunks
    /// unless its `length` is given. The sender waits while 512 to 768 KiB are ahead of the
    /// socket, whose send buffer may hold a few megabytes more.
    pub fn channel(length: Option<u64>) -> (UploadSender, Self) {
        let (pipe, upload) = Self::piped(length);
        let is_framed_by_length = length.is_some();
        (UploadSender { pipe, is_framed_by_length, process: Process::default() }, upload)
    }

    pub(super) fn piped(length: Option<u64>) -> (pipe::Writer<End>, Self) {
        let (writer, reader) = pipe::pipe();
        (writer, Self::polled(length, move |cx| next_frame(&reader, cx.waker())))
    }
}

/// Feeds a request's body piece by piece, from [`Upload::channel`].
///
/// The request is not complete before [`finish`](Self::finish). If the sender is dropped instead,
/// the request fails, so that an early return cannot pass a part off as the whole. Only a body that
/// has reached its stated length is complete all the same.
///
/// ```no_run
/// # let client = moorline::Client::new()?;
/// let (mut sender, upload) = moorline::Upload::channel(None);
/// let pending = client.post("https://example.com/rows").body(upload).send();
/// for row in 0..1000 {
///     if sender.send_blocking(format!("{row}\n")).is_err() {
///         break; // The request has ended, and its result says why.
///     }
/// }
/// sender.finish();
/// let response = pending.wait()?;
/// # Ok::<(), moorline::Error>(())
/// ```
pub struct UploadSender {
    pipe: pipe::Writer<End>,
    is_framed_by_length: bool,
    process: Process,
}

impl UploadSender {
    /// Adds `data` to the body once there is room. The call fails if the request has ended, and the
    /// request's result says why.
    pub async fn send(&mut self, data: impl Into<Bytes>) -> Result<(), Error> {
        self.process.refuse_if_forked()?;
        future::poll_fn(|cx| self.poll_room(cx.waker())).await?;
        self.push(data.into());
        Ok(())
    }

    /// Adds `data` to the body, and blocks this thread until there is room. The call fails on a
    /// reactor, or if the request has ended.
    pub fn send_blocking(&mut self, data: impl Into<Bytes>) -> Result<(), Error> {
        self.process.refuse_if_forked()?;
        refuse_to_block("send_blocking")?;
        block_on(|waker| self.poll_room(waker))?;
        self.push(data.into());
        Ok(())
    }

    /// Adds a copy of `data` to the body if there is room now, and tells whether there was. The call
    /// never waits, so it works on a reactor. It fails if the request has ended.
    pub fn try_send(&mut self, data: &[u8]) -> Result<bool, Error> {
        self.process.refuse_if_forked()?;
        let has_room = self.poll_room(Waker::noop())?.is_ready();
        if has_room {
            self.push(Bytes::copy_from_slice(data));
        }
        Ok(has_room)
    }

    /// Ends the body, so that the request can complete.
    pub fn finish(self) {
        self.end(Ok(None));
    }

    /// Ends the body, and sends `trailers` after it. HTTP/1.1 has room for them only in a body of
    /// unknown length.
    pub fn finish_with_trailers(self, trailers: HeaderMap) {
        self.end(Ok(Some(trailers)));
    }

    /// Fails the request, with `error` as its source.
    pub fn abort(self, error: impl Into<BoxError>) {
        self.end(Err(error.into()));
    }

    fn end(&self, end: End) {
        if !self.process.has_forked() {
            self.pipe.end(end);
        }
    }

    /// Each piece must wait for [`poll_room`](Self::poll_room).
    pub(in crate::api) fn push(&self, data: Bytes) {
        self.pipe.push(data);
    }

    pub(in crate::api) fn poll_room(&self, waker: &Waker) -> Poll<Result<(), Error>> {
        self.pipe.poll_room(waker).map_err(|pipe::Closed| {
            Error::new(ErrorKind::Upload, "the request has ended, and takes no more of its body")
                .with_context(Phase::Write, Delivery::MaybeSent, Info::default())
        })
    }
}

impl Drop for UploadSender {
    fn drop(&mut self) {
        self.end(if self.is_framed_by_length {
            // The engine compares the lengths.
            Ok(None)
        } else {
            Err("the `UploadSender` was dropped without `finish`".into())
        });
    }
}

impl fmt::Debug for UploadSender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UploadSender").finish_non_exhaustive()
    }
}

fn next_frame(pipe: &pipe::Reader<End>, waker: &Waker) -> Poll<NextFrame> {
    pipe.poll(usize::MAX, waker).map(|item| match item {
        Item::Chunk(data) => Some(Ok(Frame::data(data))),
        Item::End(Ok(Some(trailers))) => Some(Ok(Frame::trailers(trailers))),
        Item::End(Err(error)) => Some(Err(error)),
        Item::End(Ok(None)) | Item::PastEnd => None,
    })
}
