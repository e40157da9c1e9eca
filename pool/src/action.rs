//! What goes into the pool, and what comes out.

use std::fmt::{self, Debug};
use std::hash::Hash;
use std::time::{Duration, Instant};

use crate::CloseReason;

/// The driver's types, which the pool stores without looking inside.
pub trait Types: Debug {
    /// Connections are interchangeable only within one route.
    type Route: Clone + Eq + Hash + Debug;
    /// Marks a connection as holding some state. Its drop must be trivial.
    type Tag: Clone + Eq + Hash + Debug;
    /// Whatever waits for a connection.
    type Waiter: Debug;
    /// How the owner of a connection finds it.
    type Handle: Copy + Debug;
    /// Why a dial failed.
    type Error: Clone + Debug;
}

/// A connection, from the start of its dial. No id is used twice, and a stale one is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConnectionId {
    pub(crate) key: usize,
    pub(crate) serial: u64,
}

impl ConnectionId {
    /// Counts from 1 in the order of dials.
    pub fn serial(self) -> u64 {
        self.serial
    }
}

impl fmt::Display for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.serial)
    }
}

/// A place in the queue. No id is used twice, and a stale one is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WaiterId {
    pub(crate) key: usize,
    pub(crate) serial: u64,
}

/// Where an open connection lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home<H> {
    /// The index of its owner, such as a thread. Indices should be small.
    pub owner: usize,
    /// How the owner finds it.
    pub handle: H,
}

/// What a waiter asks for.
#[derive(Clone, Debug)]
pub struct Demand<Tag> {
    /// Take a connection with this tag, else an untagged one and tag it. Without a tag, take only
    /// an untagged one.
    pub tag: Option<Tag>,
    /// Prefer an idle connection of this owner.
    pub near: Option<usize>,
    /// Whether it has had a connection before, which sets its place in the queue.
    pub entry: Entry,
    /// How long to wait in the queue. It does not run out while a dial covers the waiter.
    pub lease_timeout: Duration,
    /// When to stop waiting, whatever the reason for the wait.
    pub deadline: Option<Instant>,
}

/// How a waiter comes to the pool. Only a `New` one can be refused for a full queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// For the first time. It goes last.
    New,
    /// For a further step of work that was admitted before. It goes last.
    FollowUp,
    /// Because the connection that it was granted was gone. It goes first.
    Again,
    /// Because a reused connection died under it. It goes first, and takes only a connection that
    /// comes straight from a dial.
    Replay,
}

/// The pool's immediate answer to a demand.
#[derive(Debug)]
pub enum Leased<T: Types> {
    /// An idle connection was there.
    Granted(Grant<T::Handle>, T::Waiter),
    /// The waiter will come back in an [`Action`], or from [`Pool::cancel`](crate::Pool::cancel).
    Queued(WaiterId),
    /// The waiter was not taken.
    Refused(Refusal, T::Waiter),
}

/// A leased connection. Its holder must call `release` or `remove`.
#[derive(Clone, Copy, Debug)]
pub struct Grant<H> {
    /// The connection.
    pub connection: ConnectionId,
    /// Where it lives.
    pub home: Home<H>,
    /// How long it was idle, or `None` if it comes straight from its dial.
    pub idle_for: Option<Duration>,
}

/// The terms on which a released connection may be kept.
#[derive(Clone, Copy, Debug)]
pub struct IdleTerms {
    /// How long it may stay idle.
    pub life: Duration,
    /// It can serve only one more lease, so it does not count towards `min_idle`.
    pub nearly_spent: bool,
}

/// How a caller gave up on a request that had its connection.
#[derive(Clone, Copy, Debug)]
pub struct GiveUp {
    /// It cancelled, as opposed to running out of the time that it had stated.
    pub is_cancel: bool,
    /// Some of a response had come.
    pub was_answered: bool,
}

/// Why a waiter was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// This many wait already.
    QueueFull(usize),
    /// A warm-up asked for more connections than this limit allows.
    OverLimit(Bottleneck),
    /// The pool is closed.
    Closed,
}

/// The limit that keeps a route from dialling, and its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bottleneck {
    /// The limit of each route that has none of its own.
    Route(usize),
    /// The limit in the route's own settings.
    OwnLimit(usize),
    /// The limit over all routes.
    Total(usize),
}

/// Why a waiter gets no connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure<E> {
    /// Its lease timeout ran out.
    LeaseTimeout {
        /// The limit that was reached, if one was.
        bottleneck: Option<Bottleneck>,
        /// The error of the route's last dial, if that failed.
        dial_error: Option<E>,
    },
    /// Its deadline passed.
    Deadline {
        /// The route's oldest dial, if a dial covered the waiter.
        dial: Option<ConnectionId>,
        /// The error of the route's last dial, if that failed.
        dial_error: Option<E>,
    },
    /// A dial failed, and the route has no open connection to wait for.
    Dial(E),
    /// The queue was full at this size, and a route with far fewer waiters needed the place.
    Displaced(usize),
    /// The pool was closed.
    Closed,
}

/// What the driver must do, in order, once it has released its lock.
#[derive(Debug)]
pub enum Action<T: Types> {
    /// Hand the connection to the waiter.
    Grant(Grant<T::Handle>, T::Waiter),
    /// Tell the waiter of a warm-up that its connections are open.
    Warm(T::Waiter),
    /// Tell the waiter that it gets nothing.
    Fail(Failure<T::Error>, T::Waiter),
    /// Open a connection, then call `handle_dialed` or `handle_dial_failed`.
    Dial(ConnectionId, T::Route),
    /// Drop this dial, and report nothing of it. The pool has forgotten it, and may dial in its
    /// place next.
    Abort(ConnectionId),
    /// Close this connection. The pool has forgotten it, and may dial in its place next.
    Close(Home<T::Handle>, CloseReason),
    /// Call `handle_timeout` no later than this.
    Timer(Instant),
    /// Drop this. Its drop may run the user's code, which must not happen under the lock.
    DropRoute(T::Route),
    /// Drop this, for the same reason.
    DropError(T::Error),
}
