//! The catalogue of workloads.

mod matrix;
mod tail;

use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::matrix::{WAYS, Way};
use crate::contestant::Contestant::{self, *};
use crate::figures::Metric::{self, *};
use crate::payload::Resource;
use crate::server::Trouble;
use crate::work::Work;

#[derive(Clone, Copy)]
pub(crate) struct Workload {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) group: Option<Group>,
    /// What the title leaves out, in lines that are printed below it.
    pub(crate) terms: &'static [&'static str],
    pub(crate) load: Load,
    /// Requests in flight and the size of every pool, unless [`Load`] says otherwise.
    pub(crate) sizes: &'static [usize],
    pub(crate) resource: Resource,
    /// Takes the place of `resource`, and is drawn anew for each round.
    pub(crate) work: Option<Work>,
    pub(crate) tls: bool,
    /// With `None`, every contestant is held to HTTP/1.1.
    pub(crate) http2: Option<Http2Server>,
    pub(crate) contestants: &'static [Contestant],
    /// The columns of the table. Contestants are compared by the first.
    pub(crate) metrics: &'static [Metric],
}

impl Workload {
    pub(crate) fn suits_any_server(&self) -> bool {
        let is_plain_http1 = !self.tls && self.http2.is_none();
        let is_small_get = self.resource == Resource::Small && self.work.is_none();
        is_small_get && is_plain_http1 && self.load.is_plain_requests()
    }
}

/// Workloads that `-w` can select with one name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Group {
    Matrix,
    Tail,
}

impl Group {
    pub(crate) const ALL: [Self; 2] = [Self::Matrix, Self::Tail];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Matrix => "matrix",
            Self::Tail => "tail",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Http2Server {
    Nghttpd,
    /// Behind a relay that makes a round trip take 50 ms.
    DistantNghttpd,
    Nginx,
}

/// The part of a workload that the command line selects.
pub(crate) struct Event {
    pub(crate) workload: &'static Workload,
    pub(crate) contestants: Vec<Contestant>,
    pub(crate) sizes: Vec<usize>,
}

/// What a trial does.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Load {
    /// Each answer sets off the next request.
    Closed,
    /// A closed loop with the allocator counting.
    Allocations,
    /// A closed loop under strace.
    Syscalls,
    /// An outside thread sends on a schedule, whether or not answers come.
    FixedRate { timeout: Option<Duration> },
    /// A fixed rate with a timeout, under which some requests must fail.
    Pressure(Pressure),
    /// A fixed rate to a service in trouble, which has as many addresses as the size.
    Tail(Trouble),
    /// As many connections as the size are opened and left idle.
    Idle,
    /// One huge body moves while small requests share its reactor.
    Transfer(Transfer),
    /// One request on a new connection, timed to the end of its body.
    Download,
    /// The pure pool leases and releases, with no IO.
    Pool(PoolShape),
}

impl Load {
    /// Whether one trial is enough, because it counts rather than times, or is long in itself.
    pub(crate) fn runs_once(self) -> bool {
        matches!(
            self,
            Self::Allocations | Self::Syscalls | Self::Idle | Self::Transfer(_) | Self::Download
        )
    }

    /// What a workload's sizes count.
    pub(crate) fn size_label(self) -> &'static str {
        match self {
            Self::Closed | Self::Allocations | Self::Syscalls | Self::Download => "in flight",
            Self::Pressure(Pressure::Overload) => "offered/s",
            Self::Pressure(Pressure::DeadHosts) => "dead hosts",
            Self::Tail(Trouble::FailingAddress | Trouble::SlowAddress) => "addresses",
            Self::Tail(_) => "address",
            Self::Pool(PoolShape::Waiters) => "waiters",
            Self::Pool(PoolShape::Routes | PoolShape::MostlyQuietRoutes) => "routes",
            _ => "connections",
        }
    }

    pub(crate) fn timeout(self) -> Option<Duration> {
        match self {
            Self::FixedRate { timeout } => timeout,
            Self::Pressure(pressure) => Some(pressure.timeout()),
            _ => None,
        }
    }

    pub(crate) fn is_pressure(self) -> bool {
        matches!(self, Self::Pressure(_))
    }

    /// Whether moorline keeps its own limits, so that the size is not that of its pool.
    pub(crate) fn has_default_limits(self) -> bool {
        matches!(self, Self::Pressure(_) | Self::Tail(_))
    }

    pub(crate) fn has_503s(self) -> bool {
        matches!(self, Self::Tail(Trouble::FailingAddress | Trouble::Outage))
    }

    fn is_plain_requests(self) -> bool {
        !self.has_default_limits()
            && !matches!(self, Self::Idle | Self::Transfer(_) | Self::Pool(_))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Pressure {
    /// As many requests a second as the size go to a server of fixed capacity.
    Overload,
    /// One healthy host is measured, while as many dead ones as the size get requests too.
    DeadHosts,
}

impl Pressure {
    /// The bound on a peer's requests in flight, and so on its descriptors and threads. It is more
    /// than the server of fixed capacity can answer in time, and than wait for the dead hosts.
    pub(crate) const PEER_LIMIT: usize = 1000;

    pub(crate) fn timeout(self) -> Duration {
        match self {
            Self::Overload => Duration::from_millis(500),
            Self::DeadHosts => Duration::from_millis(200),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Transfer {
    FromSlowServer,
    ToSlowReader,
    ToSlowServer,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum PoolShape {
    /// One route with idle connections to spare: what a warm request does under the lock.
    Warm,
    /// One connection, and a queue for it.
    Waiters,
    /// Many routes with an idle connection each, visited at random.
    Routes,
    /// As many routes, of which ten are in use: the same work without the cache misses.
    MostlyQuietRoutes,
}

pub(crate) static WORKLOADS: LazyLock<Vec<Workload>> =
    LazyLock::new(|| [WITH_FIXED_INPUT, &matrix::workloads(), tail::WORKLOADS].concat());

const WITH_FIXED_INPUT: &[Workload] = &[
    Workload {
        name: "closed-1",
        title: "128-byte bodies, closed loop",
        sizes: &[1],
        contestants: &[
            Moorline,
            MoorlineWait,
            MoorlineConsumer,
            MoorlineBusy,
            SyncModel,
            Ureq,
            HyperUtil,
            Reqwest,
            BareLoop,
        ],
        metrics: &[P50, P99, Cpu, Throughput],
        ..CLOSED_64
    },
    CLOSED_64,
    Workload { name: "closed-1000", sizes: &[1000], ..CLOSED_64 },
    Workload {
        name: "large",
        title: "1 MiB bodies, collected by all but the consumer and the bare loop",
        sizes: &[4],
        resource: Resource::Large,
        // An allocator that hands memory back between bodies can cost more than the client does.
        metrics: &[Cpu, Throughput, P50, P99, Memory, PageFaults],
        ..CLOSED_64
    },
    Workload { name: "https", title: "128-byte bodies over TLS 1.3", tls: true, ..CLOSED_64 },
    Workload {
        name: "new-connection",
        title: "A new connection for each request",
        sizes: &[16],
        resource: Resource::Closing,
        contestants: &[Moorline, SyncModel, Ureq, HyperUtil, Reqwest, BareLoop],
        ..CLOSED_64
    },
    Workload {
        name: "slow-downstream",
        title: "A server that takes 20 ms",
        sizes: &[10, 100, 1000, 5000],
        resource: Resource::Delayed,
        contestants: RIVALS,
        metrics: &[P99, Memory, Threads, Cpu, Throughput],
        ..CLOSED_64
    },
    FIXED_RATE,
    Workload {
        name: "late-answers",
        title: "A fixed rate, a 20 ms timeout, and 1% of answers 50 ms late",
        load: Load::FixedRate { timeout: Some(Duration::from_millis(20)) },
        resource: Resource::SometimesLate,
        metrics: &[Handshakes, Closes, Timeouts, P50, P99, P999, Cpu],
        ..FIXED_RATE
    },
    Workload {
        name: "overload",
        title: "Goodput from a server that can answer 1,000 requests a second",
        terms: &[
            "The server has 50 workers that take 50 ms. It queues the rest, and skips those \
             whose client has left.",
            "Requests have a 500 ms timeout, and are measured once the queue stands. \
             A late answer is a failure.",
            PRESSURE_SETTINGS,
            PRESSURE_LIMITS,
        ],
        load: Load::Pressure(Pressure::Overload),
        sizes: &[500, 900, 1200, 3000, 10_000],
        resource: Resource::Limited,
        contestants: PRESSURE_RIVALS,
        metrics: &[Goodput, Failed, Throughput, Cpu, Memory],
        ..CLOSED_64
    },
    Workload {
        name: "dead-hosts",
        title: "A healthy host beside dead ones",
        terms: &[
            "The healthy host gets 1,000 requests a second. The dead ones, which drop every SYN, \
             share 2,000 more.",
            "All have a 200 ms timeout. Figures are the healthy host's, and a failure \
             counts as 200 ms in them.",
            PRESSURE_SETTINGS,
            PRESSURE_LIMITS,
        ],
        load: Load::Pressure(Pressure::DeadHosts),
        sizes: &[0, 4, 16, 64],
        contestants: PRESSURE_RIVALS,
        metrics: &[P99, Failed, P50, Memory],
        ..CLOSED_64
    },
    Workload {
        name: "io-threads",
        title: "1, 2 and 4 IO threads, closed loop",
        sizes: &[256],
        contestants: &[Moorline, MoorlineIo2, MoorlineIo4],
        ..CLOSED_64
    },
    Workload {
        name: "allocations",
        title: "Allocations of a warm request",
        load: Load::Allocations,
        metrics: &[Allocations, AllocatedBytes],
        ..CLOSED_64
    },
    Workload {
        name: "syscalls",
        title: "System calls of a warm request; under strace more requests share each poll",
        load: Load::Syscalls,
        metrics: &[Syscalls, Writes, Reads, Polls, Registrations, Futexes, OtherSyscalls],
        ..CLOSED_64
    },
    Workload {
        name: "idle",
        title: "The client's whole heap, over its idle plain connections",
        load: Load::Idle,
        sizes: &[10_000],
        resource: Resource::Gathered,
        contestants: &[Moorline, HyperUtil, Reqwest],
        metrics: &[IdleHeap],
        ..CLOSED_64
    },
    DOWNLOAD,
    Workload {
        name: "slow-reader",
        title: "A download from a fast server to a slow reader, and small requests meanwhile",
        load: Load::Transfer(Transfer::ToSlowReader),
        ..DOWNLOAD
    },
    Workload {
        name: "upload",
        title: "An upload to a slow server, and small requests meanwhile",
        load: Load::Transfer(Transfer::ToSlowServer),
        ..DOWNLOAD
    },
    H2,
    Workload { name: "h2-tls", title: "HTTP/2, 128-byte bodies over TLS 1.3", tls: true, ..H2 },
    Workload {
        name: "h2-nginx",
        title: "HTTP/2, 128-byte bodies from a server that writes each answer by itself",
        http2: Some(Http2Server::Nginx),
        ..H2
    },
    Workload {
        name: "h2-large",
        title: "HTTP/2, 1 MiB bodies, collected by all but the consumer, h2load and the bare loop",
        sizes: &[8],
        resource: Resource::Large,
        metrics: &[Cpu, Throughput, P50, P99, Memory, PageFaults],
        ..H2
    },
    Workload {
        name: "h2-post",
        title: "HTTP/2, a 2 KB POST with a dozen headers, and a 128-byte answer",
        resource: Resource::Receipt,
        ..H2
    },
    Workload {
        name: "h2-allocations",
        title: "HTTP/2, allocations of a warm request",
        terms: &[],
        load: Load::Allocations,
        contestants: &[Moorline, MoorlineConsumer, HyperUtil, Reqwest, BareLoop],
        metrics: &[Allocations, AllocatedBytes],
        ..H2
    },
    Workload {
        name: "h2-distant",
        title: "HTTP/2, one large download over a 50 ms round trip",
        terms: &[
            "A relay delays the bytes and has no limit of its own. All keep their default windows.",
        ],
        load: Load::Download,
        sizes: &[1],
        resource: Resource::Huge,
        http2: Some(Http2Server::DistantNghttpd),
        metrics: &[Bandwidth, Transferred],
        ..H2
    },
    POOL_LOCK,
    Workload {
        name: "pool-waiters",
        title: "One lease and release on the pure pool, behind a queue",
        load: Load::Pool(PoolShape::Waiters),
        sizes: POOL_SIZES,
        ..POOL_LOCK
    },
    Workload {
        name: "pool-routes",
        title: "One lease and release on the pure pool, on a random route",
        load: Load::Pool(PoolShape::Routes),
        sizes: POOL_SIZES,
        ..POOL_LOCK
    },
    Workload {
        name: "pool-quiet-routes",
        title: "One lease and release on the pure pool, on one of ten busy routes",
        load: Load::Pool(PoolShape::MostlyQuietRoutes),
        sizes: POOL_SIZES,
        ..POOL_LOCK
    },
];

pub(crate) const CLOSED_64: Workload = Workload {
    name: "closed-64",
    title: "128-byte bodies, closed loop",
    group: None,
    terms: &[],
    load: Load::Closed,
    sizes: &[64],
    resource: Resource::Small,
    work: None,
    tls: false,
    http2: None,
    contestants: &[
        Moorline,
        MoorlineWait,
        MoorlineConsumer,
        SyncModel,
        Ureq,
        HyperUtil,
        Reqwest,
        BareLoop,
    ],
    metrics: &[Cpu, Throughput, P50, P99, Memory],
};

const H2: Workload = Workload {
    name: "h2",
    title: "HTTP/2, 128-byte bodies, closed loop",
    terms: &[
        "h2load's CPU time leaves out its start-up. It checks the length of bodies, not their bytes.",
    ],
    http2: Some(Http2Server::Nghttpd),
    contestants: &[Moorline, MoorlineConsumer, HyperUtil, Reqwest, H2load, BareLoop],
    ..CLOSED_64
};

const FIXED_RATE: Workload = Workload {
    name: "fixed-rate",
    title: "A fixed rate from an outside thread, timed from the intended send",
    load: Load::FixedRate { timeout: None },
    sizes: &[128],
    contestants: RIVALS,
    metrics: &[P99, P50, P999, Cpu, Throughput],
    ..CLOSED_64
};

const DOWNLOAD: Workload = Workload {
    name: "download",
    title: "A download from a slow server, and small requests meanwhile",
    load: Load::Transfer(Transfer::FromSlowServer),
    sizes: &[8],
    contestants: &[Moorline],
    metrics: &[ExtraMemory, Transferred, Bandwidth, P50, P99, QuietP50, QuietP99],
    ..CLOSED_64
};

const POOL_LOCK: Workload = Workload {
    name: "pool-lock",
    title: "What a warm request does under the pool's lock: one lease and one release",
    load: Load::Pool(PoolShape::Warm),
    contestants: &[Moorline],
    metrics: &[Lease],
    ..CLOSED_64
};

const RIVALS: &[Contestant] = &[Moorline, SyncModel, Ureq, HyperUtil, Reqwest];
const PRESSURE_RIVALS: &[Contestant] = &[Moorline, SyncModel, HyperUtil, Reqwest];
const PRESSURE_SETTINGS: &str = "moorline has its default limits, and the sync model the same \
    50 connections to a host, on 1,000 threads.";
const PRESSURE_LIMITS: &str = "hyper-util and reqwest may have 1,000 requests in flight, \
    each on a connection. The rest wait in order.";
const POOL_SIZES: &[usize] = &[10, 100, 1000, 10_000, 100_000];
