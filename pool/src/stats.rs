//! What the pool can say about itself.

use std::fmt;
use std::time::Duration;

use crate::{AddressStats, LaneId, RouteSettings};

/// The state of the pool, of one lane or of one route, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Leases, including those whose abandoned response is being drained. Under HTTP/2 each stream
    /// is one.
    pub leased: usize,
    /// Idle connections.
    pub available: usize,
    /// Requests, leases and warm-ups that wait for a connection.
    pub pending: usize,
    /// Requests that wait for the time of their retry, or for new credentials. They are not `pending`.
    pub backing_off: usize,
    /// Connections being opened, from name lookup to the end of the TLS handshake.
    pub connecting: usize,
    /// Open connections, leased or idle.
    pub connections: usize,
    /// The limit on `leased + available + connecting`.
    pub max: usize,
    /// How long the oldest lease has been held.
    pub oldest_lease: Option<Duration>,
    /// How long the oldest waiter has waited.
    pub oldest_waiter: Option<Duration>,
    /// For how long no dial of the route has succeeded, if one has failed or is overdue. It is
    /// `None` for the whole pool.
    pub unreachable_for: Option<Duration>,
    /// The addresses of the route's host or proxy, once a dial has shown them. It is empty for the
    /// whole pool.
    pub addresses: Vec<AddressStats>,
    /// What has happened so far.
    pub counters: Counters,
}

/// How often each thing has happened in the pool, or on one route. The counts only rise.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Requests and explicit leases admitted. Each hop of a redirect counts, a replay or a retry
    /// does not.
    pub requests: u64,
    /// Leases of a connection that did not come straight from its dial.
    pub reuses: u64,
    /// Dials started.
    pub dials: u64,
    /// Dials that failed.
    pub failed_dials: u64,
    /// Dials that the pool gave up, because they were stuck, another route needed the slot, or
    /// they were meant for one address of several and that did not take them.
    pub aborted_dials: u64,
    /// Waiters whose lease timeout ran out.
    pub lease_timeouts: u64,
    /// Requests turned away because the queue was full.
    pub queue_full: u64,
    /// Waiters that left without a connection, at their deadline or by a cancel.
    pub abandoned_waits: u64,
    /// Those of them that an overloaded route had passed over, as too late to finish.
    pub shed: u64,
    /// Times that a route in repeated use lost its last connection to another, at `max_total`.
    pub crowded_out: u64,
    /// Times that a route's idle connections turned out to have died without a word.
    pub silent_drops: u64,
    /// Times that one of a host's addresses was found to be slow or failing.
    pub sick_addresses: u64,
    /// Requests sent a second time because a reused connection died under them.
    pub replays: u64,
    /// Retries that came to the end of their backoff.
    pub retries: u64,
    /// Retries that were not made because the route's budget was spent, or because `max_pending`
    /// requests were backing off.
    pub refused_retries: u64,
    /// Copies sent of requests whose answers were late. They do not count as `requests`.
    pub hedges: u64,
    /// Those of them whose answer was taken in place of the original's.
    pub hedges_won: u64,
    /// Leases that have ended.
    pub releases: u64,
    /// How long those leases were held, in all.
    pub lease_time: Duration,
    /// Those of the `releases` that had carried a long-lived response, such as a stream of events.
    pub long_lived_releases: u64,
    /// Their part of `lease_time`.
    pub long_lived_time: Duration,
    /// How long the connections closed as [`CloseReason::FoundDead`] had been idle, in all.
    pub idle_before_found_dead: Duration,
    /// Connections closed, by reason.
    pub closes: Closes,
}

impl Counters {
    /// What happened after `earlier` was read.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            requests: self.requests.saturating_sub(earlier.requests),
            reuses: self.reuses.saturating_sub(earlier.reuses),
            dials: self.dials.saturating_sub(earlier.dials),
            failed_dials: self.failed_dials.saturating_sub(earlier.failed_dials),
            aborted_dials: self.aborted_dials.saturating_sub(earlier.aborted_dials),
            lease_timeouts: self.lease_timeouts.saturating_sub(earlier.lease_timeouts),
            queue_full: self.queue_full.saturating_sub(earlier.queue_full),
            abandoned_waits: self.abandoned_waits.saturating_sub(earlier.abandoned_waits),
            shed: self.shed.saturating_sub(earlier.shed),
            crowded_out: self.crowded_out.saturating_sub(earlier.crowded_out),
            sick_addresses: self.sick_addresses.saturating_sub(earlier.sick_addresses),
            silent_drops: self.silent_drops.saturating_sub(earlier.silent_drops),
            replays: self.replays.saturating_sub(earlier.replays),
            retries: self.retries.saturating_sub(earlier.retries),
            refused_retries: self.refused_retries.saturating_sub(earlier.refused_retries),
            hedges: self.hedges.saturating_sub(earlier.hedges),
            hedges_won: self.hedges_won.saturating_sub(earlier.hedges_won),
            releases: self.releases.saturating_sub(earlier.releases),
            lease_time: self.lease_time.saturating_sub(earlier.lease_time),
            long_lived_releases: self
                .long_lived_releases
                .saturating_sub(earlier.long_lived_releases),
            long_lived_time: self.long_lived_time.saturating_sub(earlier.long_lived_time),
            idle_before_found_dead: self
                .idle_before_found_dead
                .saturating_sub(earlier.idle_before_found_dead),
            closes: Closes(std::array::from_fn(|index| {
                self.closes.0[index].saturating_sub(earlier.closes.0[index])
            })),
        }
    }
}

/// How many connections were closed for each reason.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Closes([u64; CloseReason::ALL.len()]);

impl Closes {
    /// The count for one reason.
    pub fn get(&self, reason: CloseReason) -> u64 {
        self.0[reason as usize]
    }

    /// The count over all reasons.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Each reason that has occurred, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (CloseReason, u64)> {
        CloseReason::ALL.into_iter().zip(self.0).filter(|&(_, count)| count > 0)
    }

    pub(crate) fn add(&mut self, reason: CloseReason) {
        self.0[reason as usize] += 1;
    }
}

impl fmt::Debug for Closes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Why a connection was closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CloseReason {
    /// It was idle for as long as it may be.
    IdleTimeout,
    /// It reached its time to live.
    Ttl,
    /// The peer closed it, reset it or sent `GOAWAY` while it was idle.
    ClosedByPeer,
    /// It was leased from the pool, and turned out to be dead. Under HTTP/2 that includes an
    /// unanswered `PING`.
    FoundDead,
    /// It was idle for as long as others that turned out to be dead, while new ones worked. Or it
    /// spoke HTTP/2, and did not answer a `PING`.
    PresumedDead,
    /// The peer sent bytes that no request had asked for.
    StrayBytes,
    /// The server would not keep it: `Connection: close` or HTTP/1.0, or under HTTP/2 refused
    /// streams, a demand for HTTP/1.1, or a `GOAWAY` during a request, which many servers send as a
    /// matter of course.
    ServerDeclined,
    /// It served as many requests as the server's `Keep-Alive` allows, or used up its stream ids.
    UseLimit,
    /// The request or the keep-alive strategy asked for it to be closed.
    ClientDeclined,
    /// The exchange left no clean boundary: no length, ambiguous framing or an unfinished upload.
    Unreusable,
    /// A request timed out or was cancelled, and its response could not be drained. Under HTTP/2,
    /// so many streams were reset that the server might have closed it for that.
    Abandoned,
    /// An exchange failed on it or, under HTTP/2, the connection as a whole did.
    Failed,
    /// Its slot was needed for another route, tag or replay, or its descriptor for a dial.
    MadeRoom,
    /// A limit was lowered.
    OverLimit,
    /// The user had idle connections closed, or its lane had ended.
    OnDemand,
    /// Its request lost to a hedge, or was a hedge that lost, and the response could not be drained.
    Outrun,
    /// The TLS settings with which it was opened were replaced.
    TlsReplaced,
    /// It left HTTP by an upgrade or a `CONNECT`. It is still open, but no longer the pool's.
    Upgraded,
    /// The client shut down.
    Shutdown,
}

impl CloseReason {
    const ALL: [Self; Self::Shutdown as usize + 1] = [
        Self::IdleTimeout,
        Self::Ttl,
        Self::ClosedByPeer,
        Self::FoundDead,
        Self::PresumedDead,
        Self::StrayBytes,
        Self::ServerDeclined,
        Self::UseLimit,
        Self::ClientDeclined,
        Self::Unreusable,
        Self::Abandoned,
        Self::Failed,
        Self::MadeRoom,
        Self::OverLimit,
        Self::OnDemand,
        Self::Outrun,
        Self::TlsReplaced,
        Self::Upgraded,
        Self::Shutdown,
    ];
}

impl fmt::Display for CloseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::IdleTimeout => "idle timeout",
            Self::Ttl => "time to live reached",
            Self::ClosedByPeer => "closed by the peer while idle",
            Self::FoundDead => "found dead on reuse",
            Self::PresumedDead => "presumed dead after a silence",
            Self::StrayBytes => "stray bytes from the peer",
            Self::ServerDeclined => "the server declined to keep it",
            Self::UseLimit => "the server's request limit reached",
            Self::ClientDeclined => "the request or keep-alive strategy declined keep-alive",
            Self::Unreusable => "no clean end of message",
            Self::Abandoned => "response abandoned",
            Self::Failed => "exchange failed",
            Self::MadeRoom => "closed to make room",
            Self::OverLimit => "limit lowered",
            Self::OnDemand => "closed on demand",
            Self::Outrun => "outrun in a hedge",
            Self::TlsReplaced => "TLS settings replaced",
            Self::Upgraded => "upgraded",
            Self::Shutdown => "shutdown",
        })
    }
}

/// One route, as [`Pool::report_routes`](crate::Pool::report_routes) sees it.
#[derive(Clone, Debug)]
pub struct RouteReport<R> {
    /// The route.
    pub route: R,
    /// Its own settings.
    pub settings: RouteSettings,
    /// How many of the pool's slots are reserved for it.
    pub reserved: usize,
    /// Its state and counters.
    pub stats: Stats,
}

/// Where a visit of every route goes on. Start with the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Page {
    pub(crate) lane: Option<LaneId>,
    pub(crate) start: usize,
}

impl Page {
    /// The start of a visit of one lane's routes, or with `None` of all the pool's.
    pub fn first_of(lane: Option<LaneId>) -> Self {
        Self { lane, start: 0 }
    }
}
