//! Messages to the IO reactors.
//!
//! What a reactor sends to itself goes through a queue of its own, with no channel and no wake-up.
//! It is handled once the current event has been, so no callback runs inside another. The thread
//! of a driver has such a queue between its turns too.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use moorline_pool::{CloseReason, ConnectionId, Grant};
use moorline_reactor::{Connected, Sender, Token};

use super::{LinePlace, Waiter};
use crate::engine::Mode;
use crate::engine::driven::post_between_turns;
use crate::message::Error;
use crate::request::Request;
use crate::sync::forbid_blocking;

pub(in crate::engine) enum Mail {
    /// A connected socket, which is to live on this reactor.
    Adopt(ConnectionId, Box<Connected>),
    /// The dial of this socket, which is still opening, has ended without it.
    Discard(Token),
    /// A lease on one of this reactor's connections.
    Grant(Grant<Token>, Waiter),
    /// A warm-up has finished.
    Warm(Waiter),
    /// The backoff of a request, or its wait for credentials, is over.
    Retry(Waiter),
    /// A waiter has met an error away from any connection.
    Fail(Waiter, Error),
    /// The pool has dropped this idle connection.
    Close(Token, CloseReason),
    /// A dial that takes the place of a connection closed just before. Coming this way, it starts
    /// after the close.
    Dial(ConnectionId),
    /// The request of this number on this connection has a signal.
    Signal(Token, u64),
    /// A request for an explicit lease.
    Enqueue(Token, Box<Request>, LinePlace),
    /// An explicit lease was dropped.
    Release(Token),
    /// No attempt may begin any more, so explicit leases are of no more use.
    StopSending,
    /// A shutdown has begun, which ends upgraded streams.
    ShutDown,
    /// The grace period of a shutdown is over.
    Abort,
    Stop,
}

pub(in crate::engine) struct Mailboxes {
    reactors: Vec<Sender<Mail>>,
    mode: Mode,
    /// Spreads the mail that belongs to no connection over the reactors.
    next_reactor: AtomicUsize,
    /// Failures on their way. They have left the pool, so `max_pending` does not count them.
    undelivered: AtomicUsize,
}

/// What a reactor has sent to itself and not yet handled, between two of its turns.
#[derive(Default)]
pub(in crate::engine) struct LocalMail(pub(in crate::engine) VecDeque<Mail>);

impl Mailboxes {
    pub(in crate::engine) fn new(reactors: Vec<Sender<Mail>>, mode: Mode) -> Self {
        Self { reactors, mode, next_reactor: AtomicUsize::new(0), undelivered: AtomicUsize::new(0) }
    }

    pub(super) fn mode(&self) -> Mode {
        self.mode
    }

    pub(in crate::engine) fn sender(&self, reactor: usize) -> Sender<Mail> {
        self.reactors[reactor].clone()
    }

    pub(in crate::engine) fn reactor_count(&self) -> usize {
        self.reactors.len()
    }

    pub(super) fn post(&self, reactor: usize, mail: Mail) {
        if self.current_reactor() == Some(reactor) {
            with_local(|queue| queue.push_back(mail));
        } else if self.mode == Mode::Threaded {
            self.post_in_order(reactor, mail);
        } else if let Some(mail) = post_between_turns(self, mail) {
            self.post_in_order(reactor, mail);
        }
    }

    /// Posts through the channel even from the reactor itself, so that nothing is overtaken.
    pub(super) fn post_in_order(&self, reactor: usize, mail: Mail) {
        self.reactors[reactor].send(mail);
    }

    /// Posts from another thread, which must then `wake` the reactor.
    pub(super) fn post_quietly(&self, reactor: usize, mail: Mail) {
        self.reactors[reactor].send_quietly(mail);
    }

    pub(super) fn wake(&self, reactor: usize) {
        self.reactors[reactor].wake();
    }

    pub(super) fn post_to_any(&self, mail: Mail) {
        let next = || self.next_reactor.fetch_add(1, Relaxed) % self.reactors.len();
        self.post(self.current_reactor().unwrap_or_else(next), mail);
    }

    pub(super) fn post_to_all(&self, mail: fn() -> Mail) {
        for reactor in 0..self.reactors.len() {
            self.post(reactor, mail());
        }
    }

    /// Has a reactor fail a waiter, since callbacks run nowhere else.
    pub(in crate::engine) fn post_failure(&self, waiter: Waiter, error: Error) {
        self.undelivered.fetch_add(1, Relaxed);
        self.post_to_any(Mail::Fail(waiter, error));
    }

    /// A reactor has taken a [`Mail::Fail`] out of its mailbox.
    pub(in crate::engine) fn note_failure_delivered(&self) {
        self.undelivered.fetch_sub(1, Relaxed);
    }

    pub(super) fn are_flooded(&self) -> bool {
        self.undelivered.load(Relaxed) > MOST_UNDELIVERED
    }

    /// The reactor whose turn this thread is in, if it is one of these.
    pub(super) fn current_reactor(&self) -> Option<usize> {
        CURRENT
            .get()
            .filter(|&(mailboxes, _)| std::ptr::eq(mailboxes, self))
            .map(|(_, index)| index)
    }

    /// Makes this thread the reactor `index` while `turn` runs. Before and after, it may turn any
    /// other, and none can take this one's mail.
    pub(in crate::engine) fn act_as<R>(
        &self,
        index: usize,
        local: &mut LocalMail,
        turn: impl FnOnce() -> R,
    ) -> R {
        with_local(|queue| std::mem::swap(queue, &mut local.0));
        let _role = Role { outer: CURRENT.replace(Some((self, index))), local };
        forbid_blocking(turn)
    }
}

/// Ends what `act_as` began, also after a panic.
struct Role<'a> {
    outer: Option<(*const Mailboxes, usize)>,
    local: &'a mut LocalMail,
}

impl Drop for Role<'_> {
    fn drop(&mut self) {
        CURRENT.set(self.outer);
        with_local(|queue| std::mem::swap(queue, &mut self.local.0));
    }
}

pub(in crate::engine) fn next_local_mail() -> Option<Mail> {
    with_local(VecDeque::pop_front)
}

pub(in crate::engine) fn has_local_mail() -> bool {
    with_local(|queue| !queue.is_empty())
}

fn with_local<R>(work: impl FnOnce(&mut VecDeque<Mail>) -> R) -> R {
    LOCAL.with(|queue| work(&mut queue.borrow_mut()))
}

thread_local! {
    /// The pointer is only compared, and is set only while the mailboxes are borrowed.
    static CURRENT: Cell<Option<(*const Mailboxes, usize)>> = const { Cell::new(None) };
    /// It holds memory only during a turn. With no destructor, it still serves a driver that another
    /// thread-local's destructor drops.
    static LOCAL: ManuallyDrop<RefCell<VecDeque<Mail>>> =
        const { ManuallyDrop::new(RefCell::new(VecDeque::new())) };
}

/// Reached only while callbacks block the reactors and the senders go on regardless.
const MOST_UNDELIVERED: usize = 1 << 17;
