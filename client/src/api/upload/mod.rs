//! Request bodies.

pub(crate) mod channel;
pub(crate) mod pump;
#[cfg(feature = "stream")]
mod stream;

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};

use crate::message::file::{self, FileRange};
use crate::message::{BoxError, NextFrame, Payload, Stream};
use crate::recipient::Body;

/// The body of a request.
///
/// Bytes and strings convert into one, and owned ones are not copied. The other kinds are streamed
/// in bounded memory: with `Content-Length` if their length is known, and chunked if not. Only
/// bytes, strings and regular files can be sent twice, as a replay or a 307 redirect needs.
///
/// A source that fails, or is shorter or longer than stated, fails the request with
/// [`ErrorKind::Upload`](crate::ErrorKind::Upload), and the server never sees a complete request.
///
/// ```no_run
/// use std::fs::File;
///
/// use moorline::Upload;
///
/// # let (client, url) = (moorline::Client::new()?, "https://example.com/");
/// client.put(url).body("a short note").send().wait()?;
/// client.put(url).body(Upload::from_file(File::open("dump.bin")?)?).send().wait()?;
/// client.put(url).body(Upload::from_reader(std::io::stdin(), None)).send().wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct Upload(pub(super) Payload);

impl Upload {
    /// A body that is read from `reader` once the request has a connection, and is sent in chunks
    /// unless its `length` is given.
    ///
    /// Uploads share a few threads, `moorline-upload`, so successive reads may be on different
    /// ones. A `read` may block: it then keeps its thread, and the other uploads get new ones.
    pub fn from_reader(reader: impl Read + Send + 'static, length: Option<u64>) -> Self {
        Self::stream(Stream::from_reader(length, Box::new(reader)))
    }

    /// A body of the rest of `file`, from its current position, read off the reactors.
    ///
    /// A regular file has its length, and can be sent again. If it is written to between this call
    /// and the upload's end, the request fails. A pipe, a device, or a file that is made up as it
    /// is read, as those in `/proc` and `/sys` are, is sent once and chunked.
    pub fn from_file(mut file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if !file::has_true_size(&file, &metadata)? {
            return Ok(Self::from_reader(file, None));
        }
        let rest = file.stream_position()?.min(metadata.len())..metadata.len();
        Ok(Self::stream(Stream::from_file(FileRange::new(file.into(), &metadata, rest))))
    }

    /// A body of the bytes in `range` of a regular file, read off the reactors.
    ///
    /// The file's position is neither used nor moved, so uploads of several parts can share one
    /// `Arc<File>`. The body can be sent again, and its request fails if the file is written to
    /// meanwhile.
    ///
    /// This call fails if the range is not within the file, or the file has no true size.
    pub fn from_file_range(file: impl Into<Arc<File>>, range: Range<u64>) -> io::Result<Self> {
        let file = file.into();
        let metadata = file.metadata()?;
        let invalid = |why: String| Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        if !file::has_true_size(&file, &metadata)? {
            let why = "only a regular file with a true size has ranges; use `Upload::from_reader`";
            return invalid(why.into());
        }
        if range.start > range.end || range.end > metadata.len() {
            let size = metadata.len();
            return invalid(format!("the range {range:?} is not within the file's {size} bytes"));
        }
        Ok(Self::stream(Stream::from_file(FileRange::new(file, &metadata, range))))
    }

    /// A body that is polled on a reactor, from an [`http_body::Body`] that neither blocks nor
    /// needs a runtime's context. For any other, use [`pump`](Self::pump).
    ///
    /// An exact size hint makes it a body of that length, which in HTTP/1.1 has no room for trailers.
    pub fn from_body<B>(body: B) -> Self
    where
        B: http_body::Body<Error: Into<BoxError>> + Send + 'static,
    {
        Self::from_body_of_length(body.size_hint().exact(), body)
    }

    fn from_body_of_length<B>(length: Option<u64>, body: B) -> Self
    where
        B: http_body::Body<Error: Into<BoxError>> + Send + 'static,
    {
        if body.is_end_stream() {
            return Self::default();
        }
        let mut body = Box::pin(body);
        Self::polled(length, move |cx| {
            let frame = ready!(body.as_mut().poll_frame(cx)).map(|frame| frame.map_err(Into::into));
            Poll::Ready(frame.map(|frame| frame.map(|frame| frame.map_data(into_bytes))))
        })
    }

    fn polled(
        length: Option<u64>,
        source: impl FnMut(&mut Context<'_>) -> Poll<NextFrame> + Send + 'static,
    ) -> Self {
        Self::stream(Stream::new(length, source))
    }

    fn stream(stream: Stream) -> Self {
        Self(Payload::Stream(Box::new(stream)))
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
        // The length is safe to state even if an error may follow the last byte, since an upload is
        // not complete before its source has ended.
        Self::from_body_of_length(body.remaining(), body)
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upload").field("length", &self.0.length()).finish_non_exhaustive()
    }
}

/// Copies nothing if `data` is `Bytes` already.
fn into_bytes(mut data: impl Buf) -> Bytes {
    data.copy_to_bytes(data.remaining())
}
