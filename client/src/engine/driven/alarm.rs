//! The waker of a call that blocks by turning a reactor.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Wake, Waker};

use moorline_reactor::Sender;

use crate::engine::shared::Mail;

/// Counts its wakes, and ends the reactor's sleep. During a turn that costs no system call.
///
/// Blocking calls nest, and each keeps the count that it last saw. A flag that the inner call
/// cleared would lose the outer one's wake.
pub(super) struct Alarm {
    bell: Arc<Bell>,
    waker: Waker,
}

impl Alarm {
    pub(super) fn new(reactor: Sender<Mail>) -> Self {
        let bell = Arc::new(Bell { wakes: AtomicUsize::new(0), reactor });
        Self { waker: bell.clone().into(), bell }
    }

    pub(super) fn waker(&self) -> &Waker {
        &self.waker
    }

    pub(super) fn wakes(&self) -> usize {
        self.bell.wakes.load(Acquire)
    }

    pub(super) fn wake_reactor(&self) {
        self.bell.reactor.wake();
    }
}

struct Bell {
    wakes: AtomicUsize,
    reactor: Sender<Mail>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wakes.fetch_add(1, Release);
        self.reactor.wake();
    }
}
