//! The pool behind its lock. The pool decides under the lock, and a [`Driver`] acts once it is free.
//!
//! This decides the races between a grant, a cancel and a timeout, so the model check compiles it.

use std::time::Instant;

use moorline_pool::{Action, Grant, Leased, Pool, Refusal, Types, WaiterId};

use crate::sync::Mutex;

pub(super) struct SharedPool<T: Types>(Mutex<Pool<T>>);

/// Whoever carries out what the pool decides.
pub(super) trait Driver<T: Types> {
    /// Lends `decide` an empty list, and then does what that has put there.
    fn perform_after<R>(&self, decide: impl FnOnce(&mut Vec<Action<T>>) -> R) -> R;

    /// Records that `waiter` is in the queue. Returns false if it has been cancelled. This runs under
    /// the lock.
    fn note_queued(&self, waiter: &T::Waiter, id: WaiterId) -> bool;

    fn handle_granted(&self, grant: Grant<T::Handle>, waiter: T::Waiter);

    /// A cancel has taken `waiter` out of the queue.
    fn handle_withdrawn(&self, waiter: T::Waiter);
}

impl<T: Types> SharedPool<T> {
    pub(super) fn new(pool: Pool<T>) -> Self {
        Self(Mutex::new(pool))
    }

    pub(super) fn read<R>(&self, look: impl FnOnce(&Pool<T>) -> R) -> R {
        look(&self.0.lock())
    }

    /// As `read`, for one of many in a row. A plain unlock would let the caller take the lock again
    /// ahead of a reactor that waits for it.
    pub(super) fn read_page<R>(&self, look: impl FnOnce(&Pool<T>) -> R) -> R {
        let pool = self.0.lock();
        let page = look(&pool);
        crate::sync::unlock_fair(pool);
        page
    }

    pub(super) fn change<R>(
        &self,
        driver: &impl Driver<T>,
        change: impl FnOnce(&mut Pool<T>, &mut Vec<Action<T>>) -> R,
    ) -> R {
        driver.perform_after(|actions| change(&mut self.0.lock(), actions))
    }

    /// Lets `ask` put a waiter into the pool. The waiter comes back here only if it is refused.
    pub(super) fn enter(
        &self,
        driver: &impl Driver<T>,
        now: Instant,
        ask: impl FnOnce(&mut Pool<T>, &mut Vec<Action<T>>) -> Leased<T>,
    ) -> Result<(), (T::Waiter, Refusal)> {
        let (leased, is_cancelled) = self.change(driver, |pool, actions| {
            let leased = ask(pool, actions);
            // Outside the lock, this could overwrite the place that a quick grant has led to.
            let is_cancelled = match leased {
                Leased::Queued(id) => pool.waiter(id).is_some_and(|it| !driver.note_queued(it, id)),
                Leased::Granted(..) | Leased::Refused(..) => false,
            };
            (leased, is_cancelled)
        });
        match leased {
            Leased::Granted(grant, waiter) => driver.handle_granted(grant, waiter),
            Leased::Queued(id) if is_cancelled => self.withdraw(driver, id, now),
            Leased::Queued(_) => {}
            Leased::Refused(refusal, waiter) => return Err((waiter, refusal)),
        }
        Ok(())
    }

    /// Cancels a waiter. If it has left the queue, whoever took it will see the signal.
    pub(super) fn withdraw(&self, driver: &impl Driver<T>, id: WaiterId, now: Instant) {
        if let Some(waiter) = self.change(driver, |pool, actions| pool.cancel(id, now, actions)) {
            driver.handle_withdrawn(waiter);
        }
    }
}
