//! Holds a mock's reply until the test says.

use std::sync::{Arc, Weak};
use std::task::Waker;

use parking_lot::Mutex;

/// Holds replies until it is opened. It starts shut, stays open once opened, and clones share it.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    is_open: bool,
    held: Vec<Weak<Waker>>,
}

impl Gate {
    /// A gate that is shut.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets every reply go on that waits here, now or later. Any thread may call this.
    pub fn open(&self) {
        let state =
            std::mem::replace(&mut *self.0.lock(), State { is_open: true, held: Vec::new() });
        for waker in state.held.iter().filter_map(Weak::upgrade) {
            waker.wake_by_ref();
        }
    }

    /// Whether it is open. If not, `waker` is woken when it is.
    pub(super) fn admits(&self, waker: &Arc<Waker>) -> bool {
        let (mut state, waker) = (self.0.lock(), Arc::downgrade(waker));
        if !state.is_open && !state.held.iter().any(|held| held.ptr_eq(&waker)) {
            state.held.push(waker);
        }
        state.is_open
    }
}
