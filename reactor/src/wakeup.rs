//! Lets senders wake a reactor only when it sleeps, and only once for each sleep.
//!
//! The reactor raises the flag and then looks at its queue. A sender fills the queue and then looks
//! at the flag. With a fence between the two steps on each side, at least one sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::{AtomicBool, fence};

#[derive(Debug, Default)]
pub(crate) struct SleepFlag(AtomicBool);

impl SleepFlag {
    /// Calls `sleep` unless there is work. Whoever adds work later is told to wake it.
    pub(crate) fn sleep_unless<R>(
        &self,
        has_work: impl FnOnce() -> bool,
        sleep: impl FnOnce() -> R,
    ) -> Option<R> {
        self.raise();
        let result = (!has_work()).then(sleep);
        self.lower();
        result
    }

    /// For a sleep in somebody else's loop. Look for work after this, and sleep only if there is none.
    pub(crate) fn raise(&self) {
        self.0.store(true, Relaxed);
        fence(SeqCst);
    }

    pub(crate) fn lower(&self) {
        self.0.store(false, Relaxed);
    }

    /// Call this after adding work. If it returns true, the caller must wake the reactor.
    pub(crate) fn claim_wake_up(&self) -> bool {
        fence(SeqCst);
        self.0.load(Relaxed) && self.0.compare_exchange(true, false, Relaxed, Relaxed).is_ok()
    }
}
