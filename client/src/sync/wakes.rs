//! Holds a turn's wake-ups back, so that a thread which waits for many responses is woken once.
//!
//! Woken at the first, it would take that one and be asleep again before the second: two context
//! switches for each response, which cost more than the response.
//!
//! Holding them is not enough where the two threads share a core, since the first wake-up of a batch
//! takes the core from the reactor. So the batch goes through a [`Relay`], and the task that was woken
//! first wakes the rest from its own thread. Nothing depends on that: the reactor goes on too.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::Waker;

use crossbeam_channel::{Receiver, Sender};

use super::contain;

/// The wakers that a client's reactors have released, and that nobody has woken yet.
pub(crate) struct Relay {
    sender: Sender<Waker>,
    receiver: Receiver<Waker>,
}

impl Relay {
    /// Runs `turn`, in which [`wake_soon`] holds, and then releases what is left.
    pub(crate) fn hold<R>(&self, turn: impl FnOnce() -> R) -> R {
        struct Restore<'a> {
            relay: &'a Relay,
            was_holding: bool,
        }

        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.relay.release();
                IS_HOLDING.set(self.was_holding);
            }
        }

        // A turn may run in a thread-local's destructor, after ours has.
        let can_hold = HELD.try_with(|_| ()).is_ok();
        let _restore = Restore { relay: self, was_holding: IS_HOLDING.replace(can_hold) };
        turn()
    }

    /// Wakes those that this thread holds. Call it before work that may take long.
    pub(crate) fn release(&self) {
        // A waker is the user's code, and may lead to further wake-ups.
        while let Some(first) = next_held() {
            while let Some(waker) = next_held() {
                if let Err(full) = self.sender.try_send(waker) {
                    wake(full.into_inner());
                }
            }
            wake(first);
            self.help();
        }
    }

    /// Releases a large batch, so that its first waiter is not late by the whole of a long turn.
    pub(crate) fn release_if_many(&self) {
        if held() >= MANY {
            self.release();
        }
    }

    /// Wakes whoever has been released. Any thread may call this.
    pub(crate) fn help(&self) {
        while !self.receiver.is_empty()
            && let Ok(waker) = self.receiver.try_recv()
        {
            wake(waker);
        }
    }
}

impl Default for Relay {
    fn default() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(RELAYED);
        Self { sender, receiver }
    }
}

/// Wakes `waker` now or, within [`Relay::hold`], at the next release or [`wake_waiters`].
pub(crate) fn wake_soon(waker: Waker) {
    HOLDS_A_WAITER.set(IS_HOLDING.get());
    wake_after_callbacks(waker);
}

/// As [`wake_soon`], for one of our own threads, which many callbacks in a row may give work.
pub(crate) fn wake_after_callbacks(waker: Waker) {
    if IS_HOLDING.get() {
        HELD.with_borrow_mut(|held| held.push_back(waker));
    } else {
        waker.wake();
    }
}

/// Call this before the user's callback or consumer, so that no result which is ready waits for that.
#[inline]
pub(crate) fn wake_waiters() {
    if HOLDS_A_WAITER.get() {
        std::iter::from_fn(next_held).for_each(wake);
    }
}

/// Has `callback` begin with [`wake_waiters`].
#[inline]
pub(crate) fn after_waiters<T>(callback: impl FnOnce(T) + Send) -> impl FnOnce(T) + Send {
    move |result| {
        wake_waiters();
        callback(result);
    }
}

fn held() -> usize {
    if IS_HOLDING.get() { HELD.with_borrow(VecDeque::len) } else { 0 }
}

/// The caller must go on until there is none.
fn next_held() -> Option<Waker> {
    HOLDS_A_WAITER.set(false);
    if IS_HOLDING.get() { HELD.with_borrow_mut(VecDeque::pop_front) } else { None }
}

fn wake(waker: Waker) {
    contain("a waker", || waker.wake());
}

thread_local! {
    static IS_HOLDING: Cell<bool> = const { Cell::new(false) };
    static HOLDS_A_WAITER: Cell<bool> = const { Cell::new(false) };
    static HELD: RefCell<VecDeque<Waker>> = const { RefCell::new(VecDeque::new()) };
}

/// About 100 µs of responses over HTTP/1.1.
const MANY: usize = 32;
/// One read can end all the streams of a connection.
const RELAYED: usize = 256;

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;
    use std::task::Wake;

    use super::*;

    #[derive(Default)]
    struct Count(AtomicUsize);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    struct Panics;

    impl Wake for Panics {
        fn wake(self: Arc<Self>) {
            panic!("as a user's waker may");
        }
    }

    #[test]
    fn a_waker_that_panics_costs_no_other_its_wake_up() {
        let count = Arc::new(Count::default());
        Relay::default().hold(|| {
            wake_soon(Arc::new(Panics).into());
            wake_soon(count.clone().into());
            assert_eq!(count.0.load(Relaxed), 0);
        });
        assert_eq!(count.0.load(Relaxed), 1);
    }

    #[test]
    fn a_batch_of_any_size_is_woken_with_no_help() {
        for size in [1, 2, RELAYED + 1, RELAYED * 3] {
            let count = Arc::new(Count::default());
            Relay::default().hold(|| (0..size).for_each(|_| wake_soon(count.clone().into())));
            assert_eq!(count.0.load(Relaxed), size);
        }
    }

    #[test]
    fn the_first_to_be_woken_can_wake_the_rest_while_the_reactor_stands_still() {
        struct Preempts(Arc<Relay>, Arc<Count>, AtomicUsize);

        impl Wake for Preempts {
            fn wake(self: Arc<Self>) {
                std::thread::scope(|scope| _ = scope.spawn(|| self.0.help()));
                self.2.store(self.1.0.load(Relaxed), Relaxed);
            }
        }

        let (relay, count) = (Arc::new(Relay::default()), Arc::new(Count::default()));
        let first = Arc::new(Preempts(relay.clone(), count.clone(), AtomicUsize::new(0)));
        relay.hold(|| {
            wake_soon(first.clone().into());
            (0..10).for_each(|_| wake_soon(count.clone().into()));
        });
        assert_eq!((first.2.load(Relaxed), count.0.load(Relaxed)), (10, 10));
    }
}
