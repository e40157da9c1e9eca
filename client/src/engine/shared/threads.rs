//! The reactors' threads, for a shutdown to wait on.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(in crate::engine) struct Threads {
    handles: Mutex<Vec<JoinHandle<()>>>,
    are_told_to_end: Mutex<bool>,
    told: Condvar,
}

impl Threads {
    pub(in crate::engine) fn adopt(&self, thread: JoinHandle<()>) {
        self.handles.lock().push(thread);
    }

    pub(super) fn note_told_to_end(&self) {
        *self.are_told_to_end.lock() = true;
        self.told.notify_all();
    }

    /// Returns false if they have not been told within `limit`.
    pub(super) fn wait_until_told_to_end(&self, limit: Duration) -> bool {
        let mut are_told = self.are_told_to_end.lock();
        let not_yet = |are_told: &mut bool| !*are_told;
        match Instant::now().checked_add(limit) {
            Some(end) => _ = self.told.wait_while_until(&mut are_told, not_yet, end),
            None => self.told.wait_while(&mut are_told, not_yet),
        }
        *are_told
    }

    pub(super) fn join(&self) {
        // The lock is held throughout, so that a second caller waits too.
        for thread in self.handles.lock().drain(..) {
            if thread.join().is_err() {
                log::error!("a reactor thread had panicked");
            }
        }
    }
}
