//! The servers. Each books what arrives, and does to it what its plan says.

mod http1;
mod http2;

use std::io;
use std::sync::Arc;

use fastrand::Rng;
use moorline_tests::{Identity, Peer, Protocol, Refusing, Reply, Request, Server, response};
use parking_lot::Mutex;
use rustls::ServerConfig;

use crate::PROTOCOL;
use crate::ledger::Ledger;
use crate::plan::{Cancel, Plan, Site};

pub(crate) struct Origin {
    ledger: &'static Ledger,
    /// Keeps the port while the server is down.
    port: Refusing,
    tls: Option<Arc<ServerConfig>>,
    server: Mutex<Option<Server>>,
}

impl Origin {
    pub(crate) fn new(ledger: &'static Ledger, site: Site, identity: &Identity) -> Self {
        let tls = site.has_tls().then(|| identity.tls());
        let origin = Self { ledger, port: Refusing::new(), tls, server: Mutex::default() };
        origin.start();
        origin
    }

    /// Its URL, without a path.
    pub(crate) fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.port.address())
    }

    pub(crate) fn start(&self) {
        let (ledger, mut server) = (self.ledger, Server::builder().unrecorded());
        if let Some(config) = &self.tls {
            server = server.tls(config.clone());
        }
        *self.server.lock() = Some(server.at(self.port.address()).start(move |peer| {
            serve(ledger, peer).inspect_err(|error| {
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

    pub(crate) fn open_connections(&self) -> usize {
        self.server.lock().as_ref().map_or(0, Server::open)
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

fn serve(ledger: &Ledger, mut peer: Peer) -> io::Result<()> {
    let ending = match *PROTOCOL {
        Protocol::Http1 => http1::serve(ledger, &mut peer)?,
        Protocol::Http2 => http2::serve(ledger, &mut peer)?,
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
    (ledger.plan(id.parse().expect("an id")), directory == "/moved")
}

fn book_arrival(ledger: &Ledger, plan: &Plan, redirects: bool, has_tls: bool) {
    ledger.edit(plan, |entry| entry.arrivals[usize::from(!redirects)] += 1);
    ledger.require(plan, has_tls == plan.site.has_tls(), "it took another route");
    ledger.cancel_if(plan, Cancel::OnArrival);
}

/// It has the usual body, so the caller can tell whether it came whole if it was the last answer.
fn busy(plan: &Plan) -> Reply {
    response(503, &[("x-id", &plan.id.to_string())], plan.answer())
}

fn check_upload(ledger: &Ledger, plan: &Plan, body: &[u8]) {
    let expected = plan.source.map(|_| plan.upload()).unwrap_or_default();
    ledger.require(plan, body == expected, "a cut or foreign upload arrived as whole");
}
