//! The servers. Each books what arrives, and does to it what its plan says.

mod http1;
mod http2;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use moorline_tests::{Identity, Peer, Protocol, Refusing, Reply, Request, Server, response};
use parking_lot::Mutex;
use rustls::ServerConfig;

use crate::ledger::Ledger;
use crate::plan::{Cancel, Fault, Plan, Site};
use crate::{PROTOCOL, hooks};

pub(crate) struct Origin {
    site: Site,
    pub(crate) replicas: Vec<Replica>,
}

impl Origin {
    pub(crate) fn new(ledger: &'static Ledger, site: Site, identity: &Identity) -> Self {
        let tls = site.has_tls().then(|| identity.tls());
        let count = if site.name().is_some() { 3 } else { 1 };
        Self { site, replicas: (0..count).map(|_| Replica::new(ledger, tls.clone())).collect() }
    }

    /// Its URL, without a path.
    pub(crate) fn url(&self) -> String {
        let scheme = if self.site.has_tls() { "https" } else { "http" };
        match self.site.name() {
            Some(name) => format!("{scheme}://{name}"),
            None => format!("{scheme}://{}", self.replicas[0].address()),
        }
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.replicas.iter().map(|it| it.server.lock().as_ref().map_or(0, Server::open)).sum()
    }
}

/// The server at one of an origin's addresses.
pub(crate) struct Replica {
    ledger: &'static Ledger,
    /// Keeps the port while the server is down.
    port: Refusing,
    tls: Option<Arc<ServerConfig>>,
    server: Mutex<Option<Server>>,
    condition: Arc<Mutex<Condition>>,
}

/// What a server does to the requests for which no fault is planned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Condition {
    Healthy,
    Busy,
    Slow,
}

impl Condition {
    fn fault(self, plan: &Plan, redirects: bool) -> Option<Fault> {
        (self == Self::Busy && plan.fault.is_none() && !redirects).then_some(Fault::Busy)
    }

    fn delay(self, plan: &Plan) -> Option<Duration> {
        (self == Self::Slow && plan.fault.is_none()).then_some(Duration::from_millis(40))
    }
}

impl Replica {
    fn new(ledger: &'static Ledger, tls: Option<Arc<ServerConfig>>) -> Self {
        let condition = Arc::new(Mutex::new(Condition::Healthy));
        let replica =
            Self { ledger, port: Refusing::new(), tls, server: Mutex::default(), condition };
        replica.start();
        replica
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub(crate) fn set(&self, condition: Condition) {
        *self.condition.lock() = condition;
    }

    pub(crate) fn start(&self) {
        let (ledger, mut server) = (self.ledger, Server::builder().unrecorded());
        if let Some(config) = &self.tls {
            server = server.tls(config.clone());
        }
        let condition = self.condition.clone();
        *self.server.lock() = Some(server.at(self.address()).start(move |peer| {
            serve(ledger, &condition, peer).inspect_err(|error| {
                if error.kind() == io::ErrorKind::InvalidData {
                    ledger.breach(format_args!("a server was sent something malformed: {error}"));
                }
            })
        }));
    }

    /// Ends every connection, whatever it is doing, and refuses new ones.
    pub(crate) fn stop(&self) {
        self.server.lock().take();
    }
}

/// How the server ends a connection.
#[derive(Clone, Copy)]
enum Ending {
    Close,
    /// With a FIN, and under TLS without `close_notify`.
    Cut,
    Reset,
}

impl Ending {
    fn any(dice: &mut Rng) -> Self {
        [Self::Close, Self::Cut, Self::Reset][usize::from(dice.u8(..3))]
    }
}

fn serve(ledger: &Ledger, condition: &Mutex<Condition>, mut peer: Peer) -> io::Result<()> {
    let ending = match *PROTOCOL {
        Protocol::Http1 => http1::serve(ledger, condition, &mut peer)?,
        Protocol::Http2 => http2::serve(ledger, condition, &mut peer)?,
    };
    match ending {
        Ending::Close => peer.close(),
        Ending::Cut => peer.cut(),
        Ending::Reset => peer.reset(),
    }
}

/// The plan of `request`, and whether its target is the one that redirects.
fn plan_of(ledger: &Ledger, request: &Request) -> (Plan, bool) {
    let (directory, id) = request.target.rsplit_once('/').expect("a path");
    let plan = ledger.plan(id.parse().expect("an id"));
    hooks::check_arrival(ledger, &plan, request);
    (plan, directory == "/moved")
}

fn book_arrival(ledger: &Ledger, plan: &Plan, redirects: bool, has_tls: bool) {
    ledger.edit(plan, |entry| entry.arrivals[usize::from(!redirects)] += 1);
    ledger.require(plan, has_tls == plan.site.has_tls(), "it took another route");
    ledger.cancel_if(plan, Cancel::OnArrival);
}

/// It has the usual body, so the caller can tell whether it came whole if it was the last answer.
fn busy(plan: &Plan) -> Reply {
    let status = if plan.is_challenged { 401 } else { 503 };
    response(status, &[("x-id", &plan.id.to_string())], plan.answer())
}

fn check_upload(ledger: &Ledger, plan: &Plan, body: &[u8]) {
    let expected = plan.source.map(|_| plan.upload()).unwrap_or_default();
    ledger.require(plan, body == expected, "a cut or foreign upload arrived as whole");
}
