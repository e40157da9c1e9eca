//! The ways to stop a client.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use super::client::Client;
use crate::engine::Engine;
use crate::message::Error;
use crate::sync::{block_for, oneshot, refuse_to_block, time_left};

/// Stopping.
impl Client {
    /// Stops the client, with all its clones and lanes, on whichever it is called. It refuses new
    /// requests, gives those in flight `grace` to finish, and fails the rest with
    /// [`ErrorKind::Shutdown`](crate::ErrorKind::Shutdown).
    ///
    /// Requests that wait for a connection are still sent during the grace, unless
    /// [`stop_sending`](Self::stop_sending) was called.
    /// A [`Lease`](crate::Lease) that is held gets the grace too, and takes requests during it.
    /// An [`Upgraded`](crate::Upgraded) stream fails at once, and only what was written to it has the grace.
    ///
    /// The call returns when every callback has run, every connection is closed and the reactors
    /// have ended. On a reactor it fails and does nothing, so use
    /// [`begin_shutdown`](Self::begin_shutdown) there.
    ///
    /// On the thread of the client's [`Driver`](crate::Driver), the call turns that. On another, it
    /// returns once nobody has turned for a second after the grace, with an error if requests are left.
    /// The next turn then fails those, and closes the connections.
    pub fn shutdown(&self, grace: Duration) -> Result<(), Error> {
        self.engine().shutdown(grace)
    }

    /// Stops the client as [`shutdown`](Self::shutdown) does, and returns at once. Any thread may call
    /// this, also in a callback or a future.
    ///
    /// The shutdown goes on whether or not the [`Shutdown`] is kept. Of several, the grace that ends
    /// first counts.
    ///
    /// ```
    /// # async fn demo(client: moorline::Client) -> Result<(), moorline::Error> {
    /// client.begin_shutdown(std::time::Duration::from_secs(5)).await?;
    /// # Ok(()) }
    /// ```
    pub fn begin_shutdown(&self, grace: Duration) -> Shutdown {
        let (engine, grace_ends) = (self.engine().clone(), Instant::now().checked_add(grace));
        Shutdown { end: engine.begin_shutdown(grace_ends).ok(), engine, grace_ends }
    }

    /// Has the client, with all its clones and lanes, begin no more requests, and returns at once.
    ///
    /// New requests are refused. Those that wait, for a connection or in the line of a
    /// [`Lease`](crate::Lease), fail with [`ErrorKind::Shutdown`](crate::ErrorKind::Shutdown) and
    /// [`Delivery::NotSent`](crate::Delivery::NotSent). Those that a connection has go on, with no
    /// further redirect, replay, retry or hedge. After the last of them the threads end.
    ///
    /// ```
    /// # let client = moorline::Client::new()?;
    /// client.stop_sending(); // No order that is still queued goes out.
    /// client.shutdown(std::time::Duration::from_secs(5))?; // Those that are out get their answers.
    /// # Ok::<(), moorline::Error>(())
    /// ```
    pub fn stop_sending(&self) {
        self.engine().stop_sending();
    }
}

/// A shutdown that is under way, from [`Client::begin_shutdown`]. [`wait`](Self::wait) for it,
/// `.await` it on any executor, or drop it, which changes nothing.
///
/// It is over when every callback has run and every connection is closed.
pub struct Shutdown {
    engine: Arc<Engine>,
    grace_ends: Option<Instant>,
    /// It is there until the end has been seen.
    end: Option<oneshot::Receiver<()>>,
}

impl Shutdown {
    /// Blocks until the shutdown is over and the reactors' threads have ended, as
    /// [`Client::shutdown`] does. On a reactor it fails, and the shutdown goes on.
    pub fn wait(self) -> Result<(), Error> {
        refuse_to_block("wait")?;
        self.engine.shutdown(time_left(self.grace_ends).unwrap_or(Duration::MAX))
    }

    /// Blocks until the shutdown is over, for at most `timeout`, and returns `None` if it is not. On a
    /// reactor it fails, and the shutdown goes on.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<(), Error>> {
        match refuse_to_block("wait_timeout") {
            Ok(()) => block_for(timeout, |waker| self.poll_end(waker)),
            Err(error) => Some(Err(error)),
        }
    }

    fn poll_end(&mut self, waker: &Waker) -> Poll<Result<(), Error>> {
        self.engine.process.refuse_if_forked()?;
        if let Some(end) = &self.end {
            _ = ready!(end.poll(waker));
            self.end = None;
        }
        Poll::Ready(Ok(()))
    }
}

/// It fails only in the child of a `fork`.
impl Future for Shutdown {
    type Output = Result<(), Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().poll_end(cx.waker())
    }
}

impl fmt::Debug for Shutdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shutdown").finish_non_exhaustive()
    }
}
