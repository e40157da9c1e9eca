//! The caller's thread as a client's IO reactor.

use std::cell::Cell;
use std::fmt;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::pin::pin;
use std::rc::Rc;
use std::task::Context;
use std::time::Duration;

use crate::engine::DrivenReactor;
use crate::sync::{block_on, is_in_turn};

/// The one IO reactor of a client from [`build_driven`](crate::ClientBuilder::build_driven), which
/// runs on your thread when you turn it.
///
/// Requests are written, responses read, timeouts noticed and callbacks run only during a turn. Any
/// thread may use the [`Client`](crate::Client), and a request from this one crosses no thread.
///
/// ```no_run
/// let (client, mut driver) = moorline::Client::builder().build_driven()?;
/// let response = driver.block_on(client.get("https://example.com/").send())?;
///
/// client.get("https://example.com/").send_then(|result| println!("{result:?}"))?;
/// drop(client);
/// while driver.turn(None) {}
/// # Ok::<(), moorline::Error>(())
/// ```
///
/// A call of this crate that blocks on the driver's thread, such as
/// [`Pending::wait`](crate::Pending::wait), turns all of that thread's drivers meanwhile.
///
/// Dropping the driver shuts the client down: what is in flight completes with
/// [`ErrorKind::Shutdown`](crate::ErrorKind::Shutdown) before the drop returns. If it is dropped in a
/// callback, that happens before the turn returns.
///
/// A driver stays on the thread that built it. To run it on another, move the builder there.
///
/// ```compile_fail,E0277
/// let (client, mut driver) = moorline::Client::builder().build_driven().unwrap();
/// std::thread::spawn(move || driver.turn(None));
/// ```
#[must_use = "dropping the driver shuts its client down"]
pub struct Driver {
    reactor: Rc<DrivenReactor>,
    /// A `turn` has returned false. The stop itself may have come in a blocking call.
    has_reported_stop: Cell<bool>,
}

impl Driver {
    /// Waits for work for at most `timeout`, or with `None` without limit, and does one bounded round
    /// of it. A turn may end sooner with nothing done.
    ///
    /// It returns false, and at once from then on, when the client has ended: it was shut down or its
    /// last clone dropped, and its last request has completed.
    ///
    /// # Panics
    ///
    /// In a callback of any client.
    pub fn turn(&mut self, timeout: Option<Duration>) -> bool {
        assert_between_turns("turn");
        self.reactor.turn(timeout);
        let is_running = self.reactor.is_running();
        self.has_reported_stop.set(!is_running);
        is_running
    }

    /// Runs `future` on this thread, and turns until it is ready. The thread's other drivers are
    /// turned too.
    ///
    /// The future is polled between turns. So it need not be `Send`, may borrow, and may block,
    /// though nothing is turned while it does so outside this crate. Any thread may wake it.
    ///
    /// # Panics
    ///
    /// In a callback of any client.
    pub fn block_on<F: IntoFuture>(&mut self, future: F) -> F::Output {
        assert_between_turns("block_on");
        let mut future = pin!(future.into_future());
        block_on(|waker| future.as_mut().poll(&mut Context::from_waker(waker)))
    }

    /// Tells the driver that your own loop is about to sleep, and returns the longest that it may.
    /// `None` is no limit, and zero means that a turn is due now.
    ///
    /// Until the next turn, anything that needs one makes the descriptor from [`AsFd`] readable. That
    /// includes a send from any thread. Call this before every sleep, and turn when the descriptor is
    /// readable or the time is up. The descriptor may be watched level- or edge-triggered.
    ///
    /// ```no_run
    /// # use std::os::fd::{AsFd, BorrowedFd};
    /// # use std::time::Duration;
    /// # fn sleep_until_readable(_: BorrowedFd<'_>, _: Option<Duration>) {}
    /// # let (client, mut driver) = moorline::Client::builder().build_driven()?;
    /// while driver.turn(Some(Duration::ZERO)) {
    ///     let limit = driver.prepare_to_sleep();
    ///     sleep_until_readable(driver.as_fd(), limit);
    /// }
    /// # Ok::<(), moorline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// In a callback of any client.
    pub fn prepare_to_sleep(&mut self) -> Option<Duration> {
        assert_between_turns("prepare_to_sleep");
        if !self.reactor.is_running() && !self.has_reported_stop.get() {
            return Some(Duration::ZERO);
        }
        self.reactor.prepare_to_sleep()
    }

    /// Tells the driver that your own loop has woken, so that a send need not make the descriptor
    /// readable. That saves one system call if you send before you turn, and is never required.
    pub fn end_sleep(&mut self) {
        self.reactor.end_sleep();
    }

    pub(super) fn new(reactor: Rc<DrivenReactor>) -> Self {
        Self { reactor, has_reported_stop: Cell::new(false) }
    }
}

/// The descriptor to sleep on after [`prepare_to_sleep`](Driver::prepare_to_sleep). It is the same for
/// the driver's life. Watch it for reading, and do not read it.
impl AsFd for Driver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reactor.as_fd()
    }
}

impl AsRawFd for Driver {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.reactor.abandon();
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_running = self.reactor.is_running();
        f.debug_struct("Driver").field("is_running", &is_running).finish_non_exhaustive()
    }
}

#[track_caller]
fn assert_between_turns(call: &str) {
    assert!(
        !is_in_turn(),
        "`Driver::{call}` was called in a callback, where it would run one callback inside another: \
         call it from the loop that turns"
    );
}
