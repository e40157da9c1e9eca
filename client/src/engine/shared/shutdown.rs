//! How the engine closes, and its threads end. [`Lifecycle`](super::Lifecycle) says when.

use std::time::{Duration, Instant};

use super::{Engine, Mail};
use crate::message::Error;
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
        if !self.threads.wait_until_told_to_end(grace) {
            self.lifecycle.seal();
            self.close_pool();
            self.mailboxes.post_to_all(|| Mail::Abort);
        }
        self.threads.join();
        for dial in self.dials.ids() {
            self.fail_dial(dial, Error::shutdown());
        }
        Ok(())
    }

    /// The last request and lease have ended.
    pub(super) fn stop(&self) {
        self.close_pool();
        self.mailboxes.post_to_all(|| Mail::Stop);
        self.dials.stop();
        self.readers.stop();
        self.threads.note_told_to_end();
    }

    fn close_pool(&self) {
        let now = Instant::now();
        while !self.change_pool(|pool, actions| pool.close(now, actions)) {}
    }
}
