//! What the server sends on an upgraded connection.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;

use super::receipt::Grip;
use super::stream::block;
use crate::message::Error;
use crate::recipient::Body;

/// The direction of an [`Upgraded`](crate::Upgraded) stream in which the server sends.
///
/// Once it is dropped, what the server sends is thrown away, and writing goes on.
pub struct ReadHalf {
    pub(super) body: Box<Body>,
    timeout: Option<Duration>,
    _grip: Arc<Grip>,
}

impl ReadHalf {
    /// Waits for the next bytes, and yields `None` once the server has ended its direction. If the
    /// future is dropped, no byte is lost.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        self.body.chunk().await
    }

    /// Has a blocking read fail with [`io::ErrorKind::TimedOut`] after `timeout`, which leaves the
    /// stream as it was. By default, and with `None`, a read waits for ever.
    ///
    /// With zero, a read that would wait fails with [`io::ErrorKind::WouldBlock`]. Such a read works on
    /// a reactor too.
    pub fn set_read_timeout(&mut self, timeout: impl Into<Option<Duration>>) {
        self.timeout = timeout.into();
    }

    pub(super) fn new(body: Body, grip: Arc<Grip>) -> Self {
        Self { body: Box::new(body), timeout: None, _grip: grip }
    }
}

impl io::Read for ReadHalf {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        block("read", self.timeout, |waker| self.body.poll_read(into, waker))
    }
}

impl io::BufRead for ReadHalf {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        block("fill_buf", self.timeout, |waker| self.body.poll_fill(waker))?;
        Ok(self.body.filled())
    }

    fn consume(&mut self, amount: usize) {
        self.body.consume(amount);
    }
}

impl fmt::Debug for ReadHalf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadHalf").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
