//! The client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use moorline_pool::{Limits, Stats};

use super::builder::ClientBuilder;
use super::lease::LeaseBuilder;
use super::pending::Pending;
use super::request::RequestBuilder;
use super::upload::Upload;
use crate::engine::Engine;
use crate::message::{Error, IntoUrl};
use crate::observe::Snapshot;
use crate::policy::route::Route;

/// A pool of connections, and the threads that serve it. Make one and clone it.
///
/// Dropping the last clone only signals: requests in flight finish, and then the threads end. A
/// program that exits needs [`shutdown`](Self::shutdown) to wait for them.
///
/// The threads do not survive `fork`. In the child, calls on an inherited client fail with
/// [`ErrorKind::Shutdown`](crate::ErrorKind::Shutdown) or do nothing. Build a new one there.
#[derive(Clone)]
pub struct Client(Arc<Owner>);

/// Requests hold the engine and not this, so its drop means that no more can be sent.
struct Owner(Arc<Engine>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Defines the shorthand for each usual method, over the type's own `request`.
macro_rules! method_shorthands {
    () => {
        method_shorthands!(get GET, post POST, put PUT, patch PATCH, delete DELETE, head HEAD);
    };
    ($($name:ident $method:ident),*) => {$(
        #[doc = concat!("Starts a `", stringify!($method), "` request.")]
        #[inline]
        pub fn $name(&self, url: impl IntoUrl) -> RequestBuilder {
            self.request(Method::$method, url)
        }
    )*};
}
pub(super) use method_shorthands;

impl Client {
    /// A client with the default settings.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    method_shorthands!();

    /// Starts a request with any method.
    #[inline]
    pub fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        RequestBuilder::new(self, method, url)
    }

    /// Starts from the method, URI, headers and body of `request`.
    pub fn prepare(&self, request: http::Request<impl Into<Upload>>) -> RequestBuilder {
        RequestBuilder::from_request(self, request)
    }

    /// Starts to ask for a connection to the route of `url`, to keep for several requests.
    pub fn lease(&self, url: impl IntoUrl) -> LeaseBuilder {
        LeaseBuilder::new(self, url)
    }

    /// Opens connections until the route of `url` has `count`, and sends no request. It fails with
    /// the first dial that does.
    ///
    /// They expire like any other. To keep them, use [`set_min_idle`](Self::set_min_idle).
    pub fn warm_up(&self, url: impl IntoUrl, count: usize) -> Pending<()> {
        Pending::start(|promise| {
            self.engine().warm_up(url.into_url()?, count, |result| promise.send(result))
        })
    }

    /// Refuses new requests, gives those in flight `grace` to finish, and fails the rest with
    /// [`ErrorKind::Shutdown`](crate::ErrorKind::Shutdown).
    ///
    /// A [`Lease`](crate::Lease) that is held gets the grace too, and takes requests during it.
    ///
    /// It returns when every callback has run, every connection is closed and the reactors have
    /// ended. It affects all clones. On a reactor it fails, and does nothing.
    pub fn shutdown(&self, grace: Duration) -> Result<(), Error> {
        self.engine().shutdown(grace)
    }

    pub(super) fn start(engine: Arc<Engine>) -> Self {
        Self(Arc::new(Owner(engine)))
    }

    #[inline]
    pub(super) fn engine(&self) -> &Arc<Engine> {
        &self.0.0
    }
}

/// Seeing and steering the pool. The route of a URL is the one that a request for it takes, unless
/// that request has a TLS config, proxy or socket of its own.
impl Client {
    /// The state of the whole pool. It takes constant time.
    pub fn stats(&self) -> Stats {
        self.live_engine().map(Engine::stats).unwrap_or_default()
    }

    /// The state of the route of `url`.
    pub fn route_stats(&self, url: impl IntoUrl) -> Result<Stats, Error> {
        Ok(self.live_engine()?.route_stats(&self.route(url)?))
    }

    /// The state of the pool and of every route.
    pub fn snapshot(&self) -> Snapshot {
        self.live_engine().map_or_else(|_| Snapshot::empty(), Snapshot::take)
    }

    /// Changes [`max_total`](ClientBuilder::max_total). Waiting requests use new room at once. Over
    /// a lowered limit, idle connections close now, and leased ones when they are released.
    pub fn set_max_total(&self, limit: usize) -> Result<(), Error> {
        self.set_limit("max_total", limit, |limits| &mut limits.max_total)
    }

    /// Changes [`max_per_route`](ClientBuilder::max_per_route), in the same way.
    pub fn set_max_per_route(&self, limit: usize) -> Result<(), Error> {
        self.set_limit("max_per_route", limit, |limits| &mut limits.max_per_route)
    }

    /// Changes [`max_pending`](ClientBuilder::max_pending). Requests that wait already stay.
    pub fn set_max_pending(&self, limit: usize) -> Result<(), Error> {
        self.set_limit("max_pending", limit, |limits| &mut limits.max_pending)
    }

    /// Gives the route of `url` a limit of its own, or with `None` takes it away.
    pub fn set_route_limit(&self, url: impl IntoUrl, limit: Option<usize>) -> Result<(), Error> {
        if limit == Some(0) {
            return Err(Error::zero("route_limit"));
        }
        self.live_engine()?.configure_route(&self.route(url)?, |settings| settings.max = limit);
        Ok(())
    }

    /// Changes [`min_idle`](ClientBuilder::min_idle) for the route of `url`. Zero turns it off.
    pub fn set_min_idle(&self, url: impl IntoUrl, count: usize) -> Result<(), Error> {
        self.live_engine()?
            .configure_route(&self.route(url)?, |settings| settings.min_idle = count);
        Ok(())
    }

    /// Closes the connections that have been idle for at least `idle_for`, and returns their number.
    pub fn close_idle(&self, idle_for: Duration) -> usize {
        self.live_engine().map_or(0, |engine| engine.close_idle(idle_for))
    }

    /// Closes the idle connections that are past their idle life or TTL, and returns their number.
    /// Their own timers do the same, so it finds any only while a reactor is behind.
    pub fn close_expired(&self) -> usize {
        self.live_engine().map_or(0, Engine::close_expired)
    }

    /// After a `fork` the pool is the parent's, and its lock may be held for ever.
    fn live_engine(&self) -> Result<&Engine, Error> {
        self.engine().process.refuse_if_forked()?;
        Ok(self.engine())
    }

    fn set_limit(
        &self,
        setting: &'static str,
        limit: usize,
        field: fn(&mut Limits) -> &mut usize,
    ) -> Result<(), Error> {
        if limit == 0 {
            return Err(Error::zero(setting));
        }
        self.live_engine()?.change_limits(|limits| *field(limits) = limit);
        Ok(())
    }

    fn route(&self, url: impl IntoUrl) -> Result<Arc<Route>, Error> {
        let config = &self.engine().config;
        Route::new(&url.into_url()?, &config.options, config).map(Arc::new)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stats { leased, available, pending, connecting, .. } = self.stats();
        f.debug_struct("Client")
            .field("leased", &leased)
            .field("available", &available)
            .field("pending", &pending)
            .field("connecting", &connecting)
            .finish_non_exhaustive()
    }
}
