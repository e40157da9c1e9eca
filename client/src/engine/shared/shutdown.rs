//! How the engine closes, and its threads end. [`Lifecycle`](super::Lifecycle) says when.
//!
//! There are three steps, each of which includes those before it:
//!
//! | Step | From then on |
//! |---|---|
//! | `close` | only a lease takes new requests |
//! | `stop_sending` | no attempt begins, so whatever is not on a wire fails |
//! | `abort` | no connection is left |

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Engine, Mail};
use crate::engine::Mode;
use crate::engine::driven::resident;
use crate::message::{Error, ErrorKind};
use crate::policy::deadlines::earliest;
use crate::sync::{oneshot, refuse_to_block};

/// How far a shutdown has come.
#[derive(Default)]
pub(super) struct Stopping {
    /// When to abort, if a shutdown that nobody waits for has set a time.
    grace_ends: Mutex<Option<Instant>>,
    has_stopped_sending: AtomicBool,
    is_shutting_down: AtomicBool,
}

impl Engine {
    /// Refuses new requests, except on a lease. It only signals, so any thread may call it.
    pub(crate) fn close(&self) {
        if !self.process.has_forked() {
            self.lifecycle.close(|| self.stop());
        }
    }

    /// Closes, and has what is left failed at `end`. It only signals. The receiver gets its value
    /// when the threads have done their last work.
    pub(crate) fn begin_shutdown(
        &self,
        end: Option<Instant>,
    ) -> Result<oneshot::Receiver<()>, Error> {
        self.process.refuse_if_forked()?;
        self.close_with_streams();
        let mut grace_ends = self.stopping.grace_ends.lock();
        *grace_ends = earliest(*grace_ends, end);
        drop(grace_ends);
        self.watch_grace(Instant::now());
        Ok(self.threads.watch())
    }

    /// A connection may be upgraded behind [`Mail::ShutDown`], so each asks this then.
    pub(in crate::engine) fn is_shutting_down(&self) -> bool {
        self.stopping.is_shutting_down.load(SeqCst)
    }

    /// An upgraded stream outlives its client's drop, but would hold a shutdown for all its grace.
    fn close_with_streams(&self) {
        if !self.stopping.is_shutting_down.swap(true, SeqCst) {
            self.mailboxes.post_to_all(|| Mail::ShutDown);
        }
        self.close();
    }

    /// Aborts if the grace is over. Otherwise the connecting reactor's timer leads here again.
    pub(super) fn watch_grace(&self, now: Instant) {
        let grace_ends = *self.stopping.grace_ends.lock();
        match grace_ends {
            Some(end) if end <= now => self.abort(),
            Some(end) => self.dials.timer_by(end),
            None => {}
        }
    }

    /// Refuses every request, and has those that are on no wire failed. It only signals.
    pub(crate) fn stop_sending(&self) {
        if self.process.has_forked() {
            return;
        }
        self.stopping.has_stopped_sending.store(true, SeqCst);
        self.lifecycle.seal();
        self.close();
        self.close_pool();
        self.mailboxes.post_to_all(|| Mail::StopSending);
    }

    /// A grant may be ahead of [`Mail::StopSending`] in the mailbox, so each attempt asks this first.
    pub(in crate::engine) fn has_stopped_sending(&self) -> bool {
        self.stopping.has_stopped_sending.load(SeqCst)
    }

    /// Closes, fails what is left after `grace`, and waits for the threads.
    pub(crate) fn shutdown(&self, grace: Duration) -> Result<(), Error> {
        self.process.refuse_if_forked()?;
        refuse_to_block("shutdown")?;
        self.close_with_streams();
        if let Some(reactor) = resident(&self.mailboxes) {
            reactor.turn_for(grace);
            reactor.abandon();
            return Ok(());
        }
        if !self.threads.told_to_end.wait(grace) {
            self.abort();
        }
        if self.mailboxes.mode() == Mode::Driven
            && !self.threads.wait_for_driver()
            && !self.lifecycle.has_stopped()
        {
            let message = "the client is shut down, but its driver is not being turned: the requests \
                           that are left complete when it is next turned, or dropped";
            return Err(Error::new(ErrorKind::Shutdown, message));
        }
        self.join_threads();
        Ok(())
    }

    pub(in crate::engine) fn has_stopped(&self) -> bool {
        self.lifecycle.has_stopped()
    }

    /// Refuses every request, and has those that are left failed. It only signals.
    pub(in crate::engine) fn abort(&self) {
        self.stop_sending();
        self.mailboxes.post_to_all(|| Mail::Abort);
    }

    /// The threads must have been told to end.
    pub(in crate::engine) fn join_threads(&self) {
        self.threads.join();
        self.fail_dials();
    }

    /// An IO reactor, or the connecting one, has done its last work.
    pub(in crate::engine) fn note_reactor_ended(&self) {
        self.threads.note_ended(|| self.fail_dials());
    }

    fn fail_dials(&self) {
        for dial in self.dials.ids() {
            self.fail_dial(dial, Error::shutdown());
        }
    }

    /// The last request and lease have ended.
    pub(super) fn stop(&self) {
        self.close_pool();
        self.mailboxes.post_to_all(|| Mail::Stop);
        self.dials.stop();
        self.readers.stop();
        self.threads.told_to_end.open();
    }

    fn close_pool(&self) {
        let now = Instant::now();
        while !self.change_pool(|pool, actions| pool.close(now, actions)) {}
    }
}
