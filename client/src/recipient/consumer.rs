//! The cheapest way to take a response: calls on the reactor, with borrowed bytes.

use std::error::Error as StdError;
use std::fmt;
use std::task::{Poll, Waker};

use crate::message::{Error, ResponseHead};
use crate::request::{Arrival, BufferCache, Finished, Flow, Handle, Recipient};
use crate::sync::{oneshot, wake_waiters};

/// Takes a response piece by piece and with no copy, when given to
/// [`RequestBuilder::send_to`](crate::RequestBuilder::send_to).
///
/// The calls come in this order: `head` at most once, `data` any number of times, and `end` exactly
/// once. They run on a reactor, so they must not block. A consumer that cannot keep up returns
/// [`Flow::Pause`], which stops the reading of the socket, and later calls [`Handle::resume`]. A
/// pause that lasts for `stall_timeout` fails the request.
///
/// ```no_run
/// use moorline::{Consumer, Error, Finished, Flow};
///
/// struct Count(usize);
///
/// impl Consumer for Count {
///     fn data(&mut self, data: &[u8]) -> Flow {
///         self.0 += data.len();
///         Flow::Continue
///     }
///
///     fn end(self, result: Result<Finished, Error>) {
///         println!("{:?}", result.map(|_| self.0));
///     }
/// }
///
/// # let client = moorline::Client::new()?;
/// client.get("http://127.0.0.1:8080/").send_to(Count(0))?;
/// # Ok::<(), Error>(())
/// ```
pub trait Consumer: Send + Sized + 'static {
    /// Takes the head of the final response. Clone `handle` to resume or cancel later.
    fn head(&mut self, head: &ResponseHead<'_>, handle: &Handle) -> Flow {
        let _ = (head, handle);
        Flow::Continue
    }

    /// Takes the next bytes of the body, after any decompression. `data` is never empty.
    fn data(&mut self, data: &[u8]) -> Flow;

    /// Hears that the server has ended its direction of an
    /// [upgraded](crate::RequestBuilder::send_upgrade_to) connection, and tells whether ours stays open.
    /// By default it does not: what the upload has ready is sent, and `end` follows.
    fn half_closed(&mut self) -> bool {
        false
    }

    /// Takes the outcome: the body is whole, or the request has failed. After a panic in `head` or
    /// `data`, the error is [`ErrorKind::Panicked`](crate::ErrorKind::Panicked).
    fn end(self, result: Result<Finished, Error>);
}

/// The error and the consumer of a request that [`try_send_to`](crate::RequestBuilder::try_send_to)
/// refused. `?` keeps only the error.
#[non_exhaustive]
pub struct Refused<C> {
    /// Why the request was refused. Nothing was sent.
    pub error: Error,
    /// The consumer, which has had no call.
    pub consumer: C,
}

impl<C> From<Refused<C>> for Error {
    fn from(refused: Refused<C>) -> Self {
        refused.error
    }
}

impl<C> fmt::Display for Refused<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<C> fmt::Debug for Refused<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<C> StdError for Refused<C> {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.error.source()
    }
}

/// Runs `send`, which drops the feeder unused if it refuses, and then recovers the consumer.
pub(crate) fn lend<C: Consumer>(
    consumer: C,
    send: impl FnOnce(Feeder<C>) -> Result<Handle, Error>,
) -> Result<Handle, Refused<C>> {
    let (way_back, returned) = oneshot::channel();
    send(Feeder { consumer: Some(consumer), way_back: Some(way_back) }).map_err(|error| {
        match returned.poll(Waker::noop()) {
            Poll::Ready(Ok(consumer)) => Refused { error, consumer },
            _ => unreachable!("a refused request gives its consumer back before `send` returns"),
        }
    })
}

pub(crate) struct Feeder<C> {
    /// It is there until its end.
    consumer: Option<C>,
    /// Where a consumer goes that never gets its end.
    way_back: Option<oneshot::Sender<C>>,
}

impl<C> Feeder<C> {
    pub(crate) fn new(consumer: C) -> Self {
        Self { consumer: Some(consumer), way_back: None }
    }
}

impl<C: Consumer> Feeder<C> {
    pub(crate) fn half_closed(&mut self) -> bool {
        wake_waiters();
        self.consumer.as_mut().is_some_and(Consumer::half_closed)
    }
}

impl<C> Drop for Feeder<C> {
    fn drop(&mut self) {
        if let (Some(consumer), Some(way_back)) = (self.consumer.take(), self.way_back.take()) {
            way_back.send(consumer);
        }
    }
}

impl<C: Consumer> Recipient for Feeder<C> {
    fn head(&mut self, head: &ResponseHead<'_>, arrival: Arrival<'_>) -> Result<Flow, Error> {
        wake_waiters();
        Ok(self
            .consumer
            .as_mut()
            .map_or(Flow::Cancel, |consumer| consumer.head(head, arrival.handle)))
    }

    fn data(&mut self, data: &[u8], _: &mut BufferCache) -> Flow {
        wake_waiters();
        self.consumer.as_mut().map_or(Flow::Cancel, |consumer| consumer.data(data))
    }

    fn end(&mut self, result: Result<Finished, Error>) {
        if let Some(consumer) = self.consumer.take() {
            wake_waiters();
            consumer.end(result);
        }
    }
}
