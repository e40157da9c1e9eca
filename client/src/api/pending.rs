//! A result that is on its way.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use crate::message::{Delivery, Error, Info, Phase};
use crate::request::Handle;
use crate::sync::{block_for, block_on, has_blocker, oneshot, refuse_to_block};

/// A response, lease or warm-up that is under way. [`wait`](Self::wait) for it, or `.await` it on
/// any executor.
///
/// The work has begun already, and goes on whether or not the `Pending` is polled. Dropping the
/// `Pending` cancels the work.
///
/// A poll may wake other tasks that wait on the same client, as a send on a channel would. So hold no
/// lock across a poll that one of your wakers takes.
///
/// ```no_run
/// # async fn demo(client: moorline::Client, url: &str) -> Result<(), moorline::Error> {
/// let [first, second, third] = [url; 3].map(|url| client.get(url).send());
/// let response = first.wait()?; // blocks this thread
/// let response = second.await?; // suspends this task
/// drop(third); // cancels
/// # Ok(()) }
/// ```
#[must_use = "dropping this cancels the request"]
pub struct Pending<T>(State<T>);

enum State<T> {
    Waiting(oneshot::Receiver<Result<T, Error>>, Handle),
    Refused(Error),
    /// The same, once the thread's drivers have had a turn.
    RefusedAndYielded(Error),
    Taken,
}

/// The engine's end of a [`Pending`].
pub(super) type Promise<T> = oneshot::Sender<Result<T, Error>>;

impl<T> Pending<T> {
    #[inline]
    pub(super) fn start(begin: impl FnOnce(Promise<T>) -> Result<Handle, Error>) -> Self {
        let (promise, receiver) = oneshot::channel();
        Self(begin(promise).map_or_else(State::Refused, |handle| State::Waiting(receiver, handle)))
    }

    /// Blocks this thread until the result is there. On the thread of a [`Driver`](crate::Driver), it
    /// turns that meanwhile.
    ///
    /// On a reactor, as in a callback, `wait` cancels the request and fails with
    /// [`ErrorKind::BlockingOnReactor`](crate::ErrorKind::BlockingOnReactor), unless the result is
    /// there already.
    pub fn wait(mut self) -> Result<T, Error> {
        match refuse_to_block("wait") {
            Ok(()) => block_on(|waker| self.take_or_yield(waker)),
            Err(error) => self.take_or_cancel(error),
        }
    }

    /// Blocks this thread until the result is there, for at most `timeout`. After `None` the work
    /// goes on: wait again, `.await` it, or drop the `Pending` to cancel it.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # let client = moorline::Client::new()?;
    /// let mut report = client.get("https://example.com/report").send();
    /// let response = loop {
    ///     match report.wait_timeout(Duration::from_secs(1)) {
    ///         Some(result) => break result?,
    ///         None => eprintln!("still waiting"),
    ///     }
    /// };
    /// # Ok::<(), moorline::Error>(())
    /// ```
    ///
    /// Drivers and reactors are treated as by [`wait`](Self::wait). A zero `timeout` never blocks, so
    /// it works on a reactor too.
    ///
    /// # Panics
    ///
    /// If the result has been taken before.
    #[must_use = "this may be the result, which is given only once"]
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<T, Error>> {
        match refuse_to_block("wait_timeout") {
            Ok(()) if matches!(self.0, State::Refused(_)) => {
                Some(block_on(|waker| self.take_or_yield(waker)))
            }
            Ok(()) => block_for(timeout, |waker| self.take(waker)),
            Err(_) if timeout.is_zero() => self.take_now(),
            Err(error) => Some(self.take_or_cancel(error)),
        }
    }

    /// Cancels the request only if none of it has been sent, and tells at once whether that is so, as
    /// [`Handle::cancel_if_unsent`] does. A request that was refused at the start is unsent. Once the
    /// result has been taken, this returns false.
    #[must_use = "after false the request goes on"]
    pub fn cancel_if_unsent(&self) -> bool {
        match &self.0 {
            State::Waiting(_, handle) => handle.cancel_if_unsent(),
            State::Refused(_) | State::RefusedAndYielded(_) => true,
            State::Taken => false,
        }
    }

    /// A handle with which any thread can cancel the work, or `None` if the work was refused at the
    /// start or its result has been taken.
    pub fn handle(&self) -> Option<Handle> {
        match &self.0 {
            State::Waiting(_, handle) => Some(handle.clone()),
            State::Refused(_) | State::RefusedAndYielded(_) | State::Taken => None,
        }
    }

    /// The result if it is there, and otherwise `refusal`, for a caller that may not block.
    fn take_or_cancel(&mut self, refusal: Error) -> Result<T, Error> {
        self.take_now().unwrap_or_else(|| {
            let delivery =
                self.handle().map_or(Delivery::NotSent, |it| it.cancel_and_guess_delivery());
            self.0 = State::Taken;
            Err(refusal.with_context(Phase::Queue, delivery, Info::default()))
        })
    }

    fn take_now(&mut self) -> Option<Result<T, Error>> {
        match self.take(Waker::noop()) {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        }
    }

    /// On a driver's thread a refusal comes after one turn. A loop that tries again would otherwise
    /// never let the queue drain.
    fn take_or_yield(&mut self, waker: &Waker) -> Poll<Result<T, Error>> {
        if let State::Refused(error) = &self.0
            && has_blocker()
        {
            self.0 = State::RefusedAndYielded(error.clone());
            waker.wake_by_ref();
            return Poll::Pending;
        }
        self.take(waker)
    }

    fn take(&mut self, waker: &Waker) -> Poll<Result<T, Error>> {
        let result = match &self.0 {
            State::Waiting(receiver, handle) => match handle.process().refuse_if_forked() {
                Ok(()) => ready!(receiver.poll(waker)).unwrap_or_else(|_| Err(Error::panicked())),
                // The parent goes on with the request.
                Err(error) => {
                    Err(error.with_context(Phase::Queue, Delivery::MaybeSent, Info::default()))
                }
            },
            State::Refused(error) | State::RefusedAndYielded(error) => Err(error.clone()),
            State::Taken => panic!(
                "a `moorline::Pending` was waited for or polled after it had given its result"
            ),
        };
        self.0 = State::Taken;
        Poll::Ready(result)
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let State::Waiting(_, handle) = &self.0 {
            handle.help_to_wake();
        }
        self.get_mut().take_or_yield(cx.waker())
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        if let State::Waiting(_, handle) = &self.0 {
            handle.cancel();
        }
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
