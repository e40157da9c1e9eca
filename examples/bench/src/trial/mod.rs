//! One contestant under one load, alone in a process.

mod ask;
mod expected;
mod latencies;
mod load;
mod meter;
mod pool;
mod pressure;
mod tail;
mod transfer;

use std::iter;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Uri;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

pub(crate) use self::ask::Ask;
use self::expected::Expected;
use self::meter::Meter;
pub(crate) use self::meter::{Outcome, Turn};
pub(crate) use self::tail::SHARE_REGAINED;
use crate::contestant::{self, Contestant, h2load};
use crate::figures::Figures;
use crate::heap;
use crate::payload::{Post, Resource};
use crate::server::{Endpoint, Server};
use crate::work::{Sample, Work};
use crate::workload::{Load, Pressure};

/// What a trial's process prints, as one line of JSON.
pub(crate) type Printout = Result<Figures, String>;

pub(crate) fn main(json: &str) -> Result<()> {
    let trial: Trial = serde_json::from_str(json)?;
    let printout: Printout = trial.run().map_err(|error| format!("{error:#}"));
    println!("{}", serde_json::to_string(&printout)?);
    Ok(())
}

/// `--baseline` hands this to older builds as JSON, so fields may be added but not changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) contestant: Contestant,
    pub(crate) load: Load,
    pub(crate) size: usize,
    pub(crate) resource: Resource,
    /// Takes the place of `resource`.
    pub(crate) sample: Option<Sample>,
    #[serde(default)]
    pub(crate) http2: bool,
    pub(crate) endpoint: Endpoint,
    pub(crate) warm_up: Duration,
    pub(crate) length: Length,
    /// Requests a second, for a fixed-rate load.
    pub(crate) rate: Option<u32>,
    pub(crate) transfer_bytes: u64,
    /// What the server draws its slow answers from.
    #[serde(default)]
    pub(crate) seed: u64,
}

impl Trial {
    /// How many requests a peer may have in flight.
    pub(crate) fn peer_limit(&self) -> usize {
        if self.load.has_default_limits() { Pressure::PEER_LIMIT } else { self.size }
    }

    fn run(self) -> Result<Figures> {
        match self.load {
            Load::Closed if self.contestant == Contestant::H2load => {
                h2load::closed(Job::new(self)?)
            }
            Load::Closed | Load::Syscalls => load::closed(Job::new(self)?),
            Load::Allocations => {
                heap::start_counting();
                load::closed(Job::new(self)?)
            }
            Load::FixedRate { .. } => load::fixed_rate(Job::new(self)?),
            Load::Pressure(Pressure::Overload) => pressure::overload(Job::new(self)?),
            Load::Pressure(Pressure::DeadHosts) => pressure::dead_hosts(self),
            Load::Tail(trouble) => tail::run(Job::new(self)?, trouble),
            Load::Idle => load::idle(Job::new(self)?),
            Load::Transfer(transfer) => transfer::run(Job::new(self)?, transfer),
            Load::Download => load::download(Job::new(self)?),
            Load::Pool(shape) => pool::run(&self, shape),
        }
    }
}

/// How long the measured part of a trial is.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Length {
    Time(Duration),
    Requests(u64),
}

impl Length {
    fn is_reached(self, requests: u64, elapsed: Duration) -> bool {
        match self {
            Self::Time(time) => elapsed >= time,
            Self::Requests(count) => requests >= count,
        }
    }
}

/// A trial under way: what to fetch, what the answer must be, and where results go.
///
/// It lives as long as the process, so no contestant pays for counting references to it.
pub(crate) struct Job {
    pub(crate) trial: Trial,
    pub(crate) uri: Uri,
    /// Further hosts, whose requests are not measured.
    neighbours: Vec<Uri>,
    /// Empty unless the URL is HTTPS.
    pub(crate) roots: Vec<CertificateDer<'static>>,
    pub(crate) ask: Ask,
    pub(crate) expected: Expected,
    meter: Meter,
}

impl Job {
    const MEASURED_HOST: u32 = 0;

    fn new(trial: Trial) -> Result<&'static Self> {
        Self::with_neighbours(trial, Vec::new())
    }

    fn with_neighbours(trial: Trial, neighbours: Vec<Uri>) -> Result<&'static Self> {
        let uri: Uri = trial.endpoint.url.parse()?;
        let roots = match (uri.scheme_str(), &trial.endpoint.roots) {
            (Some("https"), Some(file)) => CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .with_context(|| format!("cannot read {}", file.display()))?,
            (Some("https"), None) => rustls_native_certs::load_native_certs().certs,
            _ => Vec::new(),
        };
        let expected = match (trial.sample, trial.endpoint.server) {
            (Some(sample), _) => Expected::of_sample(sample)?,
            (None, Server::Users) => {
                let fetch = || contestant::fetch_once(&uri, &roots);
                let (first, second) = (fetch()?, fetch()?);
                Expected::new((first == second).then_some(first))
            }
            (None, _) => Expected::new(Some(trial.resource.body())),
        };
        let ask = Ask::new(&trial)?;
        let job = Self { trial, uri, neighbours, roots, ask, expected, meter: Meter::new() };
        Ok(Box::leak(Box::new(job)))
    }

    /// What to fetch from each host, in the order of [`Turn::host`].
    pub(crate) fn uris(&self) -> impl Iterator<Item = &Uri> {
        iter::once(&self.uri).chain(&self.neighbours)
    }

    /// The addresses that the contestant is to be given for the URL's host, if any.
    pub(crate) fn replicas(&self) -> &[SocketAddr] {
        let all = &self.trial.endpoint.replicas;
        &all[..all.len().min(self.trial.size)]
    }

    /// The one body that h2load and the bare loop can send.
    pub(crate) fn post(&self) -> Option<&Post> {
        match &self.ask {
            Ask::Post(post) => Some(post),
            _ => None,
        }
    }

    /// No contestant offers to take a coding unless the work has one.
    pub(crate) fn accepts_gzip(&self) -> bool {
        self.trial.sample.is_some_and(|sample| sample.work == Work::Gzip)
    }

    pub(crate) fn is_https(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }

    pub(crate) fn authority(&self) -> &str {
        authority(&self.uri)
    }

    pub(crate) fn target(&self) -> &str {
        self.uri.path_and_query().map_or("/", |target| target.as_str())
    }

    /// Ends the trial with an error that belongs to no single request.
    pub(crate) fn fail(&self, error: anyhow::Error) {
        self.meter.fail(error);
    }
}

/// The value of the `Host` header.
pub(crate) fn authority(uri: &Uri) -> &str {
    uri.authority().map_or("", |authority| authority.as_str())
}
