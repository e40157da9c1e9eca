//! The reactors' threads, and the driver that may stand in for one, for a shutdown to wait on.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::sync::{contain, oneshot};

pub(in crate::engine) struct Threads {
    handles: Mutex<Vec<JoinHandle<()>>>,
    /// The reactors, the connecting one included, that have yet to do their last work.
    running: AtomicUsize,
    /// Who is told when the last has. It is `None` from then on.
    watchers: Mutex<Option<Vec<oneshot::Sender<()>>>>,
    pub(super) told_to_end: Latch,
    pub(in crate::engine) driver_stopped: Latch,
    /// Rises as each of a driver's turns begins and ends, so it is odd during one.
    driver_steps: AtomicUsize,
}

impl Threads {
    pub(super) fn new(io_reactors: usize) -> Self {
        Self {
            handles: Mutex::default(),
            running: AtomicUsize::new(io_reactors + 1),
            watchers: Mutex::new(Some(Vec::new())),
            told_to_end: Latch::default(),
            driver_stopped: Latch::default(),
            driver_steps: AtomicUsize::new(0),
        }
    }

    /// The receiver gets its value when the last reactor has ended.
    pub(super) fn watch(&self) -> oneshot::Receiver<()> {
        let (watcher, receiver) = oneshot::channel();
        match &mut *self.watchers.lock() {
            Some(watchers) => watchers.push(watcher),
            None => watcher.send(()),
        }
        receiver
    }

    /// If this reactor is the last, runs `tidy` and tells the watchers.
    pub(super) fn note_ended(&self, tidy: impl FnOnce()) {
        if self.running.fetch_sub(1, AcqRel) > 1 {
            return;
        }
        tidy();
        let watchers = self.watchers.lock().take();
        for watcher in watchers.into_iter().flatten() {
            contain("a waker", || watcher.send(()));
        }
    }

    pub(in crate::engine) fn adopt(&self, thread: JoinHandle<()>) {
        self.handles.lock().push(thread);
    }

    /// A turn begins or ends. Only the driver's thread may call this.
    pub(in crate::engine) fn note_driver_step(&self) {
        self.driver_steps.store(self.driver_steps.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Waits for the driver to stop. Returns false if nobody turns it, as its thread may be waiting
    /// for the caller.
    pub(super) fn wait_for_driver(&self) -> bool {
        loop {
            let steps = self.driver_steps.load(Relaxed);
            if self.driver_stopped.wait(PATIENCE_WITH_DRIVER) {
                return true;
            }
            if steps.is_multiple_of(2) && steps == self.driver_steps.load(Relaxed) {
                return false;
            }
        }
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

/// An event that happens once.
#[derive(Default)]
pub(in crate::engine) struct Latch {
    is_open: Mutex<bool>,
    opened: Condvar,
}

impl Latch {
    pub(in crate::engine) fn open(&self) {
        *self.is_open.lock() = true;
        self.opened.notify_all();
    }

    /// Returns false if it has not opened within `limit`.
    pub(super) fn wait(&self, limit: Duration) -> bool {
        let mut is_open = self.is_open.lock();
        let not_yet = |is_open: &mut bool| !*is_open;
        match Instant::now().checked_add(limit) {
            Some(end) => _ = self.opened.wait_while_until(&mut is_open, not_yet, end),
            None => self.opened.wait_while(&mut is_open, not_yet),
        }
        *is_open
    }
}

/// Far longer than an event loop goes without a turn that is due.
const PATIENCE_WITH_DRIVER: Duration = Duration::from_secs(1);
