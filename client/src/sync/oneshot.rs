//! Hands one value from a reactor to whoever waits for it.

use std::sync::Arc;
use std::task::{Poll, Waker};

use super::Mutex;

pub(crate) fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let slot = Arc::new(Mutex::new(Slot::Empty(None)));
    (Sender(slot.clone()), Receiver(slot))
}

pub(crate) struct Sender<T>(Arc<Mutex<Slot<T>>>);

impl<T> Sender<T> {
    pub(crate) fn send(self, value: T) {
        let before = std::mem::replace(&mut *self.0.lock(), Slot::Full(value));
        // A waker is the user's code, so it runs with the lock released.
        if let Slot::Empty(Some(waker)) = before {
            waker.wake();
        }
    }
}

pub(crate) struct Receiver<T>(Arc<Mutex<Slot<T>>>);

impl<T> Receiver<T> {
    /// Takes the value if it is there. Otherwise `waker`, and no earlier one, is woken when it is.
    pub(crate) fn poll(&self, waker: &Waker) -> Poll<T> {
        let waiting = Slot::Empty(Some(waker.clone()));
        let before = std::mem::replace(&mut *self.0.lock(), waiting);
        match before {
            Slot::Full(value) => Poll::Ready(value),
            Slot::Empty(_) => Poll::Pending,
        }
    }
}

enum Slot<T> {
    Empty(Option<Waker>),
    Full(T),
}
