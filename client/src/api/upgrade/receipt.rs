//! Tells the writer of a stream how much of its bytes the kernel has, or why it will get no more.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Poll, Waker};

use crate::message::Error;
use crate::request::Handle;
use crate::sync::{Mutex, wake_soon};

#[derive(Default)]
pub(super) struct Receipt {
    state: Mutex<State>,
    is_dropped: AtomicBool,
}

#[derive(Default)]
struct State {
    sent: u64,
    failure: Option<Error>,
    /// Who waits, and for how many bytes.
    waiter: Option<(Waker, u64)>,
}

impl Receipt {
    /// Ready once `bytes` have been sent in all, or never will be.
    pub(super) fn poll_sent(&self, bytes: u64, waker: &Waker) -> Poll<Result<(), Error>> {
        // A waker is the user's code, so it is cloned and dropped with the lock released.
        let waker = waker.clone();
        let mut state = self.state.lock();
        if state.sent >= bytes {
            return Poll::Ready(Ok(()));
        }
        if let Some(error) = &state.failure {
            return Poll::Ready(Err(error.clone()));
        }
        let _earlier = state.waiter.replace((waker, bytes));
        drop(state);
        Poll::Pending
    }

    pub(super) fn set_sent(&self, sent: u64) {
        self.change(|state| state.sent = sent);
    }

    /// The first failure stands.
    pub(super) fn fail(&self, error: &Error) {
        self.change(|state| _ = state.failure.get_or_insert_with(|| error.clone()));
    }

    pub(super) fn is_dropped(&self) -> bool {
        self.is_dropped.load(Acquire)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let (sent, has_failed) = (state.sent, state.failure.is_some());
        let waiter = state.waiter.take_if(|(_, awaited)| has_failed || sent >= *awaited);
        drop(state);
        if let Some((waker, _)) = waiter {
            wake_soon(waker);
        }
    }
}

/// What the two halves of a stream share. Its drop tells the reactor that both are gone.
pub(super) struct Grip {
    pub(super) receipt: Arc<Receipt>,
    pub(super) handle: Handle,
}

impl Drop for Grip {
    fn drop(&mut self) {
        self.receipt.is_dropped.store(true, Release);
        self.handle.leave_unread();
    }
}
