//! Both directions of an upgraded connection in one value, and how either half blocks.

use std::error::Error as _;
use std::io::{self, BufRead, IoSlice, Read, Write};
use std::task::{Poll, Waker};
use std::time::Duration;

use bytes::Bytes;

use super::{ReadHalf, WriteHalf};
use crate::message::{Error, ErrorKind};
use crate::sync::{block_for, block_on, is_in_turn, refuse_to_block};

/// A connection that has left HTTP, from [`send_upgrade`](crate::RequestBuilder::send_upgrade).
///
/// Block on it with [`Read`], [`BufRead`] and [`Write`], await [`chunk`](Self::chunk) and
/// [`send`](Self::send), or [`split`](Self::split) it for two threads or tasks. The socket stays on its
/// reactor, with its TLS and its proxy, and no longer counts against the pool's limits.
///
/// About 512 to 768 KiB are buffered in each direction, and then the sender must wait. None of the request's
/// timeouts applies. Dropping the stream sends what was written, and then closes the connection.
///
/// The [`io::Error`] of a connection that has failed holds the [`Error`], and its kind is never `TimedOut`.
#[derive(Debug)]
pub struct Upgraded {
    pub(super) reader: ReadHalf,
    pub(super) writer: WriteHalf,
}

impl Upgraded {
    /// Separates the two directions. The connection is closed when both halves have been dropped.
    pub fn split(self) -> (ReadHalf, WriteHalf) {
        (self.reader, self.writer)
    }

    /// Waits for the next bytes, as [`ReadHalf::chunk`] does.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        self.reader.chunk().await
    }

    /// Queues `data` once there is room, as [`WriteHalf::send`] does.
    pub async fn send(&mut self, data: impl Into<Bytes>) -> Result<(), Error> {
        self.writer.send(data).await
    }

    /// Waits until the kernel has all that was written, as [`WriteHalf::flushed`] does.
    pub async fn flushed(&mut self) -> Result<(), Error> {
        self.writer.flushed().await
    }

    /// Ends our direction, as [`WriteHalf::finish`] does. Reading goes on.
    pub fn finish(&mut self) {
        self.writer.finish();
    }

    /// Limits each blocking read, as [`ReadHalf::set_read_timeout`] does.
    pub fn set_read_timeout(&mut self, timeout: impl Into<Option<Duration>>) {
        self.reader.set_read_timeout(timeout);
    }

    /// Limits each blocking write and flush, as [`WriteHalf::set_write_timeout`] does.
    pub fn set_write_timeout(&mut self, timeout: impl Into<Option<Duration>>) {
        self.writer.set_write_timeout(timeout);
    }
}

impl Read for Upgraded {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.reader.read(into)
    }
}

impl BufRead for Upgraded {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.reader.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.reader.consume(amount);
    }
}

impl Write for Upgraded {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.writer.write(data)
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.writer.write_vectored(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Blocks in the method `call` until `poll` is ready, for at most `limit`.
pub(super) fn block<T>(
    call: &str,
    limit: Option<Duration>,
    mut poll: impl FnMut(&Waker) -> Poll<Result<T, Error>>,
) -> io::Result<T> {
    let result = match limit {
        Some(Duration::ZERO) if is_in_turn() => match poll(Waker::noop()) {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        },
        Some(limit) => refuse_to_block(call).map(|()| block_for(limit, poll))?,
        None => refuse_to_block(call).map(|()| Some(block_on(poll)))?,
    };
    match (result, limit) {
        (Some(result), _) => result.map_err(io_error),
        (None, None | Some(Duration::ZERO)) => Err(io::ErrorKind::WouldBlock.into()),
        (None, Some(limit)) => Err(io::Error::new(
            io::ErrorKind::TimedOut,
            format!("`{call}` timed out after {limit:?}"),
        )),
    }
}

/// Code that was written for sockets tells a reset from a broken pipe, so the socket's kind is kept.
/// Only `TimedOut` is not, since here it says that the stream goes on.
pub(super) fn io_error(error: Error) -> io::Error {
    match error.source().and_then(|source| source.downcast_ref::<io::Error>()) {
        Some(cause) if cause.kind() == io::ErrorKind::TimedOut => {
            io::Error::new(io::ErrorKind::ConnectionAborted, error)
        }
        Some(cause) => io::Error::new(cause.kind(), error),
        None if error.kind() == ErrorKind::Upload => {
            io::Error::new(io::ErrorKind::BrokenPipe, error)
        }
        None => error.into(),
    }
}
