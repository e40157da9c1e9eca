//! The record of one request: where its time went, and on which connection.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::CertificateChain;
use super::url::Url;

/// The record of one request: its final URL, its connection, and where its time went.
///
/// Responses and errors both carry one.
///
/// ```no_run
/// use moorline::ResponseExt;
///
/// # let client = moorline::Client::new()?;
/// let result = client.get("https://example.com/").send().wait();
/// let info = match &result {
///     Ok(response) => response.info(),
///     Err(error) => error.info(),
/// };
/// println!("reused: {}, queued for {:?}", info.reused, info.timings.queue);
/// # Ok::<(), moorline::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Info {
    /// The URL last requested, which after redirects is the final one.
    pub url: Option<Url>,
    /// Where the time went.
    pub timings: Timings,
    /// The address of the server or proxy. A Unix socket has none.
    pub peer: Option<SocketAddr>,
    /// The connection's number, as in the log, if the request got one.
    pub connection_id: Option<u64>,
    /// The certificates of an `https` origin, if the request got a connection. They are never a proxy's.
    pub server_certificates: Option<CertificateChain>,
    /// Whether the connection came from the pool, so that the request waited for no handshake.
    pub reused: bool,
    /// How many times the request to `url` was written: 1 as a rule, and one more after a retry,
    /// a replay, new credentials, a refused `Expect`, or an HTTP/2 server's declining to take it.
    pub attempts: u32,
    /// How many retries were begun, over all redirects. One whose connect failed counts here, and
    /// not in `attempts`.
    pub retries: u32,
    /// Whether a retry was due, and the route's budget refused it.
    pub retry_refused: bool,
    /// Whether a [`Hedge`](crate::Hedge) sent a copy of the request. A copy counts in `attempts`.
    pub hedged: bool,
    /// Whether a copy's answer was taken in place of the original's.
    pub hedge_won: bool,
    /// Whether the exchange ended before all of the request was written, as it does when a server
    /// answers early and reads no further.
    pub upload_cut: bool,
    /// How many redirects were followed. [`redirected_from`](Self::redirected_from) has their URLs.
    pub redirects: u32,
    /// Whether the body is decompressed. Its offsets are then not those that `Range` counts, so a
    /// download that was cut cannot be resumed from them.
    pub decompressed: bool,
    pub(crate) earlier_urls: Option<Arc<Vec<Url>>>,
}

impl Info {
    /// The URLs whose redirects were followed, from the request's own to the one before
    /// [`url`](Self::url). Of more than 100, it has the first 100.
    pub fn redirected_from(&self) -> &[Url] {
        self.earlier_urls.as_deref().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn add_earlier_url(&mut self, url: &Url) {
        let urls = Arc::make_mut(self.earlier_urls.get_or_insert_default());
        if urls.len() < MOST_EARLIER_URLS {
            urls.push(url.clone());
        }
    }
}

/// A loop of redirects must not fill the memory, however high `max_redirects` is.
const MOST_EARLIER_URLS: usize = 100;

/// How long a request spent in each phase, summed over all its attempts and redirects.
///
/// The phases do not overlap. A dial counts only from the time that the request waited for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timings {
    /// Waiting for a connection to become free, for its reactor, and for the time of a retry.
    pub queue: Duration,
    /// Looking the name up.
    pub dns: Duration,
    /// Connecting, with a proxy's handshake and tunnel.
    pub connect: Duration,
    /// The TLS handshake with the origin.
    pub tls: Duration,
    /// Writing the request.
    pub write: Duration,
    /// From the end of the request to the first byte of the response.
    pub first_byte: Duration,
    /// From the first byte of the response to the last.
    pub body: Duration,
}

impl Timings {
    /// The sum of all phases, which is the time from `send` to the request's end.
    pub fn total(&self) -> Duration {
        self.queue + self.dns + self.connect + self.tls + self.write + self.first_byte + self.body
    }

    pub(crate) fn of(&mut self, phase: Phase) -> &mut Duration {
        match phase {
            Phase::Prepare | Phase::Queue => &mut self.queue,
            Phase::Dns => &mut self.dns,
            Phase::Connect | Phase::ProxyTls | Phase::Tunnel => &mut self.connect,
            Phase::Tls => &mut self.tls,
            Phase::Write => &mut self.write,
            Phase::FirstByte => &mut self.first_byte,
            Phase::Body => &mut self.body,
        }
    }
}

/// What a request is doing, as [`Error::phase`](crate::Error::phase) tells it of a failed one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Phase {
    /// It is being built and checked.
    Prepare,
    /// It waits for a connection.
    Queue,
    /// It waits for a name lookup.
    Dns,
    /// It waits for a connect.
    Connect,
    /// It waits for the TLS handshake with an `https` proxy.
    ProxyTls,
    /// It waits for a proxy to open a tunnel.
    Tunnel,
    /// It waits for the TLS handshake with the origin.
    Tls,
    /// It is being written.
    Write,
    /// It waits for the response.
    FirstByte,
    /// The response is being read.
    Body,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Prepare => "while preparing",
            Self::Queue => "while waiting for a connection",
            Self::Dns => "while resolving",
            Self::Connect => "while connecting",
            Self::ProxyTls => "in the TLS handshake with the proxy",
            Self::Tunnel => "while opening the tunnel",
            Self::Tls => "in the TLS handshake",
            Self::Write => "while writing",
            Self::FirstByte => "while waiting for the response",
            Self::Body => "while reading the response",
        })
    }
}
