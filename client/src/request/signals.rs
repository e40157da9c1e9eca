//! Lets other threads reach a request that moves from place to place.
//!
//! The holder records each move and learns of a cancel in the same step, under one lock. A sender
//! sets its signal and reads the place in one step too. So either the holder sees the signal when
//! it moves, or the sender is sent to the new place. The same holds for the copy that a hedge makes.
//!
//! The same lock decides whether a request is sent. Either its holder commits it to a wire first, or
//! a cancel comes first and the commit fails.

use crate::sync::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place<Queue, Connection> {
    Queued(Queue),
    On(Connection),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Cancel,
    Resume,
    /// Nobody will read the response. It is a cancel, once any upload has finished.
    Unread,
    /// The body's source has more.
    Wake,
}

/// The signals that stand. Only `resume` is ever cleared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Raised {
    pub(crate) cancel: bool,
    pub(crate) unread: bool,
    pub(crate) resume: bool,
}

/// It is too late to keep the request from being sent.
pub(crate) struct Committed;

pub(crate) struct Signals<Queue, Connection, Follower = ()>(
    Mutex<State<Queue, Connection, Follower>>,
);

struct State<Queue, Connection, Follower> {
    place: Option<Place<Queue, Connection>>,
    raised: Raised,
    /// The place has been told and has not looked yet, so it need not be told again.
    told: bool,
    /// A wire has had the request, and may have written some of it.
    is_committed: bool,
    /// The request's latest copy, which the caller's signals are for as well.
    follower: Option<Follower>,
}

impl<Queue: Copy, Connection: Copy, Follower: Clone> Signals<Queue, Connection, Follower> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(State {
            place: None,
            raised: Raised::default(),
            told: false,
            is_committed: false,
            follower: None,
        }))
    }

    /// Returns the place that the caller must tell, if any. The request may have left it.
    pub(crate) fn raise(&self, signal: Signal) -> Option<Place<Queue, Connection>> {
        self.0.lock().raise(signal)
    }

    /// As `raise`, and returns the follower for which the caller must raise the signal too.
    pub(crate) fn raise_and_pass(
        &self,
        signal: Signal,
    ) -> (Option<Place<Queue, Connection>>, Option<Follower>) {
        let mut state = self.0.lock();
        (state.raise(signal), state.follower.clone())
    }

    /// Raises a cancel, unless the request is committed. Returns the place to tell, as `raise` does.
    /// A request that is not committed has no copy.
    pub(crate) fn cancel_if_unsent(&self) -> Result<Option<Place<Queue, Connection>>, Committed> {
        let mut state = self.0.lock();
        if state.is_committed { Err(Committed) } else { Ok(state.raise(Signal::Cancel)) }
    }

    /// Sets the follower. Returns false if the request was cancelled, which the caller must pass on.
    #[must_use]
    pub(crate) fn pass_to(&self, follower: Follower) -> bool {
        let mut state = self.0.lock();
        state.follower = Some(follower);
        !state.raised.cancel
    }

    /// Records a move. Returns false if the request was cancelled, which the holder must act on.
    #[must_use]
    pub(crate) fn move_to(&self, place: Place<Queue, Connection>) -> bool {
        self.0.lock().move_to(place)
    }

    /// As `move_to`, for the holder who is about to give the request to the wire of `connection`.
    #[must_use]
    pub(crate) fn commit_to(&self, connection: Connection) -> bool {
        let mut state = self.0.lock();
        let is_wanted = state.move_to(Place::On(connection));
        state.is_committed |= is_wanted;
        is_wanted
    }

    /// A request ceases to be committed if it is off the wire, and no attempt has written a byte.
    pub(crate) fn set_committed(&self, is_committed: bool) {
        self.0.lock().is_committed = is_committed;
    }

    pub(crate) fn take(&self) -> Raised {
        let mut state = self.0.lock();
        let raised = state.raised;
        state.raised.resume = false;
        state.told = false;
        raised
    }
}

impl<Queue: Copy, Connection: Copy, Follower> State<Queue, Connection, Follower> {
    fn move_to(&mut self, place: Place<Queue, Connection>) -> bool {
        self.place = Some(place);
        self.told = false;
        self.raised.resume = false;
        !self.raised.cancel
    }

    fn raise(&mut self, signal: Signal) -> Option<Place<Queue, Connection>> {
        self.raised.cancel |= signal == Signal::Cancel;
        self.raised.unread |= signal == Signal::Unread;
        self.raised.resume |= signal == Signal::Resume;
        match self.place? {
            place @ Place::Queued(_) => (signal == Signal::Cancel).then_some(place),
            place @ Place::On(_) => (!std::mem::replace(&mut self.told, true)).then_some(place),
        }
    }
}
