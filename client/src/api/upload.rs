//! Request bodies.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::panic::{self, AssertUnwindSafe};
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, future, thread};

use bytes::{Buf, Bytes};
use http_body::Frame;

use super::blocking::block_on;
use super::body::Body;
use crate::engine::refuse_to_block;
use crate::types::BoxError;
use crate::types::error::{Delivery, Error, ErrorKind};
use crate::types::info::{Info, Phase};
use crate::types::message::{NextFrame, Payload, Stream};
use crate::types::pipe::{self, Item};
use crate::types::process::Process;

/// The body of a request.
///
/// Bytes and strings convert into one, and owned ones are not copied. Only those can be sent twice,
/// as a replay or a 307 redirect needs. The other kinds are streamed in bounded memory: with
/// `Content-Length` if their length is given, and chunked if not.
///
/// A source that fails, or is shorter or longer than stated, fails the request with
/// [`ErrorKind::Upload`], and the server never sees a complete request.
#[derive(Default)]
pub struct Upload(pub(super) Payload);

impl Upload {
    /// A body that is fed through the sender, which waits while about half a megabyte is unsent.
    pub fn channel(length: Option<u64>) -> (UploadSender, Self) {
        let (writer, reader) = pipe::pipe();
        let upload = Self::stream(length, move |cx| next_frame(&reader, cx.waker()));
        let (is_framed_by_length, process) = (length.is_some(), Process::default());
        (UploadSender { pipe: writer, is_framed_by_length, process }, upload)
    }

    /// A body that is read from `reader`, on a thread of its own, `moorline-upload`. The thread
    /// starts when the request has a connection, and ends with the upload or its current `read`.
    pub fn from_reader(reader: impl Read + Send + 'static, length: Option<u64>) -> Self {
        let (writer, pipe) = pipe::pipe();
        let mut job = Some(move || pump(reader, &writer));
        Self::stream(length, move |cx| {
            let spawn = |job| thread::Builder::new().name("moorline-upload".into()).spawn(job);
            match job.take().map(spawn) {
                Some(Err(error)) => Poll::Ready(Some(Err(error.into()))),
                _ => next_frame(&pipe, cx.waker()),
            }
        })
    }

    /// The rest of `file`, from its current position, read as by [`from_reader`](Self::from_reader).
    /// A pipe, or a file that claims to be empty as those in `/proc` do, is sent chunked.
    pub fn from_file(mut file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let length = match metadata.len() {
            length @ 1.. if metadata.is_file() => {
                Some(length.saturating_sub(file.stream_position()?))
            }
            _ => None,
        };
        Ok(Self::from_reader(file, length))
    }

    /// Any [`http_body::Body`]. It is polled on a reactor, so it must not block. Its trailers are
    /// sent unless its size hint is exact, which makes it a body of that length.
    pub fn from_body<B>(body: B) -> Self
    where
        B: http_body::Body<Error: Into<BoxError>> + Send + 'static,
    {
        if body.is_end_stream() {
            return Self::default();
        }
        let (length, mut body) = (body.size_hint().exact(), Box::pin(body));
        Self::stream(length, move |cx| {
            let frame = ready!(body.as_mut().poll_frame(cx)).map(|frame| frame.map_err(Into::into));
            let to_bytes = |mut data: B::Data| data.copy_to_bytes(data.remaining());
            Poll::Ready(frame.map(|frame| frame.map(|frame| frame.map_data(to_bytes))))
        })
    }

    fn stream(
        length: Option<u64>,
        source: impl FnMut(&mut Context<'_>) -> Poll<NextFrame> + Send + 'static,
    ) -> Self {
        Self(Payload::Stream(Box::new(Stream::new(length, source))))
    }
}

macro_rules! upload_from_bytes {
    ($($source:ty),*) => {$(
        impl From<$source> for Upload {
            fn from(bytes: $source) -> Self {
                Self(Payload::Bytes(bytes.into()))
            }
        }
    )*};
}

upload_from_bytes!(Bytes, Vec<u8>, String);

/// Borrowed bytes are copied. [`Bytes::from_static`] shares a constant.
impl<T: AsRef<[u8]> + ?Sized> From<&T> for Upload {
    fn from(bytes: &T) -> Self {
        Bytes::copy_from_slice(bytes.as_ref()).into()
    }
}

impl From<()> for Upload {
    fn from((): ()) -> Self {
        Self::default()
    }
}

/// Passes a response's body on as a request's.
impl From<Body> for Upload {
    fn from(body: Body) -> Self {
        Self::from_body(body)
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upload").field("length", &self.0.length()).finish_non_exhaustive()
    }
}

/// Feeds an [`Upload::channel`]. End it with [`finish`](Self::finish): the request is not complete
/// before.
///
/// If it is dropped instead, the request fails, so that an early return cannot pass a part off as
/// the whole. Only a body that has reached its stated length is complete all the same.
pub struct UploadSender {
    pipe: pipe::Writer<End>,
    is_framed_by_length: bool,
    process: Process,
}

type End = Result<(), BoxError>;

impl UploadSender {
    /// Adds `data` once there is room. It fails if the request has ended, whose result says why.
    pub async fn send(&mut self, data: impl Into<Bytes>) -> Result<(), Error> {
        self.process.refuse_if_forked()?;
        let room = future::poll_fn(|cx| self.pipe.poll_room(cx.waker())).await;
        self.push(room, data.into())
    }

    /// As [`send`](Self::send), but it blocks this thread. On a reactor it fails.
    pub fn send_blocking(&mut self, data: impl Into<Bytes>) -> Result<(), Error> {
        self.process.refuse_if_forked()?;
        refuse_to_block("send_blocking")?;
        self.push(block_on(|waker| self.pipe.poll_room(waker)), data.into())
    }

    /// Ends the body.
    pub fn finish(self) {
        self.end(Ok(()));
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

    fn push(&self, room: Result<(), pipe::Closed>, data: Bytes) -> Result<(), Error> {
        room.map(|()| self.pipe.push(data)).map_err(|pipe::Closed| {
            Error::new(ErrorKind::Upload, "the request has ended, and takes no more of its body")
                .with_context(Phase::Write, Delivery::MaybeSent, Info::default())
        })
    }
}

impl Drop for UploadSender {
    fn drop(&mut self) {
        self.end(match self.is_framed_by_length {
            // The engine compares the lengths.
            true => Ok(()),
            false => Err("the `UploadSender` was dropped without `finish`".into()),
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
        Item::End(end) => end.and_then(Result::err).map(Err),
    })
}

/// Copies `reader` into the pipe, until it ends or the request does.
fn pump(mut reader: impl Read, pipe: &pipe::Writer<End>) {
    let mut buffer = vec![0; READ_BYTES];
    let copy = || {
        while block_on(|waker| pipe.poll_room(waker)).is_ok() {
            match reader.read(&mut buffer) {
                Ok(0) => break,
                Ok(length) => pipe.push(Bytes::copy_from_slice(&buffer[..length])),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    };
    let end = panic::catch_unwind(AssertUnwindSafe(copy));
    pipe.end(end.unwrap_or_else(|_| Err("the reader panicked".into())));
}

const READ_BYTES: usize = 64 * 1024;
