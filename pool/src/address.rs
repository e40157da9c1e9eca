//! What the pool is told of a host's addresses, and what it says of them. To the pool an address
//! is a plain value.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

/// Which of its host's addresses a dial is to try.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Aim {
    /// Any, but these only after all others, and in this order.
    AnyBefore(Vec<SocketAddr>),
    /// Only this one, or any if it is no longer the host's. No request depends on such a dial.
    Only(SocketAddr),
}

/// Where a dial has ended up.
#[derive(Clone, Copy, Debug)]
pub struct Reached<'a> {
    /// The address of the connection.
    pub peer: SocketAddr,
    /// The addresses that were tried before it, and failed or were overtaken.
    pub missed: &'a [SocketAddr],
    /// All that the host has.
    pub addresses: &'a BTreeSet<SocketAddr>,
}

/// What one request has shown of the address that it went to.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// A hash that is equal for requests that should take about equally long.
    pub endpoint: u64,
    /// How the request has ended.
    pub outcome: Outcome,
    /// How much of the outcome's time may be the client's own, since it was too busy to read.
    pub lag: Duration,
}

/// How a request has ended. Each time is how long the server was silent after it had the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The server has answered. There is no time if that would say nothing of the server's speed.
    Answered(Option<Duration>),
    /// The connection was lost, or the server said that it cannot serve.
    Failed,
    /// The caller's time ran out.
    TimedOut(Duration),
    /// The caller lost interest, or the request was outrun in a hedge.
    Cancelled(Duration),
}

/// One address of a route's host, or of its proxy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AddressStats {
    /// The address.
    pub address: SocketAddr,
    /// What the pool makes of it.
    pub state: AddressState,
    /// For how long it has been sick, if it is.
    pub sick_for: Option<Duration>,
    /// How long its recent answers took to begin.
    pub latency: Option<Duration>,
    /// The requests by which it has been judged.
    pub requests: u64,
    /// Those of them that lost their connection, timed out, or got a 502, 503 or 504.
    pub failures: u64,
    /// Attempts to connect to it that failed, or that another address overtook.
    pub failed_connects: u64,
    /// Its open connections.
    pub connections: usize,
    /// The leases on those.
    pub leased: usize,
}

/// What the pool makes of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AddressState {
    /// No request has gone to it yet, or it is the host's only address, which is not watched.
    Unjudged,
    /// It gets its share of the requests.
    Healthy,
    /// It answers many times more slowly than another.
    Slow,
    /// Its requests lose their connection, time out, or get a 502, 503 or 504.
    Failing,
    /// It has no connection, and the last attempt to open one failed.
    Unreachable,
}

impl AddressState {
    /// Whether requests are steered away from the address, as long as there is a better one.
    pub fn is_sick(self) -> bool {
        matches!(self, Self::Slow | Self::Failing | Self::Unreachable)
    }

    /// The state as one lower-case word.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unjudged => "unjudged",
            Self::Healthy => "healthy",
            Self::Slow => "slow",
            Self::Failing => "failing",
            Self::Unreachable => "unreachable",
        }
    }
}

impl fmt::Display for AddressState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
