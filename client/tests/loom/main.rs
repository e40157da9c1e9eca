//! Checks the client's own code for races, under every interleaving that loom finds.
//!
//! The files below are the real ones. They take their locks and atomics from `crate::sync`, which is
//! loom's here.

mod hand_offs;
mod hedges;
mod races;
mod stopping;

#[path = "../../src/engine/shared/lifecycle.rs"]
mod lifecycle;
#[path = "../../src/sync/oneshot.rs"]
mod oneshot;
#[path = "../../src/sync/pipe.rs"]
#[expect(dead_code, reason = "its plain getters decide no race")]
mod pipe;
#[path = "../../src/request/race.rs"]
#[expect(dead_code, reason = "`has_lost` decides only how a connection is kept")]
mod race;
#[path = "../../src/engine/shared/shared_pool.rs"]
#[expect(dead_code, reason = "`read_page` decides no race")]
mod shared_pool;
#[path = "../../src/request/signals.rs"]
mod signals;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use loom::model;
use loom::sync::Condvar;

use crate::sync::{Mutex, Process, wake_soon};

mod sync {
    pub(crate) use loom::sync::atomic::AtomicUsize;
    pub(crate) use std::mem::drop as unlock_fair;

    /// No thread of the model is in a reactor's turn, so none holds a wake-up back.
    pub(crate) fn wake_soon(waker: std::task::Waker) {
        waker.wake();
    }

    /// loom's mutex, with parking_lot's `lock`.
    #[derive(Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }

    #[derive(Default)]
    pub(crate) struct Process(());

    impl Process {
        pub(crate) fn has_forked(&self) -> bool {
            false
        }
    }
}

/// A lost wake-up leaves this asleep for ever, which loom reports as a deadlock.
fn block_on<T>(mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
    loop {
        let bell = Arc::new(Bell::default());
        match poll(&bell.clone().into()) {
            Poll::Ready(value) => return value,
            Poll::Pending => bell.wait(),
        }
    }
}

/// A waker that a thread can sleep on.
#[derive(Default)]
struct Bell {
    is_rung: Mutex<bool>,
    rung: Condvar,
}

impl Bell {
    fn wait(&self) {
        let mut is_rung = self.is_rung.lock();
        while !*is_rung {
            is_rung = self.rung.wait(is_rung).unwrap();
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        *self.is_rung.lock() = true;
        self.rung.notify_one();
    }
}

/// The distinct results of `scene` over all interleavings, in order. Asserting them shows that each
/// racer does win sometimes.
fn outcomes<T: Ord + Send + 'static>(scene: fn() -> T) -> Vec<T> {
    let seen = Arc::new(std::sync::Mutex::new(BTreeSet::new()));
    let record = seen.clone();
    model(move || {
        let outcome = scene();
        record.lock().unwrap().insert(outcome);
    });
    std::mem::take(&mut *seen.lock().unwrap()).into_iter().collect()
}
