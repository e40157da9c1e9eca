//! The clients, each set up as those who know it would, and all doing the same work.
//!
//! All parse the URL once unless the work gives it as text, send the same three headers with no-delay on, keep a connection for
//! each request in flight, use rustls with aws-lc-rs, and check every status and body. moorline
//! keeps its default timeouts; the peers have none unless the workload sets one. The workloads
//! under pressure state their own limits.
//!
//! Over HTTP/2 all share connections as they see fit, and keep their default windows.

mod bare_http2;
mod bare_loop;
pub(crate) mod h2load;
mod hyper_util;
mod moorline;
mod reqwest;
mod rotation;
mod streams;
mod sync_model;
mod tasks;
mod threads;
mod tower_hedge;
mod ureq;

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use http::Uri;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use serde::{Deserialize, Serialize};

pub(crate) use self::moorline::{by_callback, client};
pub(crate) use self::ureq::fetch_once;
use crate::trial::{Job, Turn};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Contestant {
    /// `send_then` on one IO thread, each callback sending the next request
    Moorline,
    /// `send().wait()`, on a thread for each request in flight
    MoorlineWait,
    /// A consumer that borrows each body on the reactor
    MoorlineConsumer,
    /// `send().await`, in the tasks and on the runtime that hyper-util gets
    MoorlineAwait,
    /// `send().await` under the driver, all in flight on its one thread
    MoorlineDriven,
    /// The driver's `block_on` for each request, with a thread and a client for each in flight
    MoorlineBlockOn,
    /// `send_streaming().await` on that runtime, read chunk by chunk
    MoorlineStreaming,
    /// The tower service on that runtime, read frame by frame
    MoorlineTower,
    /// `send_then` with `Hedge::adaptive()`
    MoorlineHedge,
    /// `send_then` with `Hedge::after` 5 ms
    MoorlineHedgeAfter,
    /// `send_then` with `Retry::times(5)`
    MoorlineRetry,
    /// `send_then` with busy polling
    MoorlineBusy,
    /// `send_then` on two IO threads
    MoorlineIo2,
    /// `send_then` on four IO threads
    MoorlineIo4,
    /// moorline's pool and codec on blocking sockets, a thread for each request in flight
    SyncModel,
    /// One agent, and a thread for each request in flight
    Ureq,
    /// The pooled client on a current-thread tokio runtime
    HyperUtil,
    /// The same, reading each body frame by frame
    HyperUtilStreaming,
    /// The same, and a thread for each request in flight that blocks on it
    HyperUtilBlocking,
    /// The same, under tower's hedge layer
    HyperUtilHedge,
    /// On a current-thread tokio runtime
    Reqwest,
    /// The same, reading each body frame by frame
    ReqwestStreaming,
    /// The same, retrying a 503 up to five times
    ReqwestRetry,
    /// nghttp2's load generator, on one connection
    H2load,
    /// The limit: a mio loop that writes fixed bytes, with no pool, parser or timer
    BareLoop,
}

impl Contestant {
    pub(crate) fn is_moorline(self) -> bool {
        self.to_string().starts_with("moorline")
    }
}

impl fmt::Display for Contestant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}

/// Hands a turn to a running contestant without waiting for it. The contestant makes the request,
/// and goes on for as long as finishing one turn gives it another.
pub(crate) type Submit = Box<dyn FnMut(Turn)>;

pub(crate) fn start(job: &'static Job) -> Result<Submit> {
    use Contestant::*;
    match job.trial.contestant {
        SyncModel => sync_model::start(job),
        Ureq => ureq::start(job),
        HyperUtil | HyperUtilStreaming | HyperUtilBlocking | HyperUtilHedge => {
            hyper_util::start(job)
        }
        Reqwest | ReqwestRetry => reqwest::collecting(job),
        ReqwestStreaming => reqwest::streaming(job),
        H2load => bail!("h2load runs only closed loops and downloads"),
        BareLoop => Ok(bare_loop::start(job)),
        _ => moorline::start(job),
    }
}

fn tls_config(job: &Job) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(job.roots.iter().cloned());
    let mut config = ClientConfig::builder_with_provider(tls_provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    // Without ALPN a connection speaks HTTP/1.1.
    if job.trial.http2 {
        config.alpn_protocols = vec![b"h2".to_vec()];
    }
    Ok(config)
}

/// The peers get moorline's order of key exchanges. In rustls's own order, nginx asks for a second
/// hello and for P-384, which doubles the cost of a handshake.
fn tls_provider() -> Arc<CryptoProvider> {
    use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
    let kx_groups =
        vec![kx_group::X25519MLKEM768, kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..default_provider() })
}

/// Where the contestants that open their own sockets connect to.
struct Destination {
    address: SocketAddr,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
}

impl Destination {
    fn resolve(job: &Job, uri: &'static Uri) -> Result<Self> {
        let host = uri.host().context("the URL has no host")?.trim_matches(['[', ']']);
        let port = uri.port_u16().unwrap_or(if job.is_https() { 443 } else { 80 });
        // Of several addresses, one that takes connections: `localhost` often has two.
        let addresses: Vec<_> = (host, port).to_socket_addrs()?.collect();
        let address = match addresses[..] {
            [only] => only,
            _ => std::net::TcpStream::connect(&addresses[..])?.peer_addr()?,
        };
        let tls = (Arc::new(tls_config(job)?), host.try_into()?);
        Ok(Self { address, tls: job.is_https().then_some(tls) })
    }

    fn start_tls(&self) -> Result<Option<ClientConnection>, rustls::Error> {
        self.tls.clone().map(|(config, name)| ClientConnection::new(config, name)).transpose()
    }
}

/// The most that a contestant that retries may do so for one request.
const RETRIES: u32 = 5;
