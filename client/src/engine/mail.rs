//! Messages to the IO reactors.
//!
//! What a reactor sends to itself goes through a queue of its own thread, with no channel and no
//! wake-up. It is handled once the current event has been, so no callback runs inside another.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use moorline_pool::{CloseReason, ConnectionId, Grant};
use moorline_reactor::{Connected, Token};

use super::Engine;
use super::request::{Request, Waiter};
use super::reservation::Seat;
use crate::message::{Error, ErrorKind};

pub(super) enum Mail {
    /// A connected socket, which is to live on this reactor.
    Adopt(ConnectionId, Box<Connected>),
    /// The dial of this socket, which is still opening, has ended without it.
    Discard(Token),
    /// A lease on one of this reactor's connections.
    Grant(Grant<Token>, Waiter),
    /// A warm-up has finished.
    Warm(Waiter),
    Fail(Waiter, Error),
    /// The pool has dropped this idle connection.
    Close(Token, CloseReason),
    /// A dial that takes the place of a connection closed just before. Coming this way, it starts
    /// after the close.
    Dial(ConnectionId),
    /// A request on this connection has a signal, or its body's source has more. The number is its
    /// seat on an explicit lease.
    Poke(Token, Option<u64>),
    /// A request for an explicit lease.
    Enqueue(Token, Box<Request>, Seat),
    /// An explicit lease was dropped.
    Release(Token),
    /// The grace period of a shutdown is over.
    Abort,
    Stop,
}

impl Engine {
    #[inline]
    pub(super) fn post(&self, reactor: usize, mail: Mail) {
        match self.current_reactor() == Some(reactor) {
            true => LOCAL.with_borrow_mut(|queue| queue.push_back(mail)),
            false => self.post_in_order(reactor, mail),
        }
    }

    /// Posts through the channel even from the reactor itself, so that nothing is overtaken.
    pub(super) fn post_in_order(&self, reactor: usize, mail: Mail) {
        self.reactors[reactor].send(mail);
    }

    /// Has a reactor fail a waiter, since callbacks run nowhere else.
    pub(super) fn post_failure(&self, waiter: Waiter, error: Error) {
        self.undelivered.fetch_add(1, Relaxed);
        self.post(self.any_reactor(), Mail::Fail(waiter, error));
    }

    pub(super) fn any_reactor(&self) -> usize {
        let next = || self.next_reactor.fetch_add(1, Relaxed) % self.reactors.len();
        self.current_reactor().unwrap_or_else(next)
    }

    /// The index of this thread, if it is a reactor of this engine.
    #[inline]
    pub(super) fn current_reactor(&self) -> Option<usize> {
        REACTOR.get().filter(|&(engine, _)| std::ptr::eq(engine, self)).map(|(_, index)| index)
    }

    /// Marks this thread as a reactor, or with `None` as no longer one.
    pub(super) fn set_current_reactor(&self, index: Option<usize>) {
        REACTOR.set(index.map(|index| (self as *const Self, index)));
    }
}

#[inline]
pub(super) fn next_local() -> Option<Mail> {
    LOCAL.with_borrow_mut(VecDeque::pop_front)
}

pub(super) fn has_local() -> bool {
    LOCAL.with_borrow(|queue| !queue.is_empty())
}

/// Fails on a reactor of any client: waiting there stalls its other requests, or never ends.
pub(crate) fn refuse_to_block(call: &str) -> Result<(), Error> {
    if REACTOR.get().is_none() {
        return Ok(());
    }
    let message = format!("`{call}` blocks, so it cannot be called on a reactor, as in a callback");
    Err(Error::new(ErrorKind::BlockingOnReactor, message))
}

thread_local! {
    /// The pointer is only compared. The reactor keeps its engine alive while it is set.
    static REACTOR: Cell<Option<(*const Engine, usize)>> = const { Cell::new(None) };
    static LOCAL: RefCell<VecDeque<Mail>> = const { RefCell::new(VecDeque::new()) };
}
