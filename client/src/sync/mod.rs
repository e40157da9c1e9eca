//! Hand-offs between threads, and guards around the user's code.
//!
//! Code that decides a race takes its locks and atomics from here, so that the model check can
//! compile the same files against loom's.

pub(crate) mod oneshot;
mod panics;
mod park;
pub(crate) mod pipe;
mod process;
mod sweep;
mod thread_bound;
mod wakes;

pub(crate) use std::sync::atomic::AtomicUsize;

pub(crate) use parking_lot::Mutex;
use parking_lot::MutexGuard;

pub(crate) use self::panics::{catch, catch_own, contain, notice_user_code};
pub(crate) use self::park::{
    block_for, block_on, block_with, forbid_blocking, has_blocker, is_in_turn, refuse_to_block,
    time_left,
};
pub(crate) use self::process::Process;
pub(crate) use self::sweep::push_sweeping;
pub(crate) use self::thread_bound::{ThreadBound, release_bound_memory};
pub(crate) use self::wakes::{Relay, after_waiters, wake_after_callbacks, wake_soon, wake_waiters};

/// Hands the lock straight to a thread that waits for it, if one does.
pub(crate) fn unlock_fair<T>(guard: MutexGuard<'_, T>) {
    MutexGuard::unlock_fair(guard);
}
