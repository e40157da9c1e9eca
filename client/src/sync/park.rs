//! Waits on the calling thread for anything that can be polled.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::message::{Error, ErrorKind};

/// Runs `turn`, in which [`refuse_to_block`] fails.
pub(crate) fn forbid_blocking<R>(turn: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_IN_TURN.set(self.0);
        }
    }

    let _restore = Restore(IS_IN_TURN.replace(true));
    turn()
}

/// Whether this thread is in the turn of any client's reactor.
pub(crate) fn is_in_turn() -> bool {
    IS_IN_TURN.get()
}

/// Fails in the turn of any client's reactor, which may be what the caller would wait for.
pub(crate) fn refuse_to_block(call: &str) -> Result<(), Error> {
    if !is_in_turn() {
        return Ok(());
    }
    let message = format!("`{call}` blocks, so it cannot be called on a reactor, as in a callback");
    Err(Error::new(ErrorKind::BlockingOnReactor, message))
}

/// A way to block that does work meanwhile. It calls `poll` until that returns true or `end`
/// has passed, or gives up.
type Blocker = fn(end: Option<Instant>, poll: &mut dyn FnMut(&Waker) -> bool);

/// From now on this thread parks only when `blocker` has given up.
pub(crate) fn block_with(blocker: Blocker) {
    BLOCKER.set(Some(blocker));
}

pub(crate) fn has_blocker() -> bool {
    BLOCKER.get().is_some()
}

/// The caller must have asked [`refuse_to_block`].
pub(crate) fn block_on<T>(poll: impl FnMut(&Waker) -> Poll<T>) -> T {
    block_until(None, poll).expect("a wait without an end has a result")
}

/// As [`block_on`], for at most `limit`. It polls once more when that is up.
pub(crate) fn block_for<T>(limit: Duration, poll: impl FnMut(&Waker) -> Poll<T>) -> Option<T> {
    block_until(Instant::now().checked_add(limit), poll)
}

/// How long it is until `end`, if there is one.
pub(crate) fn time_left(end: Option<Instant>) -> Option<Duration> {
    end.map(|end| end.saturating_duration_since(Instant::now()))
}

fn block_until<T>(end: Option<Instant>, mut poll: impl FnMut(&Waker) -> Poll<T>) -> Option<T> {
    if let Some(blocker) = BLOCKER.get() {
        let mut state = Poll::Pending;
        blocker(end, &mut |waker| {
            state = poll(waker);
            state.is_ready()
        });
        if let Poll::Ready(value) = state {
            return Some(value);
        }
    }
    let waker = WAKER.try_with(Waker::clone).unwrap_or_else(|_| new_waker());
    loop {
        if let Poll::Ready(value) = poll(&waker) {
            return Some(value);
        }
        match time_left(end) {
            None => thread::park(),
            Some(Duration::ZERO) => return None,
            Some(left) => thread::park_timeout(left),
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn new_waker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}

thread_local! {
    static IS_IN_TURN: Cell<bool> = const { Cell::new(false) };
    static BLOCKER: Cell<Option<Blocker>> = const { Cell::new(None) };
    /// Kept, so that a wait allocates nothing.
    static WAKER: Waker = new_waker();
}
