//! Keeps a panic in the user's code from taking a reactor with it.

use std::panic::{self, AssertUnwindSafe};

/// Runs code that may be the user's. Returns false if it panicked.
#[inline]
pub(crate) fn contain(what: &str, run: impl FnOnce()) -> bool {
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(run)) else { return true };
    // The logger and the payload's drop are the user's code too.
    let reported = panic::catch_unwind(AssertUnwindSafe(move || {
        log::error!("{what} panicked");
        drop(payload);
    }));
    std::mem::forget(reported);
    false
}
