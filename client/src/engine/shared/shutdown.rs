//! How the engine closes, and its threads end. [`Lifecycle`](super::Lifecycle) says when.

use std::time::{Duration, Instant};

use super::{Engine, Mail};
use crate::engine::Mode;
use crate::engine::driven::resident;
use crate::message::{Error, ErrorKind};
use crate::sync::refuse_to_block;

impl Engine {
    /// Refuses new requests, except on a lease. It only signals, so any thread may call it.
    pub(crate) fn close(&self) {
        if !self.process.has_forked() {
            self.lifecycle.close(|| self.stop());
        }
    }

    /// Closes, fails what is left after `grace`, and waits for the threads.
    pub(crate) fn shutdown(&self, grace: Duration) -> Result<(), Error> {
        self.process.refuse_if_forked()?;
        refuse_to_block("shutdown")?;
        self.close();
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
        self.lifecycle.seal();
        self.close();
        self.close_pool();
        self.mailboxes.post_to_all(|| Mail::Abort);
    }

    /// The threads must have been told to end.
    pub(in crate::engine) fn join_threads(&self) {
        self.threads.join();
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
