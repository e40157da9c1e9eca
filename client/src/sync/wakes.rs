//! Holds a turn's wake-ups back, so that a thread which waits for many responses is woken once.
//!
//! Woken at the first, it would take that one and be asleep again before the second: two context
//! switches for each response, which cost more than the response.

use std::cell::{Cell, RefCell};
use std::task::Waker;

use smallvec::SmallVec;

use super::contain;

/// Wakes `waker` now or, within [`holding_wakes`], at the next release.
pub(crate) fn wake_soon(waker: Waker) {
    if !IS_HOLDING.get() {
        return waker.wake();
    }
    let is_full = HELD.with_borrow_mut(|held| {
        held.push(waker);
        held.len() >= MOST_HELD
    });
    if is_full {
        release_wakes();
    }
}

/// Runs `turn`, and then releases what it has left.
pub(crate) fn holding_wakes<R>(turn: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            release_wakes();
            IS_HOLDING.set(self.0);
        }
    }

    // A turn may run in a thread-local's destructor, after ours has.
    let _restore = Restore(IS_HOLDING.replace(HELD.try_with(|_| ()).is_ok()));
    turn()
}

/// Wakes those that are held, in their order. Call it before work that may take long.
pub(crate) fn release_wakes() {
    // A waker is the user's code, and may lead to further wake-ups.
    while IS_HOLDING.get() && !HELD.with_borrow(SmallVec::is_empty) {
        for waker in HELD.take() {
            contain("a waker", || waker.wake());
        }
    }
}

thread_local! {
    static IS_HOLDING: Cell<bool> = const { Cell::new(false) };
    static HELD: RefCell<SmallVec<[Waker; MOST_HELD]>> = const { RefCell::new(SmallVec::new_const()) };
}

/// So that the first of a long turn's waiters is not late by the whole turn.
const MOST_HELD: usize = 32;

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
        holding_wakes(|| {
            wake_soon(Arc::new(Panics).into());
            wake_soon(count.clone().into());
            assert_eq!(count.0.load(Relaxed), 0);
        });
        assert_eq!(count.0.load(Relaxed), 1);
    }

    #[test]
    fn a_long_turn_wakes_its_first_waiters_on_the_way() {
        let count = Arc::new(Count::default());
        holding_wakes(|| {
            for _ in 0..100 {
                wake_soon(count.clone().into());
            }
            assert_eq!(count.0.load(Relaxed), 96);
        });
        assert_eq!(count.0.load(Relaxed), 100);
    }
}
