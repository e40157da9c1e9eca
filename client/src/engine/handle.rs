//! The caller's hold on a request in flight.

use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};

use moorline_pool::{Home, WaiterId};
use moorline_reactor::Token;

use super::Engine;
use super::mail::Mail;
use super::signals::{Place, Signal, Signals};
use crate::message::Delivery;
use crate::sync::Process;

/// Cancels or resumes a request from any thread. Dropping it does nothing.
#[derive(Clone)]
pub struct Handle(Arc<Control>);

impl Handle {
    /// Ends the request with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled), unless it
    /// completes first. Either way its callback runs once, on a reactor.
    pub fn cancel(&self) {
        self.0.raise(Signal::Cancel);
    }

    /// Lets a [`Consumer`](crate::Consumer) that returned [`Flow::Pause`](crate::Flow::Pause) go
    /// on. It may be called before the call that pauses has returned.
    pub fn resume(&self) {
        self.0.raise(Signal::Resume);
    }

    #[inline]
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        Self(Arc::new(Control { engine, signals: Signals::new() }))
    }

    /// Gives up the response, but not an upload that the server has accepted and is still reading.
    pub(crate) fn leave_unread(&self) {
        self.0.raise(Signal::Unread);
    }

    /// Cancels, and says what can be known at once of how far the request got.
    pub(crate) fn cancel_and_guess_delivery(&self) -> Delivery {
        self.cancel();
        if self.0.signals.reached_a_connection() { Delivery::MaybeSent } else { Delivery::NotSent }
    }

    #[inline]
    pub(crate) fn process(&self) -> &Process {
        &self.0.engine.process
    }

    #[inline]
    pub(super) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    #[inline]
    pub(super) fn signals(&self) -> &Signals<WaiterId, Spot> {
        &self.0.signals
    }

    /// Has the request's connection poll the source of its body again.
    pub(super) fn waker(&self) -> Waker {
        self.0.clone().into()
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

/// A request's connection and, if it was sent on an explicit lease, its number in that line.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    pub(super) home: Home<Token>,
    pub(super) seat: Option<u64>,
}

struct Control {
    engine: Arc<Engine>,
    signals: Signals<WaiterId, Spot>,
}

impl Control {
    /// A poke carries no signal. The connection looks at those of the requests that it has, so one
    /// that comes late cannot touch the next request.
    fn raise(&self, signal: Signal) {
        if self.engine.process.has_forked() {
            return;
        }
        match self.signals.raise(signal) {
            Some(Place::Queued(waiter)) => self.engine.withdraw(waiter),
            Some(Place::On(Spot { home, seat })) => {
                self.engine.post(home.owner, Mail::Poke(home.handle, seat))
            }
            None => {}
        }
    }
}

impl Wake for Control {
    fn wake(self: Arc<Self>) {
        self.raise(Signal::Wake);
    }
}
