//! What the user sends on an upgraded connection.

use std::io::{self, IoSlice};
use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::Duration;
use std::{fmt, future};

use bytes::Bytes;

use super::receipt::Grip;
use super::stream::block;
use crate::api::upload::channel::UploadSender;
use crate::message::{Delivery, Error, ErrorKind, Info, Phase};

/// The direction of an [`Upgraded`](crate::Upgraded) stream in which we send.
///
/// A write queues its bytes, and the reactor sends them at once, with no need for a flush. A flush waits
/// until the kernel has them. Dropping this half is a [`finish`](Self::finish).
pub struct WriteHalf {
    /// It is there until `finish`.
    sender: Option<UploadSender>,
    queued: u64,
    timeout: Option<Duration>,
    info: Box<Info>,
    grip: Arc<Grip>,
}

impl WriteHalf {
    /// Queues `data` once there is room, with no copy. If the future is dropped, none of it is sent.
    pub async fn send(&mut self, data: impl Into<Bytes>) -> Result<(), Error> {
        future::poll_fn(|cx| self.poll_room(cx.waker())).await?;
        self.push(data.into());
        Ok(())
    }

    /// Waits until the kernel has all that was written. It is [`io::Write::flush`] for a task.
    pub async fn flushed(&mut self) -> Result<(), Error> {
        future::poll_fn(|cx| self.poll_flushed(cx.waker())).await
    }

    /// Ends this direction behind what was written, and returns at once. The server reads the end of
    /// the stream, and may go on sending. Later writes fail.
    pub fn finish(&mut self) {
        if let Some(sender) = self.sender.take() {
            sender.finish();
        }
    }

    /// Has a blocking write or flush fail with [`io::ErrorKind::TimedOut`] after `timeout`, which leaves
    /// the stream as it was. By default, and with `None`, they wait for ever.
    ///
    /// With zero, a call that would wait fails with [`io::ErrorKind::WouldBlock`]. Such a call works on
    /// a reactor too.
    pub fn set_write_timeout(&mut self, timeout: impl Into<Option<Duration>>) {
        self.timeout = timeout.into();
    }

    pub(super) fn new(sender: UploadSender, info: Info, grip: Arc<Grip>) -> Self {
        Self { sender: Some(sender), queued: 0, timeout: None, info: Box::new(info), grip }
    }

    pub(super) fn poll_queue(
        &mut self,
        parts: &[IoSlice<'_>],
        waker: &Waker,
    ) -> Poll<Result<usize, Error>> {
        ready!(self.poll_room(waker))?;
        let length = parts.iter().map(|part| part.len()).sum::<usize>().min(LARGEST_WRITE);
        let mut data = Vec::with_capacity(length);
        for part in parts {
            data.extend_from_slice(&part[..part.len().min(length - data.len())]);
        }
        self.push(data.into());
        Poll::Ready(Ok(length))
    }

    pub(super) fn poll_flushed(&self, waker: &Waker) -> Poll<Result<(), Error>> {
        self.poll_sent(self.queued, waker)
    }

    fn poll_room(&self, waker: &Waker) -> Poll<Result<(), Error>> {
        let Some(sender) = &self.sender else {
            let why = "nothing can be written after `finish`";
            return Poll::Ready(Err(self.stamp(Error::new(ErrorKind::Upload, why))));
        };
        // Only a failure ends a wait for this many bytes.
        _ = self.poll_sent(u64::MAX, waker)?;
        // A queue that is closed does not say why. That is about to follow on the receipt.
        match ready!(sender.poll_room(waker)) {
            Ok(()) => Poll::Ready(Ok(())),
            Err(_) => Poll::Pending,
        }
    }

    fn poll_sent(&self, bytes: u64, waker: &Waker) -> Poll<Result<(), Error>> {
        self.grip.handle.process().refuse_if_forked().map_err(|error| self.stamp(error))?;
        self.grip.receipt.poll_sent(bytes, waker)
    }

    fn push(&mut self, data: Bytes) {
        if let Some(sender) = &self.sender {
            self.queued += data.len() as u64;
            sender.push(data);
        }
    }

    fn stamp(&self, error: Error) -> Error {
        error.with_context(Phase::Body, Delivery::ResponseBegun, Info::clone(&self.info))
    }
}

impl io::Write for WriteHalf {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(data)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        block("write", self.timeout, |waker| self.poll_queue(parts, waker))
    }

    fn flush(&mut self) -> io::Result<()> {
        block("flush", self.timeout, |waker| self.poll_flushed(waker))
    }
}

impl Drop for WriteHalf {
    fn drop(&mut self) {
        self.finish();
    }
}

impl fmt::Debug for WriteHalf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteHalf").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

/// One write copies no more than this, so that a huge slice is not held twice.
const LARGEST_WRITE: usize = 64 * 1024;
