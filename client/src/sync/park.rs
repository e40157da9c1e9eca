//! Waits on the calling thread for anything that can be polled.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};

/// The caller must have checked that this thread is no reactor.
pub(crate) fn block_on<T>(mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
    let waker = WAKER.try_with(Waker::clone).unwrap_or_else(|_| new_waker());
    loop {
        match poll(&waker) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn new_waker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}

thread_local! {
    /// Kept, so that a wait allocates nothing.
    static WAKER: Waker = new_waker();
}
