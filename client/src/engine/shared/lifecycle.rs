//! When the threads end: once the engine is closed, and its last request and lease have ended.
//!
//! This decides the race between a send and the last completion, so the model check compiles it.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::sync::AtomicUsize;

/// `ONE` times the number of requests and leases, plus `CLOSED`, `SEALED` and `STOPPED`. In one word,
/// no request can slip in between the last completion and the stop.
///
/// Each method that takes `stop` calls it if that method is the one to end the threads.
#[derive(Default)]
pub(super) struct Lifecycle(AtomicUsize);

/// Whom a request comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Caller {
    Client,
    /// The holder of an explicit lease, who may go on during the grace of a shutdown.
    LeaseHolder,
}

impl Lifecycle {
    /// Counts a request in, until `retire`. Returns false if it is refused.
    #[must_use]
    pub(super) fn enlist(&self, caller: Caller, stop: impl FnOnce()) -> bool {
        let refusing = match caller {
            Caller::Client => CLOSED,
            Caller::LeaseHolder => SEALED,
        };
        let is_taken = self.0.fetch_add(ONE, AcqRel) & refusing == 0;
        if !is_taken {
            self.retire(stop);
        }
        is_taken
    }

    /// Counts a lease or a copy in, until `retire`. The caller must be counted in itself.
    pub(super) fn extend(&self) {
        self.0.fetch_add(ONE, AcqRel);
    }

    pub(super) fn retire(&self, stop: impl FnOnce()) {
        if self.0.fetch_sub(ONE, AcqRel) & CLOSED != 0 {
            self.stop_if_idle(stop);
        }
    }

    /// Refuses new requests, except on a lease.
    pub(super) fn close(&self, stop: impl FnOnce()) {
        self.0.fetch_or(CLOSED, AcqRel);
        self.stop_if_idle(stop);
    }

    /// Refuses requests on a lease too.
    pub(super) fn seal(&self) {
        self.0.fetch_or(SEALED, AcqRel);
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.0.load(Acquire) & STOPPED != 0
    }

    /// If a request has come in meanwhile, this is called again when that retires.
    #[cold]
    fn stop_if_idle(&self, stop: impl FnOnce()) {
        let stopped = |state| (state < STOPPED).then_some(state | SEALED | STOPPED);
        if self.0.fetch_update(AcqRel, Acquire, stopped).is_ok() {
            stop();
        }
    }
}

/// Only requests on a lease are still taken.
const CLOSED: usize = 1;
/// No request is taken.
const SEALED: usize = 2;
/// The threads have been told to end. A state below this has not stopped, and counts nothing.
const STOPPED: usize = 4;
const ONE: usize = 8;
