//! Keeps a panic in the user's code from taking a reactor with it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use crate::message::Error;

/// Runs code that may be the user's, and turns its panic into an error.
pub(crate) fn catch<R>(what: &str, run: impl FnOnce() -> R) -> Result<R, Error> {
    HAS_RUN_USER_CODE.set(true);
    catch_own(what, run)
}

/// As [`catch`], for our own code, which calls the user's hooks and logger but tells them no result.
pub(crate) fn catch_own<R>(what: &str, run: impl FnOnce() -> R) -> Result<R, Error> {
    panic::catch_unwind(AssertUnwindSafe(run)).map_err(|payload| {
        // The logger and the payload's drop are the user's code too.
        let reported = panic::catch_unwind(AssertUnwindSafe(move || {
            log::error!("{what} panicked");
            drop(payload);
        }));
        std::mem::forget(reported);
        Error::panicked()
    })
}

/// As [`catch`], where nobody is left to be told. Returns false if it panicked.
pub(crate) fn contain(what: &str, run: impl FnOnce()) -> bool {
    catch(what, run).is_ok()
}

/// Runs `work`, and returns whether it called [`catch`] or [`contain`].
pub(crate) fn notice_user_code(work: impl FnOnce()) -> bool {
    HAS_RUN_USER_CODE.set(false);
    work();
    HAS_RUN_USER_CODE.get()
}

thread_local! {
    static HAS_RUN_USER_CODE: Cell<bool> = const { Cell::new(false) };
}
