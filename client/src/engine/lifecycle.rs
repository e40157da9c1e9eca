//! When the threads end: once the engine is closed, and its last request and lease have ended.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Engine;
use super::mail::{Mail, refuse_to_block};
use crate::message::Error;

#[derive(Default)]
pub(super) struct Lifecycle {
    /// `REQUEST` times the number of requests and leases, plus `CLOSED` and `SEALED`. In one word,
    /// no request can slip in between the last completion and the stop.
    state: AtomicUsize,
    stopped: Mutex<bool>,
    stop_event: Condvar,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Lifecycle {
    pub(super) fn adopt(&self, thread: JoinHandle<()>) {
        self.threads.lock().push(thread);
    }
}

/// Keeps the threads running for an explicit lease, as a ticket does for a request.
pub(super) struct LeaseHold(Arc<Engine>);

impl LeaseHold {
    /// The caller must hold a ticket, so that the engine has not stopped.
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        engine.lifecycle.state.fetch_add(REQUEST, AcqRel);
        Self(engine)
    }
}

impl Drop for LeaseHold {
    fn drop(&mut self) {
        self.0.retire();
    }
}

impl Engine {
    /// Refuses new requests, except on a lease. It only signals, so any thread may call it.
    pub(crate) fn close(&self) {
        if !self.process.has_forked() {
            self.lifecycle.state.fetch_or(CLOSED, AcqRel);
            self.stop_if_idle();
        }
    }

    /// Closes, fails what is left after `grace`, and waits for the threads.
    pub(crate) fn shutdown(&self, grace: Duration) -> Result<(), Error> {
        self.process.refuse_if_forked()?;
        refuse_to_block("shutdown")?;
        self.close();
        if !self.wait_until_stopped(grace) {
            self.lifecycle.state.fetch_or(SEALED, AcqRel);
            self.close_pool();
            self.tell_reactors(|| Mail::Abort);
        }
        // The lock is held throughout, so that a second caller waits too.
        for thread in self.lifecycle.threads.lock().drain(..) {
            if thread.join().is_err() {
                log::error!("a reactor thread had panicked");
            }
        }
        for dial in self.dials.ids() {
            self.fail_dial(dial, Error::shutdown());
        }
        Ok(())
    }

    /// Counts a request in, until [`retire`](Self::retire).
    #[inline]
    pub(super) fn enlist(&self, is_on_lease: bool) -> Result<(), Error> {
        self.process.refuse_if_forked()?;
        let refusing = if is_on_lease { SEALED } else { CLOSED };
        if self.lifecycle.state.fetch_add(REQUEST, AcqRel) & refusing == 0 {
            return Ok(());
        }
        self.retire();
        Err(Error::shutdown())
    }

    #[inline]
    pub(super) fn retire(&self) {
        if self.lifecycle.state.fetch_sub(REQUEST, AcqRel) & CLOSED != 0 {
            self.stop_if_idle();
        }
    }

    pub(super) fn has_stopped(&self) -> bool {
        *self.lifecycle.stopped.lock()
    }

    /// If a request has come in meanwhile, this is called again when it retires.
    #[cold]
    fn stop_if_idle(&self) {
        let seal = |state| (state < REQUEST).then_some(state | SEALED);
        if self.lifecycle.state.fetch_update(AcqRel, Acquire, seal).is_ok() {
            self.stop();
        }
    }

    fn stop(&self) {
        if std::mem::replace(&mut *self.lifecycle.stopped.lock(), true) {
            return;
        }
        self.close_pool();
        self.tell_reactors(|| Mail::Stop);
        self.dialer.stop();
        self.readers.stop();
        self.lifecycle.stop_event.notify_all();
    }

    fn wait_until_stopped(&self, grace: Duration) -> bool {
        let mut stopped = self.lifecycle.stopped.lock();
        let (event, running) = (&self.lifecycle.stop_event, |stopped: &mut bool| !*stopped);
        match Instant::now().checked_add(grace) {
            Some(end) => _ = event.wait_while_until(&mut stopped, running, end),
            None => event.wait_while(&mut stopped, running),
        }
        *stopped
    }

    fn tell_reactors(&self, mail: fn() -> Mail) {
        (0..self.reactors.len()).for_each(|reactor| self.post(reactor, mail()));
    }
}

/// Only requests on a lease are still taken.
const CLOSED: usize = 1;
/// No request is taken.
const SEALED: usize = 2;
const REQUEST: usize = 4;
