//! Hands one value from a reactor to whoever waits for it.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::{Mutex, wake_soon};

pub(crate) fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let slot = Arc::new(Mutex::new(Slot::Empty(None)));
    (Sender(Some(slot.clone())), Receiver(slot))
}

/// A sender lets go of the slot when it fills it.
pub(crate) struct Sender<T>(Option<Arc<Mutex<Slot<T>>>>);

/// The sender was dropped without a value.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Abandoned;

impl<T> Sender<T> {
    pub(crate) fn send(mut self, value: T) {
        self.fill(Ok(value));
    }

    fn fill(&mut self, result: Result<T, Abandoned>) {
        let Some(slot) = self.0.take() else { return };
        let before = mem::replace(&mut *slot.lock(), Slot::Filled(result));
        // A waker is the user's code, so it runs with the lock released.
        if let Slot::Empty(Some(waker)) = before {
            wake_soon(waker);
        }
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.fill(Err(Abandoned));
    }
}

pub(crate) struct Receiver<T>(Arc<Mutex<Slot<T>>>);

impl<T> Receiver<T> {
    /// Takes the value if it is there. Otherwise `waker`, and no earlier one, is woken when it is.
    pub(crate) fn poll(&self, waker: &Waker) -> Poll<Result<T, Abandoned>> {
        let waiting = Slot::Empty(Some(waker.clone()));
        let before = mem::replace(&mut *self.0.lock(), waiting);
        match before {
            Slot::Filled(result) => Poll::Ready(result),
            Slot::Empty(_) => Poll::Pending,
        }
    }
}

enum Slot<T> {
    Empty(Option<Waker>),
    Filled(Result<T, Abandoned>),
}
