//! Waits with a bound, so that a hang becomes a failure.

use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

/// How long a test waits for something that should happen at once. Only a failing test waits it
/// out.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// `count` milliseconds.
pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Waits until `condition` holds, and panics after [`PATIENCE`].
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition did not hold within {PATIENCE:?}");
        thread::sleep(ms(1));
    }
}

/// Runs a future on this thread, and panics after [`PATIENCE`].
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    block_on_within(PATIENCE, future).expect("the future was not woken in time")
}

/// Runs a future on this thread, and drops it after `limit`.
///
/// The future is polled again only when it was woken, so a lost wake-up shows as `None`.
pub fn block_on_within<F: IntoFuture>(limit: Duration, future: F) -> Option<F::Output> {
    let start = Instant::now();
    let mut future = pin!(future.into_future());
    loop {
        let woken = Gate::new();
        let waker = Waker::from(woken.0.clone());
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        if !woken.opens_within(limit.saturating_sub(start.elapsed())) {
            return None;
        }
    }
}

/// Starts a blocking call on another thread, and returns a bounded wait for its result.
pub fn background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl FnOnce() -> T {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()).ok());
    move || receiver.recv_timeout(PATIENCE).expect("the thread's result")
}

/// An event that happens once: it starts shut, and stays open once opened. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<Latch>);

impl Gate {
    /// A shut gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets every present and future waiter through.
    pub fn open(&self) {
        self.0.wake_by_ref();
    }

    /// Whether it has been opened.
    pub fn is_open(&self) -> bool {
        *self.0.open.lock().unwrap()
    }

    /// Waits until it is open, and panics after [`PATIENCE`].
    #[track_caller]
    pub fn wait(&self) {
        assert!(self.opens_within(PATIENCE), "the gate stayed shut for {PATIENCE:?}");
    }

    /// Waits at most `limit`, and tells whether it is open.
    pub fn opens_within(&self, limit: Duration) -> bool {
        let open = self.0.open.lock().unwrap();
        *self.0.opened.wait_timeout_while(open, limit, |open| !*open).unwrap().0
    }
}

/// A count of bytes that another thread raises.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<AtomicUsize>);

impl Progress {
    /// Raises the count.
    pub fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes, SeqCst);
    }

    /// The count.
    pub fn now(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// The count, once it has begun and then stood still for a while.
    pub fn at_rest(&self) -> usize {
        eventually(|| {
            let before = self.now();
            thread::sleep(ms(100));
            before > 0 && before == self.now()
        });
        self.now()
    }
}

/// Not parking_lot's: its table of waiting threads outlives them in the child of a `fork`.
#[derive(Debug, Default)]
struct Latch {
    open: Mutex<bool>,
    opened: Condvar,
}

impl Wake for Latch {
    fn wake(self: Arc<Self>) {
        *self.open.lock().unwrap() = true;
        self.opened.notify_all();
    }
}
