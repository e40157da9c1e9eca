//! The caller's hold on a request in flight.
//!
//! A cancel is raised in `signals`, and [`Owner::tell`] follows the request: the pool withdraws one
//! that is queued, and one that is on a connection gets a `Mail::Signal`, which leads to
//! `Exchange::handle_signals`.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Instant;

use moorline_pool::{Home, LeaseId, WaiterId};
use moorline_reactor::Token;

use super::signals::{Place, Signal, Signals};
use crate::config::Options;
use crate::hooks::Sleeper;
use crate::message::{Delivery, Url};
use crate::sync::{Process, is_in_turn};

/// Cancels or resumes a request from any thread. Dropping a handle leaves the request running.
///
/// ```no_run
/// # let client = moorline::Client::new()?;
/// let handle = client.get("https://example.com/slow").send_then(|result| {
///     // Runs once: with `ErrorKind::Cancelled`, or with what came before the cancel.
/// })?;
/// handle.cancel();
/// # Ok::<(), moorline::Error>(())
/// ```
#[derive(Clone)]
pub struct Handle(Arc<Control>);

impl Handle {
    /// Ends the request with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled), unless it
    /// completes first. Either way its callback runs once, on a reactor.
    pub fn cancel(&self) {
        self.0.raise(Signal::Cancel);
    }

    /// Cancels the request only if none of it has been sent, and tells at once whether that is so.
    ///
    /// True is a promise that no byte of the request was or will be written, on any connection. It
    /// ends with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled), unless it has met another
    /// error first, and its delivery is [`Delivery::NotSent`].
    ///
    /// After false the request goes on as if nothing had been called. It has been given to a
    /// connection, in this attempt or in one before a redirect or a retry, so the server may have it.
    ///
    /// ```no_run
    /// # let client = moorline::Client::new()?;
    /// let order = client.post("https://example.com/orders").send_then(|result| {})?;
    /// if !order.cancel_if_unsent() {
    ///     // The exchange may have the order, so it must be told.
    ///     client.delete("https://example.com/orders/7").send_then(|result| {})?;
    /// }
    /// # Ok::<(), moorline::Error>(())
    /// ```
    ///
    /// For a lease, true means that none will be granted.
    #[must_use = "after false the request goes on"]
    pub fn cancel_if_unsent(&self) -> bool {
        // After a `fork` the parent goes on with the request.
        if self.process().has_forked() {
            return false;
        }
        let Ok(place) = self.0.signals.cancel_if_unsent() else { return false };
        if let Some(place) = place {
            self.0.owner.tell(place);
        }
        true
    }

    /// Lets a [`Consumer`](crate::Consumer) that returned [`Flow::Pause`](crate::Flow::Pause) go
    /// on. A resume counts even if it comes before the call that pauses has returned.
    pub fn resume(&self) {
        self.0.raise(Signal::Resume);
    }

    pub(super) fn new(owner: Arc<dyn Owner>) -> Self {
        Self(Arc::new(Control { owner, signals: Signals::new() }))
    }

    /// A handle for a copy of this request.
    pub(super) fn sibling(&self) -> Self {
        Self::new(self.0.owner.clone())
    }

    /// Has what is signalled here reach `copy` too, in place of any earlier copy.
    pub(super) fn pass_signals_to(&self, copy: &Self) {
        if !self.0.signals.pass_to(copy.clone()) {
            copy.cancel();
        }
    }

    /// Signals this attempt, and not its copy. Call this on a reactor only.
    pub(super) fn raise_here(&self, signal: Signal) {
        if let Some(place) = self.0.signals.raise(signal) {
            self.0.owner.tell(place);
        }
    }

    /// Gives up the response, but not an upload that the server has accepted and is still reading.
    pub(crate) fn leave_unread(&self) {
        self.0.raise(Signal::Unread);
    }

    /// Cancels, and says what can be known at once of how far the request got.
    pub(crate) fn cancel_and_guess_delivery(&self) -> Delivery {
        if self.cancel_if_unsent() {
            return Delivery::NotSent;
        }
        self.cancel();
        Delivery::MaybeSent
    }

    /// Call this from a task that has been woken. Others of its batch most likely share its thread,
    /// from where waking them costs no context switch.
    pub(crate) fn help_to_wake(&self) {
        if !self.process().has_forked() && !is_in_turn() {
            self.0.owner.help_to_wake();
        }
    }

    pub(crate) fn process(&self) -> &Process {
        self.0.owner.process()
    }

    /// What ends the wait of this request, if it is then still parked as `id`.
    pub(crate) fn sleeper(&self, id: WaiterId) -> Box<dyn Sleeper> {
        Box::new(Parked { control: Arc::downgrade(&self.0), id })
    }

    pub(super) fn engine(&self) -> Arc<dyn Any + Send + Sync> {
        self.0.owner.clone()
    }

    pub(super) fn owner(&self) -> &dyn Owner {
        &*self.0.owner
    }

    pub(crate) fn signals(&self) -> &Signals<WaiterId, Address, Self> {
        &self.0.signals
    }

    /// Has the request's connection poll the source of its body again.
    pub(crate) fn waker(&self) -> Waker {
        self.0.clone().into()
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

/// Where a request is once it has left the pool.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    /// Its connection.
    pub(crate) home: Home<Token>,
    /// Tells the request from every other on that connection's reactor.
    pub(crate) number: u64,
}

/// The engine that a request belongs to.
pub(crate) trait Owner: Any + Send + Sync {
    /// The request at `place` has a signal. It may have left since.
    fn tell(&self, place: Place<WaiterId, Address>);

    /// Takes a retry out of the budget of a request's route, if it can. The request has had `earlier`
    /// ones.
    fn pay_for_retry(&self, url: &Url, options: &Options, earlier: u32, now: Instant) -> bool;

    /// Brings a parked request back before its time, unless it has left.
    fn unpark(&self, id: WaiterId);

    /// The copy on `lease` has won its race.
    fn note_hedge_won(&self, lease: LeaseId);

    /// A request has gone.
    fn retire(&self);

    /// Wakes those whom a reactor is about to.
    fn help_to_wake(&self);

    fn process(&self) -> &Process;
}

struct Control {
    owner: Arc<dyn Owner>,
    signals: Signals<WaiterId, Address, Handle>,
}

impl Control {
    fn raise(&self, signal: Signal) {
        if self.owner.process().has_forked() {
            return;
        }
        let (place, follower) = self.signals.raise_and_pass(signal);
        // Both have the signal before either is told. Otherwise the end of the first could have the
        // second deliver a poor answer that it holds, in spite of a cancel.
        if let Some(follower) = follower {
            follower.0.raise(signal);
        }
        if let Some(place) = place {
            self.owner.tell(place);
        }
    }
}

struct Parked {
    control: Weak<Control>,
    id: WaiterId,
}

impl Sleeper for Parked {
    fn wake(&self) {
        if let Some(control) = self.control.upgrade() {
            control.owner.unpark(self.id);
        }
    }

    fn is_gone(&self) -> bool {
        self.control.strong_count() == 0
    }
}

impl Wake for Control {
    fn wake(self: Arc<Self>) {
        self.raise(Signal::Wake);
    }
}
