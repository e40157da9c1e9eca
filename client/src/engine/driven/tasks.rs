//! The futures that a driver polls in its turns.

use std::cell::RefCell;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::AcqRel;
use std::task::{Context, Poll, Wake, Waker};

use moorline_reactor::Sender;
use parking_lot::Mutex;
use slab::Slab;

use crate::engine::shared::Mail;
use crate::sync::{catch, contain};

pub(super) struct Tasks {
    /// A task is out of its slot while it is polled, so that it can spawn others.
    slots: RefCell<Slab<Option<Task>>>,
    woken: Arc<Woken>,
    /// An empty list, kept so that a round allocates nothing.
    spare: RefCell<Vec<usize>>,
}

struct Task {
    future: Pin<Box<dyn Future<Output = ()>>>,
    signal: Arc<Signal>,
    waker: Waker,
}

/// The keys of the tasks to poll. A key that another task has taken over costs that a needless poll.
struct Woken {
    keys: Mutex<Vec<usize>>,
    reactor: Sender<Mail>,
}

/// One task's waker.
struct Signal {
    key: usize,
    /// The key is in the list, or the task has ended.
    is_listed: AtomicBool,
    woken: Arc<Woken>,
}

impl Tasks {
    pub(super) fn new(reactor: Sender<Mail>) -> Self {
        let woken = Arc::new(Woken { keys: Mutex::default(), reactor });
        Self { slots: RefCell::default(), woken, spare: RefCell::default() }
    }

    pub(super) fn spawn(&self, future: Pin<Box<dyn Future<Output = ()>>>) {
        let mut slots = self.slots.borrow_mut();
        let (key, woken) = (slots.vacant_key(), self.woken.clone());
        let signal = Arc::new(Signal { key, is_listed: AtomicBool::new(false), woken });
        signal.wake_by_ref();
        slots.insert(Some(Task { future, waker: signal.clone().into(), signal }));
    }

    pub(super) fn are_any_woken(&self) -> bool {
        !self.slots.borrow().is_empty() && !self.woken.keys.lock().is_empty()
    }

    /// Polls each task that is woken now, once.
    pub(super) fn poll_woken(&self) {
        let mut keys = mem::replace(&mut *self.woken.keys.lock(), self.spare.take());
        for key in keys.drain(..) {
            self.poll(key);
        }
        self.spare.replace(keys);
    }

    /// Lets the tasks see how their requests have ended, and drops those that wait for anything else.
    pub(super) fn finish(&self) {
        // A task's wake-up may still be with another thread, which took it out of the relay.
        for task in self.slots.borrow().iter().filter_map(|(_, task)| task.as_ref()) {
            task.signal.wake_by_ref();
        }
        for _ in 0..LAST_ROUNDS {
            self.poll_woken();
        }
        for (_, task) in self.slots.take() {
            contain("dropping a task", || drop(task));
        }
    }

    fn poll(&self, key: usize) {
        let task = self.slots.borrow_mut().get_mut(key).and_then(Option::take);
        let Some(mut task) = task else { return };
        // A swap, unlike a store, also acquires what a waker wrote that found the task listed.
        task.signal.is_listed.swap(false, AcqRel);
        let mut cx = Context::from_waker(&task.waker);
        if let Ok(Poll::Pending) = catch("a task", || task.future.as_mut().poll(&mut cx)) {
            self.slots.borrow_mut()[key] = Some(task);
            return;
        }
        task.signal.is_listed.swap(true, AcqRel);
        self.slots.borrow_mut().remove(key);
        contain("dropping a task", || drop(task));
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_listed.swap(true, AcqRel) {
            self.woken.keys.lock().push(self.key);
            self.woken.reactor.wake();
        }
    }
}

/// Enough for a long chain of tasks that wake each other, and an end for one that wakes itself.
const LAST_ROUNDS: usize = 256;
