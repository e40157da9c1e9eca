//! The connecting reactor: from a name to a connected socket, on the thread `moorline-dial`.

mod addresses;
mod bounded;
mod deadline;
mod dialer;
mod dials;
mod lane;
mod lookups;
mod names;
mod pace;
mod race;
mod shortage;
mod socket;

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

pub use self::deadline::Deadline;
pub use self::dialer::{DialSender, Dialer};
pub use self::lookups::{Resolver, SystemResolver};
pub use self::socket::SocketOptions;
use crate::Spawner;

/// Hears how dials go. It is called on the connecting reactor, and must not block.
pub trait DialHandler: Send + 'static {
    /// Tells one dial from another.
    type Id: Copy + Eq + Hash + Send + 'static;

    /// The dial has its addresses, and starts to connect.
    fn handle_resolved(&mut self, id: Self::Id, now: Instant);

    /// An order to [look up](Purpose::LookUp) has ended with at least one address, the best first.
    fn handle_addresses(&mut self, id: Self::Id, addresses: Vec<SocketAddr>);

    /// A socket has connected, and it is the turn of IO reactor `reactor` to adopt it.
    ///
    /// Unless the order is to [open](Purpose::Open), that ends the dial. Otherwise more
    /// sockets may follow, and each is owed a [`DialSender::report`] while the dial lasts.
    fn handle_connected(&mut self, id: Self::Id, socket: Connected, reactor: usize);

    /// The dial has failed.
    fn handle_failed(&mut self, id: Self::Id, error: DialError);

    /// The time given to [`DialSender::timer_by`] has come.
    fn handle_timer(&mut self, now: Instant);

    /// A run of calls has ended, and the reactor may now sleep or turn to slow work.
    fn end_batch(&mut self) {}
}

/// What a dial is to do.
#[derive(Clone, Debug)]
pub struct Order {
    /// What to connect to.
    pub target: Target,
    /// Which of the target's addresses to try first, and which last.
    pub preference: Preference,
    /// When to give up.
    pub deadline: Deadline,
    /// How far to go.
    pub purpose: Purpose,
}

/// What ends a dial in success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The addresses of a TCP target are known. They are for a proxy to connect to, so neither the
    /// order's preference nor what sockets of ours can reach applies.
    LookUp,
    /// A socket has connected.
    Connect,
    /// A socket has been through an opening on its IO reactor: a tunnel or a handshake.
    Open,
}

/// Which of a host's addresses a dial tries.
#[derive(Clone, Debug)]
pub enum Preference {
    /// All, but these after the others, and in this order.
    Last(Vec<SocketAddr>),
    /// Only this one, or all if it is not the host's.
    Only(SocketAddr),
}

/// What a dial knew of its host when a socket connected.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Every address of the host.
    pub addresses: BTreeSet<SocketAddr>,
    /// Those that were tried before the socket's. If it wins, they have failed or been overtaken.
    pub earlier: Vec<SocketAddr>,
}

/// How the opening of a socket has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The socket is open, which ends the dial.
    Opened,
    /// The opening has failed, and the address is tried last for a while.
    AddressFailed,
    /// The opening has failed beyond the address, as inside a proxy's tunnel.
    FailedBeyond,
}

/// What to connect to.
#[derive(Clone, Debug)]
pub enum Target {
    /// A TCP port.
    Tcp {
        /// A lower-case name, or an IP address without brackets.
        host: String,
        /// The port.
        port: u16,
    },
    /// A Unix domain socket.
    Unix(PathBuf),
}

/// A connected socket that no `Poll` owns yet.
#[derive(Debug)]
pub struct Connected {
    pub(crate) socket: Option<socket2::Socket>,
    peer: Option<SocketAddr>,
    findings: Findings,
    deadline: Deadline,
}

impl Connected {
    /// Stands in for a socket, so that a handler can have a token and a timer without one. It raises no
    /// event, and every read and write on it fails.
    pub fn detached() -> Self {
        let deadline = Deadline::new(Instant::now(), Duration::MAX);
        Self { socket: None, peer: None, findings: Findings::default(), deadline }
    }

    /// Whether it is [`detached`](Self::detached).
    pub fn is_detached(&self) -> bool {
        self.socket.is_none()
    }

    /// What the socket's dial knew of the host.
    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    /// The deadline of the socket's dial, which the IO reactor is to hold the opening to.
    pub fn deadline(&self) -> Deadline {
        self.deadline
    }

    /// The address that answered, or `None` for a Unix socket.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.peer
    }
}

/// Why a dial failed.
#[derive(Debug)]
pub enum DialError {
    /// The lookup failed or gave no address. Dials that shared the lookup share the error.
    Resolve(Arc<io::Error>),
    /// No address could be connected to.
    Connect {
        /// The address that the error is about, unless it is a Unix socket.
        peer: Option<SocketAddr>,
        /// The most telling of the errors.
        error: io::Error,
    },
    /// An address connected and its opening failed, which says more than any other error.
    Opening,
    /// The deadline passed.
    TimedOut {
        /// The first address that was still being tried.
        peer: Option<SocketAddr>,
    },
}

/// How the connecting reactor finds and reaches peers.
#[derive(Clone)]
pub struct DialConfig {
    /// Looks names up.
    pub resolver: Arc<dyn Resolver>,
    /// Addresses for lower-case names that are never looked up. Port 0 stands for the target's.
    pub overrides: HashMap<String, Vec<SocketAddr>>,
    /// How long an answer is used for further dials.
    pub cache_time: Duration,
    /// The options of each socket.
    pub socket: SocketOptions,
    /// Starts the connecting thread, and those of the lookups.
    pub spawner: Spawner,
}

impl fmt::Debug for DialConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DialConfig")
            .field("overrides", &self.overrides)
            .field("cache_time", &self.cache_time)
            .field("socket", &self.socket)
            .finish_non_exhaustive()
    }
}
