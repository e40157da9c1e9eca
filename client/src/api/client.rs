//! The client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use moorline_pool::Stats;

use super::builder::ClientBuilder;
use super::lease::LeaseBuilder;
use super::pending::Pending;
use super::request::RequestBuilder;
use super::upload::Upload;
use crate::config::tls::TlsConfig;
use crate::config::{Config, Lane, Options};
use crate::engine::{Engine, LaneHold};
use crate::message::{Error, IntoUrl, RouteUrl, Url};
use crate::observe::Snapshot;
use crate::policy::route::Route;

/// An HTTP client: a pool of connections, and the threads that serve it.
///
/// Make one and clone it, since clones share the pool. So do its [lanes](Self::lane).
///
/// ```no_run
/// use std::time::Duration;
///
/// use moorline::{Client, ResponseExt};
///
/// let client = Client::new()?;
/// let response = client.get("https://example.com/").send().wait()?;
/// println!("{}", response.error_for_status()?.text()?);
/// client.shutdown(Duration::from_secs(5))?;
/// # Ok::<(), moorline::Error>(())
/// ```
///
/// Dropping the last clone and lane only signals: requests in flight finish, and then the threads end.
/// A program that exits needs [`shutdown`](Self::shutdown) to wait for them.
///
/// The threads do not survive `fork`. In the child, calls on an inherited client fail with
/// [`ErrorKind::Shutdown`](crate::ErrorKind::Shutdown) or do nothing. Build a new one there.
#[derive(Clone)]
pub struct Client {
    lane: Option<Arc<LaneHold>>,
    owner: Arc<Owner>,
}

/// Requests hold the engine and not this, so its drop means that no more can be sent.
struct Owner {
    engine: Arc<Engine>,
    /// It is from [`Refresh::client`](crate::Refresh::client), and not the user's own.
    is_for_refresh: bool,
}

impl Drop for Owner {
    fn drop(&mut self) {
        if !self.is_for_refresh {
            self.engine.close();
        }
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
    /// Builds a client with the default settings, and starts its threads.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Starts to build a client, from the default settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    method_shorthands!();

    /// Starts a request with any method.
    #[inline]
    pub fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        RequestBuilder::new(self, method, url)
    }

    /// Starts a request from the method, URI, headers and body of an [`http::Request`]. Its
    /// extensions go to the [hooks](crate::AttemptHead::extensions).
    pub fn prepare(&self, request: http::Request<impl Into<Upload>>) -> RequestBuilder {
        RequestBuilder::from_request(self, request)
    }

    /// Starts to ask for a [`Lease`](crate::Lease): one connection to the route of `url`, kept for
    /// several requests.
    pub fn lease(&self, url: impl IntoUrl) -> LeaseBuilder {
        LeaseBuilder::new(self, url)
    }

    /// Opens connections until the route of `url` has `count`, and sends no request.
    ///
    /// The warm-up fails as soon as one of its dials does. The connections expire like any other.
    /// To keep some ready, use [`set_min_idle`](Self::set_min_idle).
    pub fn warm_up(&self, url: impl IntoUrl, count: usize) -> Pending<()> {
        Pending::start(|promise| {
            self.engine()
                .warm_up(self.locate(url)?, self.options(), count, |result| promise.send(result))
        })
    }

    pub(super) fn start(engine: Arc<Engine>) -> Self {
        Self { lane: None, owner: Arc::new(Owner { engine, is_for_refresh: false }) }
    }

    pub(super) fn for_refresh(engine: Arc<Engine>) -> Self {
        Self { lane: None, owner: Arc::new(Owner { engine, is_for_refresh: true }) }
    }

    pub(super) fn in_lane(&self, lane: Arc<LaneHold>) -> Self {
        Self { lane: Some(lane), owner: self.owner.clone() }
    }

    #[inline]
    pub(super) fn engine(&self) -> &Arc<Engine> {
        &self.owner.engine
    }

    #[inline]
    pub(super) fn config(&self) -> &Config {
        self.own_lane().map_or(&self.engine().config, |lane| &lane.config)
    }

    /// What a request starts with.
    #[inline(always)]
    pub(super) fn options(&self) -> Options {
        let lane = self.lane.as_ref().map(|hold| hold.lane.clone());
        let mut options = Options { lane, ..self.config().options.clone() };
        if self.owner.is_for_refresh {
            options.change_hooks(|hooks| hooks.authenticator = None);
        }
        options
    }

    /// The URL that `target` stands for, which is a path if there is a base URL.
    #[inline]
    pub(super) fn locate(&self, target: impl IntoUrl) -> Result<Url, Error> {
        match &self.config().base_url {
            Some(base) => base.locate(target),
            None => target.into_url(),
        }
    }

    #[inline]
    fn own_lane(&self) -> Option<&Lane> {
        self.lane.as_ref().map(|hold| &*hold.lane)
    }
}

/// Seeing and steering the pool. The route of a URL is the one that a request for it takes, unless
/// that request has a TLS config, proxy or socket of its own.
///
/// A lane sees and steers its own routes. A client's totals include those of its lanes.
impl Client {
    /// The gauges and counters of the whole pool, read in constant time. A lane has those of its own
    /// routes, which it adds up.
    pub fn stats(&self) -> Stats {
        self.live_engine().map(|engine| engine.stats(self.own_lane())).unwrap_or_default()
    }

    /// The gauges and counters of the route of `url`.
    pub fn route_stats(&self, url: impl IntoUrl) -> Result<Stats, Error> {
        Ok(self.live_engine()?.route_stats(&self.route(url)?))
    }

    /// Takes a [`Snapshot`] of the pool and of every route, to show or to
    /// [`diagnose`](Snapshot::diagnose).
    pub fn snapshot(&self) -> Snapshot {
        self.live_engine()
            .map_or_else(|_| Snapshot::empty(), |engine| Snapshot::take(engine, self.own_lane()))
    }

    /// Changes the limit over all routes, [`max_total`](ClientBuilder::max_total).
    /// A client and its lanes share this limit.
    ///
    /// Waiting requests use new room at once. Over a lowered limit, idle connections close now, and
    /// leased ones when they are released.
    pub fn set_max_total(&self, limit: usize) -> Result<(), Error> {
        self.engine_for_limit("max_total", limit)?.change_limits(|limits| limits.max_total = limit);
        Ok(())
    }

    /// Changes the limit for one route, [`max_per_route`](ClientBuilder::max_per_route).
    ///
    /// Waiting requests use new room at once. Over a lowered limit, idle connections close now, and
    /// leased ones when they are released.
    pub fn set_max_per_route(&self, limit: usize) -> Result<(), Error> {
        let engine = self.engine_for_limit("max_per_route", limit)?;
        match self.kept_lane() {
            Some(lane) => engine.configure_lane(lane, |own| own.max_per_route = Some(limit)),
            None => engine.change_limits(|limits| limits.max_per_route = limit),
        }
        Ok(())
    }

    /// Changes the most requests that may wait for a connection,
    /// [`max_pending`](ClientBuilder::max_pending). Requests that wait already stay.
    pub fn set_max_pending(&self, limit: usize) -> Result<(), Error> {
        let engine = self.engine_for_limit("max_pending", limit)?;
        match self.kept_lane() {
            Some(lane) => engine.configure_lane(lane, |own| own.max_pending = Some(limit)),
            None => engine.change_limits(|limits| limits.max_pending = limit),
        }
        Ok(())
    }

    /// Gives the route of `url` its own limit, or with `None` returns the route to
    /// [`max_per_route`](ClientBuilder::max_per_route).
    pub fn set_route_limit(&self, url: impl IntoUrl, limit: Option<usize>) -> Result<(), Error> {
        if limit == Some(0) {
            return Err(Error::zero("route_limit"));
        }
        self.live_engine()?.configure_route(&self.route(url)?, |settings| settings.max = limit);
        Ok(())
    }

    /// Changes how many idle connections the route of `url` keeps ready,
    /// [`min_idle`](ClientBuilder::min_idle). Zero keeps none.
    pub fn set_min_idle(&self, url: impl IntoUrl, count: usize) -> Result<(), Error> {
        self.live_engine()?
            .configure_route(&self.route(url)?, |settings| settings.min_idle = count);
        Ok(())
    }

    /// Replaces the TLS settings, to rotate a certificate or the trusted roots.
    ///
    /// No request that is sent after this call, or that still waits, uses a connection or a session of
    /// the old settings. Requests in flight finish on theirs, and a [`Lease`](crate::Lease) keeps its
    /// connection until it is dropped. Limits and `min_idle` stay, and each route opens as many
    /// connections as it had.
    ///
    /// A client's lanes follow it, unless they have TLS settings of their own. On a lane, this call gives
    /// it those.
    ///
    /// ```no_run
    /// # use std::fs::read;
    /// # let client = moorline::Client::new()?;
    /// let renewed = moorline::tls::TlsConfig::builder()
    ///     .identity_pem(read("client.pem")?, read("client.key")?)
    ///     .build()?;
    /// client.set_tls(renewed);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_tls(&self, config: TlsConfig) {
        if let Ok(engine) = self.live_engine() {
            engine.replace_tls(self.kept_lane(), config);
        }
    }

    /// Closes the connections that have been idle for at least `idle_for`, and returns their number.
    pub fn close_idle(&self, idle_for: Duration) -> usize {
        self.live_engine().map_or(0, |engine| engine.close_idle(self.own_lane(), idle_for))
    }

    /// Closes the idle connections that are past their idle life or TTL, and returns their number.
    /// Each connection's own timer does the same, so this finds any only while a reactor is behind.
    /// It covers the whole pool, also on a lane.
    pub fn close_expired(&self) -> usize {
        self.live_engine().map_or(0, Engine::close_expired)
    }

    /// After a `fork` the pool is the parent's, and its lock may be held for ever.
    pub(super) fn live_engine(&self) -> Result<&Engine, Error> {
        self.engine().process.refuse_if_forked()?;
        Ok(self.engine())
    }

    fn engine_for_limit(&self, setting: &'static str, limit: usize) -> Result<&Engine, Error> {
        if limit == 0 {
            return Err(Error::zero(setting));
        }
        self.live_engine()
    }

    /// The lane, which is about to get a setting that must outlast its handles.
    fn kept_lane(&self) -> Option<&Lane> {
        let hold = self.lane.as_ref()?;
        self.engine().keep_lane(hold);
        Some(&hold.lane)
    }

    fn route(&self, url: impl IntoUrl) -> Result<Arc<Route>, Error> {
        let url = self.locate(RouteUrl::new(url)?)?;
        Route::new(&url, &self.options(), &self.engine().config).map(Arc::new)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stats { leased, available, pending, connecting, .. } = self.stats();
        let mut fields = f.debug_struct("Client");
        if let Some(lane) = self.own_lane() {
            fields.field("lane", lane);
        }
        fields
            .field("leased", &leased)
            .field("available", &available)
            .field("pending", &pending)
            .field("connecting", &connecting)
            .finish_non_exhaustive()
    }
}
