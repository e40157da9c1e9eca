//! Explicit leases.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;

use super::client::{Client, method_shorthands};
use super::pending::Pending;
use super::request::RequestBuilder;
use super::upload::Upload;
use crate::config::tls::TlsConfig;
use crate::config::{Options, Proxy, StateToken};
use crate::engine::Reservation;
use crate::message::{Error, IntoUrl, Url};
use crate::request::Handle;

/// Asks for a [`Lease`]. See [`Client::lease`].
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

    /// When to stop waiting, even for a dial.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.options.deadline = Some(deadline);
        self
    }

    /// See [`RequestBuilder::state_token`].
    pub fn state_token(mut self, token: impl Into<Arc<str>>) -> Self {
        self.options.routing_mut().state_token = Some(StateToken(token.into()));
        self
    }

    /// See [`RequestBuilder::tls`].
    pub fn tls(mut self, config: TlsConfig) -> Self {
        self.options.routing_mut().tls = Some(config);
        self
    }

    /// See [`RequestBuilder::proxy`].
    pub fn proxy(mut self, proxy: Proxy) -> Self {
        self.options.update_proxy(&self.client.engine().config, proxy);
        self
    }

    /// See [`RequestBuilder::unix_socket`].
    pub fn unix_socket(mut self, path: impl AsRef<Path>) -> Self {
        self.options.routing_mut().unix_socket = Some(path.as_ref().into());
        self
    }

    /// Asks now.
    pub fn acquire(self) -> Pending<Lease> {
        Pending::start(|promise| self.acquire_then(|result| promise.send(result)))
    }

    /// Asks now. A lease reaches `callback` on the reactor that owns the connection. The rules are
    /// those of [`RequestBuilder::send_then`].
    pub fn acquire_then(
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

    pub(super) fn new(client: &Client, url: impl IntoUrl) -> Self {
        let options = client.engine().config.options.clone();
        Self { client: client.clone(), url: url.into_url(), options }
    }
}

/// One connection, kept out of the pool. Requests sent on it run on that connection, one after the
/// other and in the order of their `send`. Dropping it releases the connection after the last.
///
/// A request must be for the lease's route. It is never replayed, and a redirect is its response.
/// Once the connection has closed, requests fail with
/// [`ErrorKind::ConnectionClosed`](crate::ErrorKind::ConnectionClosed) and are not sent.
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

    /// Starts a request with any method.
    pub fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        self.client.request(method, url).on(self.reservation.clone(), &self.options)
    }

    /// Starts from the method, URI, headers and body of `request`.
    pub fn prepare(&self, request: http::Request<impl Into<Upload>>) -> RequestBuilder {
        self.client.prepare(request).on(self.reservation.clone(), &self.options)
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
