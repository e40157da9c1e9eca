//! Explicit leases.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, Version};
use moorline_pool::CloseReason;

use super::client::{Client, method_shorthands};
use super::pending::Pending;
use super::request::RequestBuilder;
use super::upload::Upload;
use crate::config::tls::TlsConfig;
use crate::config::{Options, Proxy, StateToken};
use crate::engine::Reservation;
use crate::message::{Error, IntoUrl, Url};
use crate::request::Handle;
use crate::sync::after_waiters;

/// The settings with which to ask for a [`Lease`], made by [`Client::lease`].
#[derive(Debug)]
#[must_use = "nothing is asked for until `acquire`"]
pub struct LeaseBuilder {
    client: Client,
    url: Result<Url, Error>,
    options: Options,
}

impl LeaseBuilder {
    /// How long to wait for a connection to become free, in place of the client's `lease_timeout`.
    /// The wait for a dial is limited by `connect_timeout` instead.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.lease_timeout = timeout;
        self
    }

    /// When to stop waiting for the lease, even if its connection is being opened.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.options.deadline = Some(deadline);
        self
    }

    /// Leases a connection that has `token`, or else one that has none, which gets the token for
    /// life. [`RequestBuilder::state_token`] says what tokens are for.
    pub fn state_token(mut self, token: impl Into<Arc<str>>) -> Self {
        self.options.routing_mut().state_token = Some(StateToken(token.into()));
        self
    }

    /// Leases a connection that was opened with these TLS settings, in place of the client's.
    pub fn tls(mut self, config: TlsConfig) -> Self {
        self.options.routing_mut().tls = Some(config);
        self
    }

    /// Replaces the client's proxy, for this lease, for the schemes and hosts that `proxy` is for.
    /// [`Proxy::none`] makes the connection direct.
    pub fn proxy(mut self, proxy: Proxy) -> Self {
        self.options.update_proxy(self.client.config(), proxy);
        self
    }

    /// Leases a connection to the Unix domain socket at `path`, through no proxy. The URL still
    /// gives `Host`, and whether to use TLS.
    pub fn unix_socket(mut self, path: impl AsRef<Path>) -> Self {
        self.options.routing_mut().unix_socket = Some(path.as_ref().into());
        self
    }

    /// Demands a connection that speaks this version, as [`RequestBuilder::version`] does.
    pub fn version(mut self, version: Version) -> Self {
        match version.try_into() {
            Ok(protocol) => self.options.routing_mut().protocol = Some(protocol),
            Err(error) => self.url = self.url.and(Err(error)),
        }
        self
    }

    /// Asks the pool for the connection now, and yields the lease once it is granted.
    pub fn acquire(self) -> Pending<Lease> {
        Pending::start(|promise| self.reserve(|result| promise.send(result)))
    }

    /// Asks the pool for the connection now, and calls `callback` with the lease or the error.
    ///
    /// After `Ok` the callback runs exactly once, on a reactor, and must not block. A lease arrives
    /// on the reactor that owns its connection. After `Err` the callback never runs.
    pub fn acquire_then(
        self,
        callback: impl FnOnce(Result<Lease, Error>) + Send + 'static,
    ) -> Result<Handle, Error> {
        self.reserve(after_waiters(callback))
    }

    fn reserve(
        self,
        callback: impl FnOnce(Result<Lease, Error>) + Send + 'static,
    ) -> Result<Handle, Error> {
        let Self { client, url, options } = self;
        client.engine().clone().reserve(url?, options.clone(), move |result| {
            callback(result.map(|reservation| Lease {
                reservation: reservation.into(),
                client,
                options,
            }));
        })
    }

    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    pub(super) fn new(client: &Client, url: impl IntoUrl) -> Self {
        Self { client: client.clone(), url: client.locate(url), options: client.options() }
    }
}

/// One connection, kept out of the pool for a series of requests.
///
/// The requests run on that connection, one after the other and in the order of their `send`.
/// Dropping the lease releases the connection after the last.
///
/// ```no_run
/// # let client = moorline::Client::new()?;
/// let lease = client.lease("https://db.example.com").acquire().wait()?;
/// lease.post("https://db.example.com/begin").send().wait()?;
/// lease.post("https://db.example.com/commit").send().wait()?;
/// drop(lease);
/// # Ok::<(), moorline::Error>(())
/// ```
///
/// A request must be for the lease's route. It is never replayed, and a redirect is its response.
/// Once the connection has closed, requests fail with
/// [`ErrorKind::ConnectionClosed`](crate::ErrorKind::ConnectionClosed) and are not sent.
/// [`close_reason`](Self::close_reason) tells of that without a request.
///
/// A request that waits for its turn has its connection already. So it is not `pending`, and its
/// `timeout` limits the wait, not `lease_timeout`. Up to `max_pending` may wait.
pub struct Lease {
    reservation: Arc<Reservation>,
    client: Client,
    options: Options,
}

impl Lease {
    method_shorthands!();

    /// Starts a request with any method, on the leased connection.
    pub fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        self.client.request(method, url).on(self.reservation.clone(), &self.options)
    }

    /// Starts a request on the leased connection, from the method, URI, headers and body of an
    /// [`http::Request`].
    pub fn prepare(&self, request: http::Request<impl Into<Upload>>) -> RequestBuilder {
        self.client.prepare(request).on(self.reservation.clone(), &self.options)
    }

    /// Why the lease takes no more requests, or `None` while it does. The call touches no socket.
    ///
    /// The reactor notices a close as it arrives, also while the lease is idle, and records it before
    /// any request fails for it. An HTTP/2 connection counts as closed from its `GOAWAY`. `None` is no
    /// promise for the next request, as a close may be on its way.
    pub fn close_reason(&self) -> Option<CloseReason> {
        self.reservation.close_reason()
    }

    /// The connection's number, as in [`Info`](crate::Info) and in the log.
    pub fn connection_id(&self) -> u64 {
        self.reservation.connection_id
    }

    /// The address of the server or proxy. A Unix socket has none.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.reservation.peer
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease")
            .field("connection_id", &self.connection_id())
            .field("peer", &self.peer())
            .finish_non_exhaustive()
    }
}
