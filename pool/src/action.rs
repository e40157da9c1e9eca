//! What goes into the pool, and what comes out.

use std::fmt::{self, Debug};
use std::hash::Hash;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crate::{Aim, CloseReason};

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

    /// What a connection of `route` is likely to carry, until a dial has shown it. The pool calls
    /// this under the driver's lock.
    fn expected_capacity(_route: &Self::Route) -> Capacity {
        Capacity::Single
    }

    /// The lane that `route` is in, which the pool must have. It calls this under the driver's lock.
    fn lane_of(_route: &Self::Route) -> Option<LaneId> {
        None
    }
}

/// How many leases at a time a route's next connection is expected to carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capacity {
    /// One, so each waiter gets a dial.
    Single,
    /// This many, so a dial is started for each so many waiters.
    Shared(u32),
    /// Only a dial can tell, so the waiters share one until it has.
    Unknown,
}

impl Capacity {
    pub(crate) fn of(leases: u32) -> Self {
        if leases == 1 { Self::Single } else { Self::Shared(leases) }
    }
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

/// One holder's share of a connection. No id is used twice, and a stale one is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LeaseId {
    pub(crate) key: usize,
    pub(crate) serial: u64,
}

/// A place in the queue. No id is used twice, and a stale one is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WaiterId {
    pub(crate) key: usize,
    pub(crate) serial: u64,
}

/// A set of routes with a queue, limits and counters of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaneId(pub usize);

/// Where an open connection lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home<H> {
    /// The index of its owner, such as a thread. Indices should be small.
    pub owner: usize,
    /// How the owner finds it.
    pub handle: H,
}

/// What a dial has opened.
#[derive(Clone, Copy, Debug)]
pub struct Opened<H> {
    /// Where the connection lives.
    pub home: Home<H>,
    /// How many leases it can carry at a time.
    pub capacity: u32,
    /// Over how many connections its route is to spread a sustained load, if they can be shared.
    pub width: usize,
    /// For how long it may be given new leases.
    pub ttl: Duration,
    /// How long it may stay idle, unless a release on its route has said otherwise.
    pub idle_life: Duration,
}

/// What a waiter asks for.
#[derive(Clone, Debug)]
pub struct Demand<Tag> {
    /// Take a connection with this tag, else an untagged one and tag it. Without a tag, take only
    /// an untagged one. Leases share a connection only if their tags are equal.
    pub tag: Option<Tag>,
    /// Take a connection that has no other lease, and share it with none.
    pub exclusive: bool,
    /// Prefer a connection of this owner, unless it is shared and has far more than its part.
    pub near: Option<usize>,
    /// Prefer any other address of the host to this one, for the lease and for a dial.
    pub avoid: Option<SocketAddr>,
    /// Whether the waiter has had a lease before, which sets its place in the queue.
    pub entry: Entry,
    /// The request may be retried or hedged, so it adds to the route's budget for those.
    pub earns_budget: bool,
    /// How long to wait in the queue. It does not run out while a dial covers the waiter.
    pub lease_timeout: Duration,
    /// When to stop waiting, whatever the reason for the wait.
    pub deadline: Option<Instant>,
}

/// How a waiter comes to the pool. Only `New` and `Retry` can be refused for a full queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// The waiter comes for the first time, and goes last.
    New,
    /// The waiter is a further step of work that was admitted before, and goes last.
    FollowUp,
    /// The waiter could not use the lease that it was granted, and goes first.
    Requeue,
    /// A reused connection died under the waiter. It goes first, and takes only a connection that
    /// opens after it came.
    Replay,
    /// The waiter has failed before, and has been paid for. It goes last.
    Retry,
}

/// What a hedge may take for its copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HedgeTerms {
    /// If no connection is free, one is opened, provided that the route has a slot and no dial.
    pub may_dial: bool,
    /// The last quarter of the route's budget is left for retries.
    pub spares_retries: bool,
}

/// The pool's immediate answer to a demand.
#[derive(Debug)]
pub enum Leased<T: Types> {
    /// A connection had room.
    Granted(Grant<T::Handle>, T::Waiter),
    /// The waiter will come back in an [`Action`], or from [`Pool::cancel`](crate::Pool::cancel).
    Queued(WaiterId),
    /// The waiter was not taken.
    Refused(Refusal, T::Waiter),
}

/// A lease. It lasts until it is released or handed back, or its connection is removed.
#[derive(Clone, Copy, Debug)]
pub struct Grant<H> {
    /// The lease.
    pub lease: LeaseId,
    /// The connection that it is on.
    pub connection: ConnectionId,
    /// Where the connection lives.
    pub home: Home<H>,
    /// How long the connection was idle, which is zero if it has other leases. It is `None` for the
    /// one lease that comes straight from the dial.
    pub idle_for: Option<Duration>,
    /// The host has several addresses, so the pool wants a [`Sample`](crate::Sample) of each request.
    pub is_steered: bool,
}

/// The terms on which a connection may be kept, if the lease that ends is its last.
#[derive(Clone, Copy, Debug)]
pub struct IdleTerms {
    /// How long the connection may stay idle.
    pub life: Duration,
    /// The connection can serve only one more lease, so it does not count towards `min_idle`.
    pub nearly_spent: bool,
}

/// How a caller gave up on a request that had its connection.
#[derive(Clone, Copy, Debug)]
pub struct GiveUp {
    /// The caller cancelled, as opposed to running out of the time that it had stated.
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
    /// Hand the lease to the waiter.
    Grant(Grant<T::Handle>, T::Waiter),
    /// Tell the waiter of a warm-up that its connections are open.
    Warm(T::Waiter),
    /// The waiter was parked until now, and may ask for a lease.
    Due(T::Waiter),
    /// Tell the waiter that it gets nothing.
    Fail(Failure<T::Error>, T::Waiter),
    /// Open a connection, then call `handle_dialed` or `handle_dial_failed`.
    Dial(ConnectionId, T::Route, Aim),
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
